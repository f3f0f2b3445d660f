from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django_filters import CharFilter, ChoiceFilter, DateFilter, FilterSet

from apps.orgs.models import AuditEntry


def _day(label: str, lookup: str) -> DateFilter:
    widget = forms.DateInput({"type": "date"})
    return DateFilter(field_name="at", lookup_expr=f"date__{lookup}", label=label, widget=widget)


class AuditFilterSet(FilterSet):  # type: ignore[misc]
    q = CharFilter(label="Text", method="search", max_length=200)
    who = ChoiceFilter(field_name="actor", label="Who", empty_label="Anyone")
    action = ChoiceFilter(label="Action", empty_label="Any")
    kind = ChoiceFilter(field_name="asset_type", label="Kind of resource", empty_label="Any")
    sandbox = ChoiceFilter(field_name="sandbox_name", label="Sandbox", empty_label="Any")
    since = _day("From (UTC)", "gte")
    until = _day("To (UTC)", "lte")

    def __init__(self, data: Any, queryset: QuerySet[AuditEntry]) -> None:
        super().__init__(data, queryset)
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
