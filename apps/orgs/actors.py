"""Who is acting, and what they may do."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from django.core.exceptions import PermissionDenied
from django.db.models import F, Q, QuerySet

from apps.jobs.scope import scope
from apps.orgs.models import ApiClient, Role, Sandbox, User
from apps.orgs.permissions import Permission, with_implied


def inside(sandbox: Sandbox) -> AbstractContextManager[None]:
    """Puts a sandbox in scope. Requests, jobs and commands do so once, at their edge."""
    return scope(sandbox.pk)


@dataclass
class Actor:
    """A user or an API client, for the length of one request or command."""

    user: User | None = None
    client: ApiClient | None = None
    is_forebay: bool = False
    request_id: str = ""
    _held: dict[int, frozenset[str]] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        return f"API client {self.client}" if self.client else str(self.user or "Forebay")

    @property
    def is_operator(self) -> bool:
        return bool(self.user and self.user.is_staff)

    def roles(self) -> QuerySet[Role]:
        # A role counts only in its holder's own organisation, however it came to be attached.
        if self.user and self.user.is_active:
            return Role.objects.filter(
                memberships__user=self.user, memberships__organisation=F("organisation")
            )
        if self.client and self.client.is_active:
            return self.client.roles.filter(organisation=self.client.organisation_id)
        return Role.objects.none()

    def sandboxes(self) -> QuerySet[Sandbox]:
        """Those that the actor may enter."""
        found = Sandbox.objects.select_related("organisation")
        found = found.order_by("organisation", "created_at", "pk")
        if self.is_operator:
            return found
        roles = self.roles()
        everywhere = Q(organisation__in=roles.filter(all_sandboxes=True).values("organisation"))
        named = roles.filter(sandboxes__organisation=F("organisation")).values("sandboxes")
        return found.filter(everywhere | Q(pk__in=named))

    def permissions(self, sandbox: Sandbox) -> frozenset[str]:
        if self.is_operator or self.is_forebay:
            return frozenset(Permission.values)
        if sandbox.pk not in self._held:
            roles = self.roles().filter(
                Q(all_sandboxes=True) | Q(sandboxes=sandbox), organisation=sandbox.organisation_id
            )
            self._held[sandbox.pk] = with_implied(name for role in roles for name in role.granted)
        return self._held[sandbox.pk]

    def may(self, permission: Permission, sandbox: Sandbox) -> bool:
        return permission in self.permissions(sandbox)

    def require(self, permission: Permission, sandbox: Sandbox) -> None:
        if not self.may(permission, sandbox):
            raise PermissionDenied(f"This needs the {permission.label} permission.")

    def require_operator(self) -> None:
        if not self.is_operator:
            raise PermissionDenied("Only the operator may do this.")


# For what a job changes by itself, as someone with the permission has told it to.
FOREBAY = Actor(is_forebay=True)
