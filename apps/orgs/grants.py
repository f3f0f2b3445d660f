"""What someone holds across an organisation, and so which roles they may hand out."""

from collections.abc import Iterable

from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import Q, QuerySet

from apps.orgs.actors import Actor
from apps.orgs.models import ApiClient, Invitation, Membership, Organisation, Role, Sandbox
from apps.orgs.permissions import Permission, with_implied


class Holdings:
    """An actor's permissions in each sandbox of one organisation, as they are now."""

    def __init__(self, actor: Actor, organisation: Organisation) -> None:
        self.organisation = organisation
        self._roles = list(
            actor.roles().filter(organisation=organisation).prefetch_related("sandboxes")
        )
        # What they hold in every sandbox, those not yet made included.
        self.everywhere = with_implied(
            Permission.values
            if actor.is_operator
            else (name for role in self._roles if role.all_sandboxes for name in role.granted)
        )

    def within(self, sandbox: Sandbox) -> frozenset[str]:
        own = (role for role in self._roles if sandbox in role.sandboxes.all())
        return self.everywhere | with_implied(name for role in own for name in role.granted)

    def sandboxes(self, permission: Permission) -> list[Sandbox]:
        every = self.organisation.sandboxes.order_by("created_at", "pk")
        return [each for each in every if permission in self.within(each)]

    def covers(self, permissions: Iterable[str], sandboxes: Iterable[Sandbox]) -> bool:
        """Whether they may hand these out there. No sandboxes stands for all of them."""
        needed = {Permission.MANAGE_TEAM, *permissions}
        held = [self.within(sandbox) for sandbox in sandboxes] or [self.everywhere]
        return all(needed <= each for each in held)

    def may_grant(self, role: Role) -> bool:
        sandboxes = () if role.all_sandboxes else role.sandboxes.all()
        return role.organisation_id == self.organisation.pk and self.covers(role.granted, sandboxes)

    def may_manage(self, roles: Iterable[Role]) -> bool:
        """Whether they may remove, or act for, whoever has these roles."""
        verdicts = [self.may_grant(role) for role in roles]
        return all(verdicts) if verdicts else self.covers((), ())

    def require(self, roles: Iterable[Role]) -> None:
        if not self.may_manage(roles):
            raise PermissionDenied(
                "This needs Manage Team, and every permission of the roles, in their sandboxes."
            )

    # Whoever sees the team of only some sandboxes sees only what reaches into those.
    def roles(self) -> QuerySet[Role]:
        found = self.organisation.roles.prefetch_related("sandboxes").order_by("pk")
        if Permission.VIEW_TEAM in self.everywhere:
            return found
        seen = self.sandboxes(Permission.VIEW_TEAM)
        reaching = found.filter(Q(all_sandboxes=True) | Q(sandboxes__in=seen))
        return reaching.distinct() if seen else found.none()

    def members(self) -> QuerySet[Membership]:
        found = self.organisation.memberships.select_related("user").order_by("user__email")
        return found.filter(self._seen()).distinct().prefetch_related("roles__sandboxes")

    def invitations(self) -> QuerySet[Invitation]:
        found = self.organisation.invitations.select_related("invited_by", "invited_by_client")
        found = found.order_by("email")
        return found.filter(self._seen()).distinct().prefetch_related("roles__sandboxes")

    def clients(self) -> QuerySet[ApiClient]:
        found = self.organisation.clients.order_by("-is_active", "name", "pk")
        return found.filter(self._seen()).distinct().prefetch_related("roles__sandboxes")

    def _seen(self) -> Q:
        if Permission.VIEW_TEAM in self.everywhere:
            return Q()
        return Q(roles__in=self.roles().values("pk"))


def take_turn(actor: Actor, organisation: Organisation) -> Holdings:
    """Makes changes to one team wait for each other, so that each is judged on the last."""
    # Not a lock on the key, which would hold up every audit entry of the organisation.
    Organisation.objects.select_for_update(no_key=True).get(pk=organisation.pk)
    return Holdings(actor, organisation)


def require_some(roles: Iterable[Role]) -> None:
    if not list(roles):
        raise ValidationError({"roles": "Choose at least one role."})


def names(roles: Iterable[Role]) -> str:
    return f"Roles: {', '.join(sorted(role.name for role in roles))}"
