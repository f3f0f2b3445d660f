from typing import Any

from django.db.models import Q, QuerySet
from django_filters import CharFilter, ChoiceFilter, FilterSet

from apps.orgs.models import AuditEntry


class AuditFilterSet(FilterSet):  # type: ignore[misc]
    q = CharFilter(label="Search", method="search", max_length=200)
    who = ChoiceFilter(field_name="actor", label="Who", empty_label="Anyone")
    action = ChoiceFilter(label="Action", empty_label="Any action")
    kind = ChoiceFilter(field_name="asset_type", label="Kind of resource", empty_label="Any kind")
    sandbox = ChoiceFilter(field_name="sandbox_name", label="Sandbox", empty_label="Any sandbox")

    def __init__(self, data: Any, queryset: QuerySet[AuditEntry], **options: Any) -> None:
        super().__init__(data, queryset, **options)
        # From the entries that the reader may see, so that a choice tells nothing of the rest.
        chosen = [each for each in self.filters.values() if isinstance(each, ChoiceFilter)]
        rows = queryset.order_by().values(*(each.field_name for each in chosen)).distinct()
        for each in chosen:
            values = {row[each.field_name] for row in rows} - {""}
            each.extra["choices"] = [(value, value) for value in sorted(values, key=str.lower)]

    def search(self, entries: QuerySet[AuditEntry], _: str, text: str) -> QuerySet[AuditEntry]:
        return entries.filter(
            Q(asset_name__icontains=text) | Q(detail__icontains=text) | Q(asset_id=text)
        )
