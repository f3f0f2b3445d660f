from apps.monitoring.models import HourlyCount
from apps.monitoring.selectors import summarise


def totals(**filters):
    """What Monitoring shows for the sandbox in scope."""
    total = summarise(HourlyCount.objects.filter(**filters)).total
    return {name: total[name] for name in ("received", "ingested", "failed", "runs_failed")}
