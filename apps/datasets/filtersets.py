import re

from django.db.models import Q, QuerySet
from django_filters import CharFilter, ChoiceFilter, FilterSet

from apps.datasets.models import Batch, Schema


def named(text: str, field: str = "name") -> Q:
    """Names that hold every word. On SQLite, `icontains` would tell Å from å."""
    return Q(*((f"{field}__iregex", re.escape(word)) for word in text.split()[:10]))


class NamedFilterSet(FilterSet):  # type: ignore[misc]
    search = CharFilter(method="by_name", label="Search", max_length=200)

    def by_name(self, rows: QuerySet[Schema], name: str, text: str) -> QuerySet[Schema]:
        return rows.filter(named(text))


class SchemaFilterSet(NamedFilterSet):
    behaviour = ChoiceFilter(
        choices=Schema.Behaviour.choices, label="Behaviour", empty_label="Any kind"
    )


class DatasetFilterSet(NamedFilterSet):
    schema = CharFilter("schema__public_id", label="Schema")


class BatchFilterSet(FilterSet):  # type: ignore[misc]
    status = ChoiceFilter(choices=Batch.Status.choices, label="Status", empty_label="Any status")
