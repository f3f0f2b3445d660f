"""The filters of dataflows and runs, for pages and the API alike."""

from typing import Any

from django import forms
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django_filters import (
    BooleanFilter,
    CharFilter,
    ChoiceFilter,
    DateFilter,
    Filter,
    FilterSet,
    MultipleChoiceFilter,
)

from apps.dataflows.models import Dataflow, Run
from apps.dataflows.models.runs import HAS_FAILURES
from apps.datasets.filtersets import named

Dataflows = QuerySet[Dataflow]
Runs = QuerySet[Run]

NO_RUNS = "none"


def tags_in_use() -> dict[int, list[str]]:
    """By dataflow. SQLite cannot search a JSON list, and the lists are short."""
    return dict(Dataflow.objects.exclude(tags=[]).values_list("pk", "tags"))


class _Words(forms.MultipleChoiceField):
    def valid_value(self, value: str) -> bool:
        return True


class _WordsFilter(Filter):  # type: ignore[misc]
    field_class = _Words


class _OneOrMore(forms.Select):
    """A page offers one choice, and an address may give several."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[str]:
        return [value for value in data.getlist(name) if value]


def _day(field: str, lookup: str, label: str) -> DateFilter:
    widget = forms.DateInput({"type": "date"})
    return DateFilter(field, f"date__{lookup}", label=label, widget=widget)


def _switch(method: str, label: str) -> BooleanFilter:
    return BooleanFilter(method=method, label=label, widget=forms.CheckboxInput)


class DataflowFilterSet(FilterSet):  # type: ignore[misc]
    search = CharFilter(method="by_name", label="Search", max_length=200)
    source = CharFilter("selection__account__kind", label="Source")
    state = ChoiceFilter(choices=Dataflow.State.choices, label="State", empty_label="Any state")
    last_run = ChoiceFilter(
        method="by_last_run",
        choices=[*Run.Status.choices, (NO_RUNS, "No runs")],
        label="Last run",
        empty_label="Any last run",
    )
    account = CharFilter("selection__account__public_id", label="Account")
    dataset = CharFilter(method="by_dataset", label="Dataset name or ID", max_length=200)
    creator = CharFilter("created_by__email", label="Created by")
    created_from = _day("created_at", "gte", "Created from")
    created_to = _day("created_at", "lte", "Created up to")
    modified_from = _day("updated_at", "gte", "Modified from")
    modified_to = _day("updated_at", "lte", "Modified up to")
    tag = _WordsFilter(method="by_tags", label="Tags")
    all_tags = _switch("with_tags", "Must have every ticked tag")
    no_subscriber = _switch("by_subscribers", "Only those with no subscriber")

    def by_name(self, rows: Dataflows, name: str, text: str) -> Dataflows:
        return rows.filter(named(text) | Q(public_id=text.lower()))

    def by_dataset(self, rows: Dataflows, name: str, text: str) -> Dataflows:
        has_id = Q(target__dataset__public_id=text.lower())
        return rows.filter(has_id | named(text, "target__dataset__name"))

    def by_last_run(self, rows: Dataflows, name: str, status: str) -> Dataflows:
        runs = Run.objects.filter(dataflow=OuterRef("pk")).order_by("-created_at")
        if status == NO_RUNS:
            return rows.filter(~Exists(runs))
        return rows.alias(latest=Subquery(runs.values("status")[:1])).filter(latest=status)

    def by_tags(self, rows: Dataflows, name: str, tags: list[str]) -> Dataflows:
        wanted = {tag.casefold() for tag in tags}
        needed = len(wanted) if self.form.cleaned_data.get("all_tags") else 1
        found = (
            pk
            for pk, own in tags_in_use().items()
            if len(wanted.intersection(map(str.casefold, own))) >= needed
        )
        return rows.filter(pk__in=list(found))

    def with_tags(self, rows: Dataflows, name: str, is_on: bool) -> Dataflows:
        """It only changes how `tag` matches."""
        return rows

    def by_subscribers(self, rows: Dataflows, name: str, is_on: bool) -> Dataflows:
        if not is_on:
            return rows
        return rows.exclude(state=Dataflow.State.DRAFT).filter(subscriptions=None)


class RunFilterSet(FilterSet):  # type: ignore[misc]
    search = CharFilter(method="by_name", label="Dataflow or run ID", max_length=200)
    status = MultipleChoiceFilter(
        choices=[("", "Any status"), *Run.Status.choices],
        distinct=False,
        label="Status",
        widget=_OneOrMore,
    )
    failures = _switch("by_failures", "Failures only")
    dataflow = CharFilter("dataflow__public_id", label="Dataflow")

    def by_name(self, rows: Runs, name: str, text: str) -> Runs:
        if (same := Run.objects.filter(public_id=text.lower())).exists():
            return rows.filter(pk__in=same)
        # Given a subquery, SQLite would read every run to learn that none matches.
        found = list(Dataflow.objects.filter(named(text)).values_list("pk", flat=True))
        return rows.filter(dataflow__in=found)

    def by_failures(self, rows: Runs, name: str, is_on: bool) -> Runs:
        return rows.filter(HAS_FAILURES) if is_on else rows
