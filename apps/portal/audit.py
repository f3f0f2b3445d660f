from django.db.models import QuerySet

from apps.orgs.filtersets import AuditFilterSet
from apps.orgs.models import AuditEntry
from apps.orgs.permissions import Permission
from apps.orgs.selectors import audit_entries
from apps.portal.lists import ListView


class AuditLog(ListView):
    get_needs = (Permission.VIEW_AUDIT,)
    template = section = "audit"
    filterset_class = AuditFilterSet
    default_period = "30d"

    def listed(self) -> QuerySet[AuditEntry]:
        return audit_entries(self.sandbox.organisation, actor=self.actor)

    def found(self) -> QuerySet[AuditEntry]:
        # After the filters, whose choices must not change with the period.
        return super().found().filter(at__gte=self.period.start, at__lt=self.period.end)
