"""Adds to the hourly counts, in the commit that they describe."""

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
    _add(
        batch.dataset,
        Dataflow.objects.filter(runs__batch_links__batch=batch).first(),
        received=batch.received,
        ingested=batch.ingested,
        failed=batch.failed,
        skipped=batch.skipped,
        output_bytes=batch.output_bytes,
        batches_succeeded=int(succeeded),
        batches_failed=int(not succeeded),
    )


@run_ended.listen
def count_run(run: Run) -> None:
    if run.status == Run.Status.FAILED:
        _add(run.dataflow.dataset, run.dataflow, runs_failed=1)


def _add(dataset: Dataset, dataflow: Dataflow | None, **amounts: int) -> None:
    hour = timezone.now().replace(minute=0, second=0, microsecond=0)
    key = {"sandbox": dataset.sandbox, "hour": hour, "dataset": dataset, "dataflow": dataflow}
    row = HourlyCount.objects.filter(**key).first() or HourlyCount.objects.create(**key)
    increments = {name: F(name) + amount for name, amount in amounts.items()}
    HourlyCount.objects.filter(pk=row.pk).update(**increments)
