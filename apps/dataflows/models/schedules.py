from django.db import models

from apps.dataflows.models.dataflows import Dataflow
from apps.orgs.models import Scoped


class Schedule(Scoped):
    """When a dataflow runs by itself."""

    dataflow = models.OneToOneField(Dataflow, models.CASCADE, related_name="schedule")
    start = models.DateTimeField()
    # Whether the first run takes what was in the source before the start.
    backfill = models.BooleanField(default=True)

    def __str__(self) -> str:
        return f"Schedule of {self.dataflow}"
