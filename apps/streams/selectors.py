"""How streams are doing."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from apps.dataflows.models import Dataflow
from apps.dataflows.plans import plan_of
from apps.streams.counters import this_hour
from apps.streams.landing import HISTORY_SECONDS, SPAN_SECONDS
from apps.streams.models import InletCount, Parcel, Stream
from apps.streams.routes import now_ms
from apps.streams.spool import OVERHEAD
from forebay.engine.errors import LoadError

RATE_SECONDS = 60


@dataclass(frozen=True)
class Gauges:
    rate: float  # Messages landed a second, over the last minute.
    lag: timedelta  # How long the oldest spooled message has waited.
    spooled_messages: int
    spooled_bytes: int
    percent_full: float
    # Messages landed in each minute of the last hour, oldest first.
    minutes: list[tuple[datetime, int]]


def streams() -> QuerySet[Stream]:
    """Published ones, with what `gauges` needs, in one query."""
    oldest = Parcel.objects.filter(stream=OuterRef("pk")).order_by("pk").values("received_ms")
    return (
        Stream.objects.exclude(dataflow__state="draft")
        .select_related("dataflow__selection__account", "dataflow__target__dataset", "run")
        .annotate(oldest_ms=Subquery(oldest[:1]))
        .order_by("dataflow__name", "pk")
    )


def misfit(dataflow: Dataflow) -> str:
    """Why its mapping keeps it from taking messages, if it does."""
    try:
        plan_of(dataflow)
    except LoadError as error:
        return error.message
    return ""


def refused_this_hour(dataflow: Dataflow) -> int:
    """Requests to its inlet, whichever dataflow they were meant for."""
    counts = InletCount.objects.filter(account=dataflow.selection.account, hour=this_hour())
    return counts.values_list("calls_failed", flat=True).first() or 0


def gauges(stream: Stream) -> Gauges:
    """Of a stream that `streams()` gave."""
    now, oldest = timezone.now().timestamp(), vars(stream)["oldest_ms"]
    spans = {int(second): count for second, count in stream.recent.items()}
    since = (now - RATE_SECONDS) // SPAN_SECONDS * SPAN_SECONDS
    minute = int(now) // 60 * 60
    used = stream.spooled_bytes + OVERHEAD * stream.spooled_messages
    return Gauges(
        rate=sum(count for at, count in spans.items() if at >= since) / (now - since),
        lag=timedelta(milliseconds=max(0, now_ms() - oldest) if oldest else 0),
        spooled_messages=stream.spooled_messages,
        spooled_bytes=stream.spooled_bytes,
        percent_full=min(100, 100 * used / (settings.FOREBAY_SPOOL_MB * 2**20)),
        minutes=[
            (
                datetime.fromtimestamp(start, UTC),
                sum(spans.get(at, 0) for at in range(start, start + 60, SPAN_SECONDS)),
            )
            for start in range(minute - HISTORY_SECONDS + 60, minute + 1, 60)
        ],
    )
