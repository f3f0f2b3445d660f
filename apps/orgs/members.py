"""Members and their roles."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q

from apps.jobs.events import Event
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.grants import Holdings, names, require_some, take_turn
from apps.orgs.models import ApiClient, Membership, Organisation, Role, Sandbox
from apps.orgs.permissions import Permission, with_implied

# Someone in the organisation may now hold less than before.
access_changed: Event[Organisation] = Event()
# Published just before the membership is deleted.
member_removed: Event[Membership] = Event()


@contextmanager
def _changing(organisation: Organisation, actor: Actor) -> Iterator[Holdings]:
    with transaction.atomic():
        held = take_turn(actor, organisation)
        had_admin = _has_admin(organisation)
        yield held
        # The operator can always appoint another.
        if had_admin and not actor.is_operator and not _has_admin(organisation):
            raise ValidationError(
                "The organisation would be left with no admin. Make someone else an Admin first."
            )
        access_changed.publish(organisation)


def _has_admin(organisation: Organisation) -> bool:
    granted: dict[int, set[str]] = {}
    holders = Membership.roles.through.objects.filter(
        membership__organisation=organisation,
        membership__user__is_active=True,
        role__all_sandboxes=True,
    )
    for holder in holders.select_related("role"):
        granted.setdefault(holder.membership_id, set()).update(holder.role.granted)
    return any(with_implied(each) >= set(Permission.values) for each in granted.values())


def set_roles(holder: Membership | ApiClient, roles: Collection[Role], *, actor: Actor) -> None:
    """Roles that the actor could not grant can be neither added nor taken away."""
    with _changing(holder.organisation, actor) as held:
        if changed := set(roles) ^ set(Role.objects.filter(pk__in=holder.roles.values("pk"))):
            held.require(changed)
            require_some(roles)
            holder.roles.set(roles)
            log_change(actor, "Update", holder, names(roles))


def remove_member(member: Membership, *, actor: Actor) -> None:
    """Their account stays, since it may belong to other organisations."""
    organisation = member.organisation
    with _changing(organisation, actor) as held:
        held.require(Role.objects.filter(memberships=member))
        log_change(actor, "Delete", member)
        member_removed.publish(member)
        member.delete()


@member_removed.listen
def _end_invitations(member: Membership) -> None:
    """A link that they hold, or that they made, must not let them back in."""
    own = Q(email=member.user.email) | Q(invited_by=member.user)
    member.organisation.invitations.filter(own).delete()


def save_role(
    role: Role,
    *,
    name: str,
    permissions: Collection[str],
    sandboxes: Collection[Sandbox] | None,
    actor: Actor,
) -> None:
    """Creates or changes a custom role. With no `sandboxes` it holds in all, now and later."""
    with _changing(role.organisation, actor) as held:
        if role.pk:
            _require_custom(role, held)
        if not permissions or not set(permissions) <= set(Permission.values):
            raise ValidationError({"permissions": "Choose at least one permission from the list."})
        if sandboxes is not None and not (
            sandboxes and set(sandboxes) <= set(role.organisation.sandboxes.all())
        ):
            raise ValidationError({"sandboxes": "Choose at least one of your sandboxes."})
        if not held.covers(permissions, sandboxes or ()):
            raise ValidationError("A role cannot allow more than you hold yourself.")
        if role.organisation.roles.filter(name__iexact=name).exclude(pk=role.pk).exists():
            raise ValidationError({"name": "There is already a role with this name."})
        role.name, role.preset, role.permissions = name, "", sorted(permissions)
        role.all_sandboxes = sandboxes is None
        what = ", ".join(Permission(each).label for each in role.permissions)
        where = ", ".join(each.name for each in sandboxes or ()) or "every sandbox"
        save_change(actor, role, detail=f"{what} in {where}")
        role.sandboxes.set(sandboxes or ())


def delete_role(role: Role, *, actor: Actor) -> None:
    with _changing(role.organisation, actor) as held:
        _require_custom(role, held)
        log_change(actor, "Delete", role)
        role.delete()
        role.organisation.invitations.filter(roles=None).delete()


def _require_custom(role: Role, held: Holdings) -> None:
    stored = Role.objects.get(pk=role.pk)
    held.require([stored])
    if stored.is_built_in:
        raise ValidationError("A built-in role cannot be changed. Make a role of your own.")
