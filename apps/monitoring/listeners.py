"""Adds to the hourly counts, in the commit that they describe."""

from datetime import datetime

from django.db.models import F
from django.utils import timezone

from apps.dataflows.execution import run_ended
from apps.dataflows.models import Dataflow, Run
from apps.datasets.batches import batch_ended
from apps.datasets.models import Batch, Dataset
from apps.monitoring.models import HourlyCount


@batch_ended.listen
def count_batch(batch: Batch) -> None:
    succeeded = batch.status == Batch.Status.SUCCESS
    amounts = {"output_bytes": batch.output_bytes, "ingested": batch.ingested}
    if batch.replays:
        # Its rows were counted when they came. In that hour, they now move out of the failed.
        amounts |= {"failed": -batch.replaced_rows, "skipped": batch.replaced_rows - batch.ingested}
    else:
        amounts |= {"received": batch.received, "failed": batch.failed, "skipped": batch.skipped}
        amounts["batches_succeeded" if succeeded else "batches_failed"] = 1
    dataflow = Dataflow.objects.filter(runs__batch_links__batch=batch).first()
    _add(batch.dataset, dataflow, batch.origin.completed_at, amounts)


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
