from apps.orgs.filtersets import AuditFilterSet
from apps.orgs.permissions import Permission
from apps.orgs.selectors import audit_entries
from apps.portal.base import Context, SandboxView


class AuditLog(SandboxView):
    get_needs = (Permission.VIEW_AUDIT,)
    template = section = "audit"

    def context(self) -> Context:
        entries = audit_entries(self.sandbox.organisation, actor=self.actor)
        found = AuditFilterSet(self.request.GET, entries)
        # A filter that is refused must not look as if it had been applied.
        return self.paged(found.qs if found.is_valid() else entries.none()) | {"form": found.form}
