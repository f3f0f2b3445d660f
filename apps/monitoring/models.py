from django.db import models

from apps.dataflows.models import Dataflow
from apps.datasets.models import Dataset
from apps.orgs.models import Scoped


class HourlyCount(Scoped):
    """What one dataflow did to one dataset in an hour. Rows are summed, never read alone."""

    hour = models.DateTimeField()
    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="+")
    dataflow = models.ForeignKey(Dataflow, models.SET_NULL, "+", null=True, blank=True)
    received = models.BigIntegerField(default=0)
    ingested = models.BigIntegerField(default=0)
    failed = models.BigIntegerField(default=0)
    skipped = models.BigIntegerField(default=0)
    output_bytes = models.BigIntegerField(default=0)
    batches_succeeded = models.IntegerField(default=0)
    batches_failed = models.IntegerField(default=0)
    runs_failed = models.IntegerField(default=0)

    class Meta:
        indexes = [models.Index(fields=["sandbox", "hour"])]

    def __str__(self) -> str:
        return f"{self.dataset} at {self.hour:%Y-%m-%d %H:00}"
