from datetime import timedelta

from django.db.models import Sum
from django.utils import timezone

from apps.dataflows.models import Dataflow
from apps.monitoring.models import HourlyCount


def totals(period: timedelta, dataflow: Dataflow | None = None) -> dict[str, int]:
    """Records received, ingested and failed, and runs failed, over the latest period."""
    counts = HourlyCount.objects.filter(hour__gt=timezone.now() - period)
    if dataflow:
        counts = counts.filter(dataflow=dataflow)
    names = ("received", "ingested", "failed", "runs_failed")
    return counts.aggregate(**{name: Sum(name, default=0) for name in names})
