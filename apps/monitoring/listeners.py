"""Adds to the hourly counts, in the commit that they describe."""

from datetime import datetime

from django.db.models import F
from django.utils import timezone

from apps.dataflows.execution import run_ended
from apps.dataflows.models import Dataflow, Run
from apps.datasets.batches import batch_ended
from apps.datasets.models import Batch, Dataset
from apps.datasets.revert import batch_reverted
from apps.monitoring.models import HourlyCount


@batch_ended.listen
def count_batch(batch: Batch) -> None:
    _count(batch, 1)


@batch_reverted.listen
def uncount_replay(batch: Batch) -> None:
    """Its rows are failed again, and a later replay will count them anew."""
    if batch.replays:
        _count(batch, -1)


def _count(batch: Batch, sign: int) -> None:
    succeeded = batch.status == Batch.Status.SUCCESS
    amounts = {"output_bytes": batch.output_bytes, "ingested": batch.ingested}
    if batch.replays:
        # Its rows were counted when they came. In that hour, they now move out of the failed.
        amounts |= {"failed": -batch.replaced_rows, "skipped": batch.replaced_rows - batch.ingested}
    else:
        amounts |= {"received": batch.received, "failed": batch.failed, "skipped": batch.skipped}
        amounts["batches_succeeded" if succeeded else "batches_failed"] = 1
    dataflow = Dataflow.objects.filter(runs__batch_links__batch=batch).first()
    signed = {name: sign * amount for name, amount in amounts.items()}
    _add(batch.dataset, dataflow, batch.origin.completed_at, signed)


@run_ended.listen
def count_run(run: Run) -> None:
    if run.status == Run.Status.FAILED:
        _add(run.dataflow.dataset, run.dataflow, run.completed_at, {"runs_failed": 1})


def _add(
    dataset: Dataset, dataflow: Dataflow | None, at: datetime | None, amounts: dict[str, int]
) -> None:
    hour = (at or timezone.now()).replace(minute=0, second=0, microsecond=0)
    key = {"sandbox": dataset.sandbox, "hour": hour, "dataset": dataset, "dataflow": dataflow}
    row = HourlyCount.objects.filter(**key).first() or HourlyCount.objects.create(**key)
    increments = {name: F(name) + amount for name, amount in amounts.items()}
    HourlyCount.objects.filter(pk=row.pk).update(**increments)
