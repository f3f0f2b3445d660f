from datetime import datetime

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from apps.dataflows.models.dataflows import Dataflow
from apps.orgs.models import Scoped


class Schedule(Scoped):
    """When a dataflow runs by itself."""

    class Frequency(models.TextChoices):
        ONCE = "once"
        MINUTE = "minute"
        HOUR = "hour"
        DAY = "day"
        WEEK = "week"
        CRON = "cron"

    dataflow = models.OneToOneField(Dataflow, models.CASCADE, related_name="schedule")
    # Blank: it was cleared, and is kept only for its boundary.
    frequency = models.CharField(
        max_length=10, choices=Frequency, default=Frequency.ONCE, blank=True
    )
    interval = models.PositiveIntegerField(
        default=1, validators=[MinValueValidator(1), MaxValueValidator(100_000)]
    )
    cron = models.CharField(max_length=200, blank=True)
    # Whose clock a cron expression, and a daily or weekly time, follow.
    time_zone = models.CharField(max_length=64, default="UTC")
    start = models.DateTimeField()
    end = models.DateTimeField(null=True, blank=True)
    # Whether the first run takes what was in the source before the start.
    backfill = models.BooleanField(default=True)
    # With backfill off, the start that it was published with, if the start has moved since.
    first_start = models.DateTimeField(null=True, blank=True)
    # The earliest tick that has had no run. Null: there are no more.
    next_at = models.DateTimeField(null=True, blank=True, db_index=True)

    def __str__(self) -> str:
        return f"Schedule of {self.dataflow}"

    @property
    def recurs(self) -> bool:
        return self.frequency not in ("", self.Frequency.ONCE)

    @property
    def boundary(self) -> datetime | None:
        """With backfill off, the time from which data is loaded."""
        return None if self.backfill else self.first_start or self.start
