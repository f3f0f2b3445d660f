from django.db.models import QuerySet

from apps.jobs.scope import every_sandbox
from apps.orgs.actors import Actor
from apps.orgs.grants import Holdings
from apps.orgs.models import AuditEntry, Organisation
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
