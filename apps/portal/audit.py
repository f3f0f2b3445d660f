from apps.orgs.models import AuditEntry
from apps.orgs.permissions import Permission
from apps.portal.base import Context, SandboxView


class AuditLog(SandboxView):
    get_needs = (Permission.VIEW_AUDIT,)
    template = section = "audit"

    def context(self) -> Context:
        return self.paged(AuditEntry.objects.order_by("-pk"))
