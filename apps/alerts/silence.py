"""Which dataflows have had no data for longer than expected."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q, Subquery

from apps.alerts.rules import Rule
from apps.alerts.selectors import Tuning
from apps.alerts.wording import when
from apps.dataflows.models import Dataflow, Run, Schedule
from apps.dataflows.timetable import upcoming
from apps.monitoring.models import Pulse

# How many scheduled runs must come back empty: once it has a rhythm, and before.
_EMPTY_RUNS, _EMPTY_RUNS_AT_FIRST = 2, 3
# With no rhythm yet, the least wait: if data has come whenever looked for, and if not.
_STEADY, _SPARSE = timedelta(hours=7), timedelta(days=8)
# For the last of those runs to get going.
_GRACE = timedelta(minutes=15)


def silent_dataflows(
    tuning: Tuning, now: datetime, is_watched: Callable[[int], bool]
) -> Iterator[tuple[int, str]]:
    """Each one's id, and what to say of it. One that is failing or running is left out."""
    runs = Run.objects.filter(dataflow=OuterRef("dataflow"), is_replay=False)
    pulses = Pulse.objects.filter(dataflow__state=Dataflow.State.ENABLED, failed_run=None)
    if tuning.limit(None, Rule.NO_DATA) is None:
        tuned = [
            key[0] for key, each in tuning.settings.items() if key[1] == Rule.NO_DATA and each.limit
        ]
        unknown = Q(silent_after=None) & ~Q(arrived_at__gt=now - _STEADY)
        pulses = pulses.filter(Q(silent_after__lt=now) | unknown | Q(dataflow__in=tuned))
    pulses = pulses.filter(~Exists(runs.filter(status=Run.Status.RUNNING)))
    rows = pulses.annotate(
        trigger=Subquery(runs.order_by("-created_at").values("trigger")[:1]),
    ).values(
        *("dataflow", "arrived_at", "silent_after", "trigger"),
        *("dataflow__enabled_at", "dataflow__created_at"),
    )
    schedules = Schedule.objects.filter(dataflow__in=pulses.values("dataflow"))
    recurring = {each.dataflow_id: each for each in schedules if each.recurs}
    for row in rows:
        if not is_watched(dataflow_id := row["dataflow"]):
            continue
        arrived_at, rhythm = row["arrived_at"], row["silent_after"]
        since = max(
            filter(None, (arrived_at, row["dataflow__enabled_at"], row["dataflow__created_at"]))
        )
        if arrived_at and rhythm:
            rhythm += since - arrived_at  # Time spent disabled does not count.
        deadline: datetime | None = None
        if hours := tuning.limit(dataflow_id, Rule.NO_DATA):
            deadline = since + timedelta(hours=float(hours))
        elif schedule := recurring.get(dataflow_id):
            deadline = _by_schedule(schedule, since, rhythm, now)
        elif row["trigger"] in (Run.Trigger.STREAM, Run.Trigger.COMMAND):
            deadline = rhythm  # One that people run by hand is never overdue.
        if deadline and deadline < now:
            last = f"since {when(arrived_at)}" if arrived_at else "yet"
            yield dataflow_id, f"No rows have come {last}. Some were expected by {when(deadline)}."


def _by_schedule(
    schedule: Schedule, since: datetime, rhythm: datetime | None, now: datetime
) -> datetime | None:
    count = _EMPTY_RUNS if rhythm else _EMPTY_RUNS_AT_FIRST
    ticks = upcoming(schedule, since, count)
    # A schedule that has ended expects nothing, and one that is behind has not looked yet.
    if len(ticks) < count or not schedule.next_at or schedule.next_at <= ticks[-1]:
        return None
    if rhythm:
        return max(rhythm, ticks[-1] + _GRACE)
    soonest = max(since + _STEADY, ticks[-1] + _GRACE)
    if soonest > now:
        return soonest
    earlier = Run.objects.filter(dataflow=schedule.dataflow_id, created_at__lte=since)
    counts = earlier.filter(status=Run.Status.SUCCESS).order_by("-created_at")
    latest = list(counts.values_list("received", flat=True)[:_EMPTY_RUNS_AT_FIRST])
    return soonest if len(latest) > 1 and all(latest) else max(soonest, since + _SPARSE)
