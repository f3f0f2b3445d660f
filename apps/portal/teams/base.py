"""What the team's pages share."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import redirect

from apps.orgs.grants import Holdings
from apps.orgs.members import set_roles
from apps.orgs.models import ApiClient, Membership, Role
from apps.orgs.permissions import Permission, Preset
from apps.portal.base import Needs, SandboxView, path_to
from apps.portal.forms import Form

VIEW: Needs = (Permission.VIEW_TEAM,)
MANAGE: Needs = (Permission.MANAGE_TEAM,)

_TABS = (
    ("team", "Members", Permission.VIEW_TEAM),
    ("roles", "Roles", Permission.VIEW_TEAM),
    ("clients", "API clients", Permission.VIEW_TEAM),
    ("sandboxes", "Sandboxes", Permission.VIEW_SANDBOXES),
)
_PRESETS: dict[str, str] = {
    Preset.ADMIN: "Everything, including the team and sandboxes",
    Preset.ENGINEER: "Builds and runs dataflows, schemas and datasets",
    Preset.STEWARD: "Looks after schemas and datasets; sees masked values and the audit log",
    Preset.VIEWER: "Sees data and dataflows, and changes nothing",
}


def allows(role: Role) -> str:
    own = [each.label for each in Permission if each in role.permissions]
    return ", ".join(filter(None, [_PRESETS.get(role.preset), *own]))


def reach(role: Role) -> str:
    names = sorted(sandbox.name for sandbox in role.sandboxes.all())
    return "every sandbox" if role.all_sandboxes else ", ".join(names) or "no sandbox"


class TeamView(SandboxView):
    """A page about the organisation, reached through one of its sandboxes."""

    section = "team"
    # The route of the tab that it is under.
    tab: ClassVar[str]

    @cached_property
    def held(self) -> Holdings:
        return Holdings(self.actor, self.sandbox.organisation)

    @property
    def data(self) -> QueryDict | None:
        """What was sent to the page's form, as against one of its other buttons."""
        is_sent = self.request.method == "POST" and "do" not in self.request.POST
        return self.request.POST if is_sent else None

    def respond(self) -> HttpResponseBase:
        try:
            return super().respond()
        except ValidationError as error:
            messages.error(self.request, " ".join(error.messages))
            return redirect(self.request.path)

    def page(self, **extra: Any) -> HttpResponse:
        tabs = [
            {"path": path_to(self.sandbox, route), "label": label}
            for route, label, permission in _TABS
            if self.may(permission)
        ]
        return super().page(tabs=tabs, **extra)

    def done(self, saying: str) -> HttpResponse:
        """Back to the tab, unless the change has taken the actor's own way there."""
        messages.success(self.request, saying)
        now = Holdings(self.actor, self.sandbox.organisation).within(self.sandbox)
        return redirect(path_to(self.sandbox, self.tab) if Permission.VIEW_TEAM in now else "/")


class RolesForm(Form):
    """Offers the roles that the actor may grant. The holder's others are shown, and kept."""

    roles = forms.MultipleChoiceField(required=False)

    def __init__(
        self, data: QueryDict | None, held: Holdings, current: Iterable[Role] = (), **options: Any
    ) -> None:
        super().__init__(data, **options)
        self.current = set(current)
        self.offered = [role for role in held.roles() if held.may_grant(role)]
        self.offer("roles", [(role.public_id, role.name) for role in self.offered])

    @property
    def kept(self) -> list[Role]:
        return sorted(self.current - set(self.offered), key=lambda role: role.pk)

    def chosen(self) -> list[Role]:
        ticked = self["roles"].value() or ()
        return [role for role in self.offered if role.public_id in ticked] + self.kept

    def options(self) -> list[dict[str, Any]]:
        ticked = self.chosen() if self.is_bound else self.current
        return [
            {
                "value": role.public_id,
                "label": role.name,
                "hint": f"{allows(role)}. In {reach(role)}.",
                "checked": role in ticked,
                "disabled": role not in self.offered,
            }
            for role in self.offered + self.kept
        ]


class HolderView(TeamView):
    """The page of a member or an API client, where their roles are changed."""

    get_needs = post_needs = MANAGE

    @property
    def holder(self) -> Membership | ApiClient:
        raise NotImplementedError

    @cached_property
    def form(self) -> RolesForm:
        return RolesForm(self.data, self.held, self.holder.roles.all())

    def edited(self) -> object:
        return sorted(role.pk for role in self.holder.roles.all())

    def context(self) -> dict[str, Any]:
        may_manage = self.held.may_manage(self.holder.roles.all())
        return {"holder": self.holder, "form": self.form, "may_manage": may_manage}

    def save_roles(self) -> HttpResponse:
        if self.form.is_valid():
            if stale := self.refuse_stale():
                return stale
            with self.form.reporting():
                set_roles(self.holder, self.form.chosen(), actor=self.actor)
                return self.done("The roles are saved, and apply at once.")
        return self.page()
