"""Sums of the counters."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet, Sum
from django.utils import timezone

from apps.datasets.models import Dataset
from apps.monitoring.models import DailyCount, DatasetSize, HourlyCount
from apps.monitoring.periods import DAY, Period, floor

FIGURES = ("received", "ingested", "failed", "skipped", "batches_failed", "runs_failed")
_SUMS = {f"total_{name}": Sum(name) for name in FIGURES}


@dataclass
class Summary:
    """Each Counter has the FIGURES, and `dataflows_failed`: those with a failed run."""

    total: Counter[str] = field(default_factory=Counter)
    by_step: dict[datetime, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    by_source: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))


def counts_in(period: Period) -> QuerySet[Any]:
    model = DailyCount if period.step == DAY else HourlyCount
    return model.objects.filter(**period.holds("hour"))


def summarise(counts: QuerySet[Any]) -> Summary:
    summary = Summary()
    for hour, source, *sums in counts.values_list("hour", "source").annotate(**_SUMS):
        figures = dict(zip(FIGURES, sums, strict=True))
        for counter in (summary.total, summary.by_step[hour], summary.by_source[source]):
            counter.update(figures)
    # A deleted dataflow is told from others by its dataset.
    failures = counts.filter(runs_failed__gt=0)
    for hour, *_ in set(failures.values_list("hour", "dataflow", "dataset")):
        summary.by_step[hour]["dataflows_failed"] += 1
    for source, *_ in failures.values_list("source", "dataflow", "dataset").distinct():
        summary.by_source[source]["dataflows_failed"] += 1
        summary.total["dataflows_failed"] += 1
    return summary


def has_failures(figures: Counter[str]) -> bool:
    return bool(figures["failed"] or figures["runs_failed"] or figures["batches_failed"])


def by_dataflow(counts: QuerySet[Any], *, failures_only: bool = False) -> QuerySet[Any]:
    """Each has `dataflow`, `dataset`, `source` and `total_` for each figure. The worst lead."""
    rows: QuerySet[Any] = counts.values("dataflow", "dataset", "source").annotate(**_SUMS)
    if failures_only:
        rows = rows.filter(
            Q(total_failed__gt=0) | Q(total_runs_failed__gt=0) | Q(total_batches_failed__gt=0)
        )
    order = ("-total_runs_failed", "-total_failed", "-total_ingested", "dataflow_id", "dataset_id")
    return rows.order_by(*order)


def sizes(dataset: Dataset, period: Period) -> list[tuple[int, int]]:
    """The rows and bytes that it held at the end of each step."""
    noted = DatasetSize.objects.filter(dataset=dataset).order_by("hour")
    before = noted.filter(hour__lt=period.start).values_list("rows", "size").last()
    within = noted.filter(**period.holds("hour")).values_list("hour", "rows", "size")
    changes = {floor(hour, period.step): (rows, size) for hour, rows, size in within}
    held, found, now = before or (0, 0), [], timezone.now()
    # Merging files changes the bytes with no batch to note it.
    changes[floor(now, period.step)] = dataset.table.rows, dataset.table.size
    for step in period.steps:
        held = changes.get(step, held)
        found.append(held if step <= now else (0, 0))
    return found
