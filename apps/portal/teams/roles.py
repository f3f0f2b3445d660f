from functools import cached_property
from typing import Any

from django import forms
from django.db.models import Count, Q
from django.http import HttpResponse, QueryDict

from apps.orgs.grants import Holdings
from apps.orgs.members import delete_role, save_role
from apps.orgs.models import Role, Sandbox
from apps.orgs.permissions import Permission
from apps.portal.base import Context
from apps.portal.forms import Form
from apps.portal.teams.base import MANAGE, VIEW, TeamView, allows, reach

_HINTS: dict[str, str] = {
    Permission.VIEW_DATASETS: "Records and failed rows",
    Permission.VIEW_SOURCES: "Accounts, dataflows and runs",
    Permission.MANAGE_SOURCES: "Also previews files before anything is hashed",
    Permission.VIEW_ALERTS: "Also subscribes to them",
    Permission.VIEW_AUDIT: "The audit log",
    Permission.UNMASK: "In failed rows. Each use is audited",
    Permission.MANAGE_TEAM: "Members, roles and API clients",
    Permission.MANAGE_SANDBOXES: "Creates, resets and deletes them",
}


class Roles(TeamView):
    get_needs = VIEW
    template, tab = "teams/roles", "roles"

    def context(self) -> Context:
        counted = self.held.roles().annotate(
            people=Count("memberships", distinct=True),
            programs=Count("clients", distinct=True, filter=Q(clients__is_active=True)),
        )
        page = self.paged(counted)
        return page | {"rows": [(role, allows(role), reach(role)) for role in page["rows"]]}


class RoleForm(Form):
    name = forms.CharField(max_length=100)
    permissions = forms.MultipleChoiceField(choices=Permission.choices, required=False)
    where = forms.ChoiceField(label="Where it applies", widget=forms.RadioSelect)
    sandboxes = forms.MultipleChoiceField(required=False)

    def __init__(self, data: QueryDict | None, held: Holdings, initial: dict[str, Any]) -> None:
        super().__init__(data, initial=initial)
        self.offered = held.sandboxes(Permission.MANAGE_TEAM)
        self.offer("sandboxes", [(each.name, each.name) for each in self.offered])
        every = [("every", "Every sandbox, now and later")] if held.covers((), ()) else []
        self.offer("where", [("some", "Only some sandboxes"), *every])

    def chosen_sandboxes(self) -> list[Sandbox] | None:
        chosen = [each for each in self.offered if each.name in self.cleaned_data["sandboxes"]]
        return None if self.cleaned_data["where"] == "every" else chosen

    def permission_options(self) -> list[dict[str, Any]]:
        return self._options("permissions", [(p.value, p.label, _HINTS.get(p)) for p in Permission])

    def sandbox_options(self) -> list[dict[str, Any]]:
        return self._options("sandboxes", [(s.name, s.name, s.title) for s in self.offered])

    def _options(self, name: str, rows: list[tuple[str, Any, Any]]) -> list[dict[str, Any]]:
        ticked = self[name].value() or ()
        return [
            {"value": value, "label": label, "hint": hint, "checked": value in ticked}
            for value, label, hint in rows
        ]


class RolePage(TeamView):
    get_needs, post_needs = VIEW, MANAGE
    template, tab = "teams/role", "roles"

    @cached_property
    def role(self) -> Role:
        return self.find(self.held.roles(), "role")

    def edited(self) -> dict[str, Any]:
        return {
            "name": self.role.name,
            "permissions": sorted(self.role.granted),
            "where": "every" if self.role.all_sandboxes else "some",
            "sandboxes": sorted(s.name for s in self.role.sandboxes.all()) if self.role.pk else [],
        }

    @cached_property
    def form(self) -> RoleForm:
        return RoleForm(self.data, self.held, self.edited())

    def context(self) -> Context:
        role = self.role
        if not role.pk:
            return {"form": self.form, "is_editable": True}
        return {
            "role": role,
            "form": self.form,
            "is_editable": not role.is_built_in and self.held.may_grant(role),
            "reach": reach(role),
            "granted": [each.label for each in Permission if each in role.granted],
            "members": role.memberships.select_related("user").order_by("user__email"),
            "clients": role.clients.filter(is_active=True).order_by("name"),
        }

    def submit(self) -> HttpResponse:
        role, form = self.role, self.form
        if role.pk and self.request.POST.get("do") == "delete":
            delete_role(role, actor=self.actor)
            return self.done(f"The role {role.name} is deleted.")
        if form.is_valid():
            if stale := self.refuse_stale():
                return stale
            with form.reporting():
                save_role(
                    role,
                    name=form.cleaned_data["name"],
                    permissions=form.cleaned_data["permissions"],
                    sandboxes=form.chosen_sandboxes(),
                    actor=self.actor,
                )
                return self.done(f"The role {role.name} is saved.")
            # The refused change may have reached the object.
            del self.role
        return self.page()


class NewRole(RolePage):
    get_needs = MANAGE

    @cached_property
    def role(self) -> Role:
        return Role(organisation=self.sandbox.organisation)
