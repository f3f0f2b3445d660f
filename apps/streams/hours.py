"""A stream's runs: one for each UTC hour in which messages landed."""

from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.dataflows import execution
from apps.dataflows.models import Run
from apps.datasets.compaction import compact_if_due
from apps.datasets.installation import take_turn
from apps.jobs.scope import every_sandbox, scope
from apps.streams.counters import this_hour
from apps.streams.models import Stream


def run_for(stream: Stream, hour: datetime) -> Run:
    """Call it in a landing's commit."""
    # The run may be of a later hour, if another worker's clock is ahead.
    if stream.run and stream.run.window_start and stream.run.window_start >= hour:
        return stream.run
    _close(_open_runs().filter(dataflow=stream.dataflow))
    stream.run_tally = {}
    stream.run = Run.objects.create(
        sandbox=stream.sandbox,
        dataflow=stream.dataflow,
        trigger=Run.Trigger.STREAM,
        status=Run.Status.RUNNING,
        window_start=hour,
        started_at=timezone.now(),
    )
    execution.run_started.publish(stream.run)
    return stream.run


def close_past_hours() -> None:
    # The hour ends in every sandbox at once.
    with every_sandbox():
        over = _open_runs().filter(window_start__lt=this_hour(), sandbox__ended_at=None)
        found = list(over.values_list("sandbox", "pk"))
    for sandbox, pk in found:
        with scope(sandbox), transaction.atomic():
            take_turn()
            _close(_open_runs().filter(pk=pk))


def _open_runs() -> QuerySet[Run]:
    return Run.objects.filter(trigger=Run.Trigger.STREAM, status=Run.Status.RUNNING)


def _close(runs: QuerySet[Run]) -> None:
    for run in runs:
        execution.end(run, Run.Status.SUCCESS)
        compact_if_due(run.dataflow.dataset)
