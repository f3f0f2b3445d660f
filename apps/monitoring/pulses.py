"""Which dataflows are failing, late or silent."""

from datetime import datetime, timedelta
from itertools import pairwise

from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.dataflows.models import Dataflow, Run, Schedule
from apps.jobs.models import Job
from apps.monitoring.models import HourlyCount, Pulse
from apps.monitoring.periods import HOUR, floor

# A rhythm is read from two weekends' worth of arrivals, and from never fewer than these.
RHYTHM_SPAN, RHYTHM_ARRIVALS = timedelta(days=15), 5
LONGEST_WAIT, LONGEST_RUN = timedelta(minutes=15), timedelta(minutes=150)


def note_run(run: Run) -> None:
    """A replay or a cancelled run says nothing of whether the source can be loaded."""
    if run.is_replay or run.status not in (Run.Status.SUCCESS, Run.Status.FAILED):
        return
    pulse, _ = Pulse.objects.get_or_create(sandbox=run.sandbox, dataflow=run.dataflow)
    if run.status == Run.Status.FAILED:
        pulse.failed_run, pulse.failing_since = run, pulse.failing_since or run.completed_at
    else:
        pulse.failed_run = pulse.failing_since = None
        if run.received and run.completed_at:
            if not pulse.arrived_at or pulse.arrived_at < floor(run.completed_at, HOUR):
                pulse.silent_after = _overdue_at(run.dataflow)
            pulse.arrived_at = run.completed_at
    pulse.save()


def _overdue_at(dataflow: Dataflow) -> datetime | None:
    """When it will have been quiet for twice its longest recent gap."""
    if dataflow.selection.is_upload:
        return None
    arrivals = HourlyCount.objects.filter(dataflow=dataflow, received__gt=0).order_by("-hour")
    hours = list(arrivals.values_list("hour", flat=True)[: RHYTHM_SPAN // HOUR])
    if len(hours) < RHYTHM_ARRIVALS:
        return None
    recent = sum(hour > hours[0] - RHYTHM_SPAN for hour in hours)
    gaps = (later - earlier for later, earlier in pairwise(hours[: max(recent, RHYTHM_ARRIVALS)]))
    return hours[0] + HOUR + 2 * max(gaps)


def _watched() -> QuerySet[Pulse]:
    return Pulse.objects.filter(dataflow__state=Dataflow.State.ENABLED).select_related("dataflow")


def failing() -> QuerySet[Pulse]:
    found = _watched().filter(failed_run__isnull=False).select_related("failed_run")
    return found.order_by("-failing_since")


def silent() -> QuerySet[Pulse]:
    overdue = _watched().filter(failed_run=None, silent_after__lt=timezone.now())
    return overdue.order_by("-silent_after")


def missed_schedules() -> QuerySet[Schedule]:
    """Those whose run should have been queued long ago, as when no worker is running."""
    missed = Schedule.objects.filter(
        next_at__lt=timezone.now() - LONGEST_WAIT, dataflow__state=Dataflow.State.ENABLED
    )
    return missed.select_related("dataflow").order_by("next_at")


def late_runs() -> QuerySet[Run]:
    """Those that have waited too long to start, or are taking too long."""
    now = timezone.now()
    # Found through their jobs, of which few are unfinished however many runs there have been.
    unfinished = Job.objects.filter(state__in=[Job.State.QUEUED, Job.State.RUNNING])
    runs = Run.objects.filter(pk__in=unfinished.values("subject_id"))
    waiting = Q(status=Run.Status.QUEUED, created_at__lt=now - LONGEST_WAIT)
    slow = Q(status=Run.Status.RUNNING, started_at__lt=now - LONGEST_RUN)
    return runs.filter(waiting | slow).select_related("dataflow").order_by("pk")
