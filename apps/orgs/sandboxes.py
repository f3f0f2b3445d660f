"""Creating, resetting and deleting sandboxes."""

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.utils import timezone

from apps.jobs.scope import scope
from apps.jobs.services import enqueue
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.erasure import EraseSandboxes, end_jobs
from apps.orgs.grants import take_turn
from apps.orgs.models import AuditEntry, Organisation, Sandbox
from apps.orgs.permissions import Permission

# The portal's switcher lists them all.
MOST_SANDBOXES = 200


@transaction.atomic
def create_sandbox(
    organisation: Organisation, *, name: str, title: str, type: str, actor: Actor
) -> Sandbox:
    if Permission.MANAGE_SANDBOXES not in take_turn(actor, organisation).everywhere:
        raise PermissionDenied("This needs the Manage Sandboxes permission in every sandbox.")
    if organisation.sandboxes.filter(name=name).exists():
        raise ValidationError(
            {"name": ValidationError("There is already a sandbox with this name.", "conflict")}
        )
    if organisation.sandboxes.count() >= MOST_SANDBOXES:
        raise ValidationError(f"An organisation can have at most {MOST_SANDBOXES} sandboxes.")
    sandbox = Sandbox(organisation=organisation, name=name, title=title or name, type=type)
    save_change(actor, sandbox)
    return sandbox


def retitle_sandbox(sandbox: Sandbox, title: str, *, actor: Actor) -> None:
    actor.require(Permission.MANAGE_SANDBOXES, sandbox)
    with transaction.atomic():
        take_turn(actor, sandbox.organisation)
        # Read again, or saving could bring back a sandbox that has just been deleted.
        sandbox.refresh_from_db(from_queryset=Sandbox.objects.all())
        sandbox.title = title
        save_change(actor, sandbox)


@transaction.atomic
def reset_sandbox(sandbox: Sandbox, *, confirmation: str, actor: Actor) -> Sandbox:
    """An empty sandbox with a new id, which has the old one's name, roles and audit log."""
    actor.require(Permission.RESET_SANDBOX, sandbox)
    _end(sandbox, confirmation, actor)
    fresh = Sandbox.objects.create(
        organisation=sandbox.organisation,
        name=sandbox.name,
        title=sandbox.title,
        type=sandbox.type,
        created_at=sandbox.created_at,
    )
    fresh.roles.set(sandbox.roles.all())
    sandbox.roles.clear()
    with scope(sandbox.pk):
        AuditEntry.objects.update(sandbox=fresh)
    log_change(actor, "Reset", fresh, f"Its id was {sandbox.public_id}")
    return fresh


@transaction.atomic
def delete_sandbox(sandbox: Sandbox, *, confirmation: str, actor: Actor) -> None:
    actor.require(Permission.MANAGE_SANDBOXES, sandbox)
    if sandbox.is_default:
        raise ValidationError("The default production sandbox cannot be deleted. It can be reset.")
    _end(sandbox, confirmation, actor)
    sandbox.roles.clear()
    log_change(actor, "Delete", sandbox)


def _end(sandbox: Sandbox, confirmation: str, actor: Actor) -> None:
    if confirmation != sandbox.name:
        raise ValidationError({"confirmation": f"Type {sandbox.name} to confirm."})
    take_turn(actor, sandbox.organisation)
    if not Sandbox.objects.filter(pk=sandbox.pk).update(ended_at=timezone.now()):
        raise ValidationError("This sandbox has just been reset or deleted.")
    end_jobs(sandbox)
    enqueue(EraseSandboxes, sandbox.pk, sandbox_id=None)
