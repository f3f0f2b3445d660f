"""The installation in Prometheus's format. Read from the database, so any process gives the same.

No label names a tenant, and no query grows with the history.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime

from django.db.models import Count, Min, Q, Sum
from django.utils import timezone
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from apps.alerts.models import Delivery
from apps.alerts.rules import PROBLEMS
from apps.alerts.selectors import open_incidents
from apps.dataflows.models import Dataflow
from apps.jobs.kinds import KINDS
from apps.jobs.models import Job, Worker
from apps.jobs.scope import every_sandbox
from apps.jobs.services import WORKER_SILENCE, due_jobs
from apps.monitoring import pulses
from apps.monitoring.models import DailyCount
from apps.monitoring.periods import DAY, floor
from apps.orgs.models import Sandbox
from apps.streams.models import Stream

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def scrape() -> bytes:
    registry = CollectorRegistry()
    registry.register(_Installation())
    with every_sandbox():  # Only totals leave.
        return generate_latest(registry)


class _Installation(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        now = timezone.now()
        yield from _work(now)
        yield from _data(now)
        yield from _alerts(now)


def _work(now: datetime) -> Iterator[GaugeMetricFamily]:
    workers = Worker.objects.filter(seen_at__gt=now - WORKER_SILENCE).count()
    yield _one("workers", "Workers that are alive.", workers)
    none = dict.fromkeys(sorted(KINDS), 0)
    for name, jobs in (("due", due_jobs()), ("running", Job.objects.filter(state="running"))):
        counts = dict(jobs.order_by().values_list("kind").annotate(Count("pk")))
        yield _by("kind", f"jobs_{name}", f"Background jobs that are {name}.", none | counts)
    oldest = due_jobs().aggregate(at=Min("due_at"))["at"]
    yield _one("job_wait_seconds", "How long the oldest due job has waited.", _age(oldest, now))


def _data(now: datetime) -> Iterator[GaugeMetricFamily]:
    states = dict(Dataflow.objects.values_list("state").annotate(Count("pk")))
    yield _by("state", "dataflows", "Dataflows.", dict.fromkeys(Dataflow.State.values, 0) | states)
    yield _one("dataflows_failing", "Those whose latest run failed.", pulses.failing().count())
    today = DailyCount.objects.filter(sandbox__in=Sandbox.objects.all(), hour=floor(now, DAY))
    records, runs = ("received", "ingested", "failed", "skipped"), ("succeeded", "failed")
    columns = (*records, *(f"runs_{name}" for name in runs))
    sums = today.aggregate(**{f"all_{name}": Sum(name, default=0) for name in columns})
    counted = {name: sums[f"all_{name}"] for name in records}
    yield _by("outcome", "records_today", "Records since midnight UTC.", counted)
    ended = {name: sums[f"all_runs_{name}"] for name in runs}
    yield _by("outcome", "runs_today", "Runs that ended since midnight UTC.", ended)
    spool = Stream.objects.aggregate(
        messages=Sum("spooled_messages", default=0),
        size=Sum("spooled_bytes", default=0),
        stalled=Count("pk", filter=~Q(stalled_at=None)),
    )
    yield _one("spooled_messages", "Streamed messages that have yet to land.", spool["messages"])
    yield _one("spooled_bytes", "Their size.", spool["size"])
    yield _one("streams_stalled", "Streams that cannot land.", spool["stalled"])


def _alerts(now: datetime) -> Iterator[GaugeMetricFamily]:
    broken = dict(open_incidents().values_list("rule").annotate(Count("pk")))
    none = {rule.value: 0 for rule in PROBLEMS}
    yield _by("rule", "incidents_open", "Open incidents.", none | broken)
    waiting = Delivery.objects.filter(state=Delivery.State.PENDING)
    queue = waiting.aggregate(count=Count("pk"), since=Min("created_at"))
    yield _one("alert_messages_waiting", "Alert messages that have yet to be sent.", queue["count"])
    yield _one("alert_wait_seconds", "How long the oldest has waited.", _age(queue["since"], now))


def _age(since: datetime | None, now: datetime) -> float:
    return (now - since).total_seconds() if since else 0


def _one(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"forebay_{name}", meaning, value)


def _by(label: str, name: str, meaning: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"forebay_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
