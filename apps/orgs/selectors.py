from collections.abc import Sequence
from datetime import datetime

from django.db.models import QuerySet

from apps.jobs.scope import every_sandbox
from apps.orgs.actors import Actor
from apps.orgs.grants import Holdings
from apps.orgs.models import AuditEntry, Organisation, Sandbox
from apps.orgs.permissions import Permission


def audit_entries(organisation: Organisation, *, actor: Actor) -> QuerySet[AuditEntry]:
    """Newest first. Changes outside any sandbox are for those who may read the log of all."""
    held = Holdings(actor, organisation)
    # The log spans sandboxes, and is narrowed here to those where the actor may read it.
    with every_sandbox():
        entries = AuditEntry.objects.filter(organisation=organisation).order_by("-pk")
    if Permission.VIEW_AUDIT in held.everywhere:
        return entries
    return entries.filter(sandbox__in=held.sandboxes(Permission.VIEW_AUDIT))


def sandbox_changes(sandboxes: Sequence[Sandbox]) -> dict[int, list[tuple[datetime, str]]]:
    """When each sandbox itself was changed and by whom, oldest first."""
    changes: dict[int, list[tuple[datetime, str]]] = {}
    # Narrowed here to the sandboxes given.
    with every_sandbox():
        entries = AuditEntry.objects.filter(sandbox__in=sandboxes, asset_type="sandbox")
    for sandbox_id, at, actor in entries.order_by("pk").values_list("sandbox", "at", "actor"):
        changes.setdefault(sandbox_id, []).append((at, actor))
    return changes
