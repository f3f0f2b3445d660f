"""Setting schedules, and starting the runs that they make due."""

import logging
from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from apps.dataflows.models import Dataflow, Run, Schedule
from apps.dataflows.queueing import locked, queue_run
from apps.dataflows.selectors import active_runs
from apps.dataflows.timetable import INSTANT, ZONED, check, check_time, describe, upcoming
from apps.jobs.scope import every_sandbox, scope
from apps.orgs.actors import FOREBAY, Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.permissions import Permission

__all__ = ["clear_schedule", "describe", "plan_schedule", "set_schedule", "upcoming"]

logger = logging.getLogger(__name__)
Frequency = Schedule.Frequency


def plan_schedule(
    dataflow: Dataflow,
    frequency: str = Frequency.ONCE,
    *,
    interval: int | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
    cron: str = "",
    time_zone: str = "UTC",
    backfill: bool | None = None,
    keeps_start: bool = False,
) -> Schedule:
    """What `set_schedule` would save. With no `start` or `backfill`, an edit keeps its own.

    With `keeps_start`, a past start sets the rhythm, and the ticks that have passed are not run.
    """
    if dataflow.selection.is_upload:
        raise ValidationError("An upload is loaded when it arrives, so it takes no schedule.")
    if dataflow.selection.is_stream:
        raise ValidationError("A stream's messages land as they arrive, so it takes no schedule.")
    if frequency not in Frequency.values:
        raise ValidationError({"frequency": f"Choose one of {', '.join(Frequency.values)}."})
    is_once, is_cron = frequency == Frequency.ONCE, frequency == Frequency.CRON
    end = None if is_once else end
    check_time("start", start)
    check_time("end", end)
    now = timezone.now().replace(microsecond=0)
    old = Schedule.objects.filter(dataflow=dataflow.pk).first()
    start = start or (old.start if old and old.frequency else now)
    # An edit that leaves the start alone keeps its rhythm. Any other past start means now.
    keeps_start |= old is not None and (old.start, old.frequency) == (start, frequency)
    schedule = Schedule(
        sandbox=dataflow.sandbox,
        dataflow=dataflow,
        frequency=frequency,
        interval=1 if is_once or is_cron or interval is None else interval,
        cron=" ".join(cron.split()) if is_cron else "",
        time_zone=(frequency in ZONED and time_zone) or "UTC",
        start=start if keeps_start else max(start, now),
        end=end,
    )
    check(schedule)
    _place_boundary(schedule, old, backfill)
    schedule.next_at = _next(schedule, timezone.now() if keeps_start else now - INSTANT)
    if old and keeps_start and old.next_at and old.next_at <= timezone.now():
        schedule.next_at = old.next_at  # It is still owed a run.
    return schedule


def _place_boundary(schedule: Schedule, old: Schedule | None, backfill: bool | None) -> None:
    dataflow, boundary = schedule.dataflow, old.boundary if old else None
    if boundary and not dataflow.is_draft:
        if not backfill or not schedule.recurs:
            schedule.backfill, schedule.first_start = False, min(boundary, schedule.start)
    elif schedule.recurs and (backfill is False or (backfill is None and boundary)):
        # Once a dataflow has loaded, a boundary would skip what has come since.
        loads = Run.objects.filter(dataflow=dataflow.pk, status=Run.Status.SUCCESS)
        schedule.backfill = loads.exists()


@transaction.atomic
def set_schedule(
    dataflow: Dataflow,
    frequency: str = Frequency.ONCE,
    *,
    interval: int | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
    cron: str = "",
    time_zone: str = "UTC",
    backfill: bool | None = None,
    keeps_start: bool = False,
    actor: Actor,
) -> Schedule:
    """Settings that do not apply are ignored. A draft keeps its schedule until it is published."""
    actor.require(Permission.MANAGE_SOURCES, dataflow.sandbox)
    schedule = plan_schedule(
        locked(dataflow),
        frequency,
        interval=interval,
        start=start,
        end=end,
        cron=cron,
        time_zone=time_zone,
        backfill=backfill,
        keeps_start=keeps_start,
    )
    was_there, _ = Schedule.objects.filter(dataflow=dataflow).delete()
    detail = describe(schedule) + ("" if schedule.backfill else ", without backfill")
    save_change(actor, schedule, "Update" if was_there else "Create", detail)
    dataflow.schedule = schedule
    _stamp(dataflow, actor)
    return schedule


@transaction.atomic
def clear_schedule(dataflow: Dataflow, *, actor: Actor) -> None:
    """It then runs only when asked. What backfill left out stays out."""
    actor.require(Permission.MANAGE_SOURCES, dataflow.sandbox)
    is_draft = locked(dataflow).is_draft
    rows = Schedule.objects.filter(dataflow=dataflow).exclude(frequency="")
    if schedule := rows.first():
        log_change(actor, "Delete", schedule)
        if schedule.backfill or is_draft:
            rows.delete()
        else:
            rows.update(frequency="", next_at=None)
        _stamp(dataflow, actor)


def _stamp(dataflow: Dataflow, actor: Actor) -> None:
    """A schedule is part of its dataflow's revision."""
    dataflow.refresh_from_db(fields=["revision"])
    save_change(actor, dataflow, detail="Changed the schedule", only=[])


def resume(dataflow: Dataflow) -> None:
    """Drops the ticks that passed while it was disabled, unless there are none to come."""
    now = timezone.now()
    for schedule in Schedule.objects.filter(dataflow=dataflow, next_at__lte=now):
        schedule.next_at = _next(schedule, now) or schedule.next_at
        schedule.save()


def start_due_runs(now: datetime) -> None:
    # The tick serves every sandbox, and enters each for its own runs.
    with every_sandbox():
        due = list(_due(now).select_related("dataflow").order_by("next_at")[:200])
    for schedule in due:
        try:
            with scope(schedule.sandbox_id):
                start_if_due(schedule.dataflow, now)
        except Exception:
            # One dataflow must not hold up the others.
            logger.exception("Could not start dataflow %s", schedule.dataflow.public_id)


def _due(now: datetime) -> QuerySet[Schedule]:
    """A busy dataflow's tick stays due, so however many pass, one run follows."""
    is_busy = Exists(active_runs().filter(dataflow=OuterRef("dataflow")))
    return Schedule.objects.filter(
        ~is_busy, next_at__lte=now, dataflow__state=Dataflow.State.ENABLED, sandbox__ended_at=None
    )


@transaction.atomic
def start_if_due(dataflow: Dataflow, now: datetime) -> None:
    dataflow = locked(dataflow)
    # Asked again under the lock, since another worker may have come first.
    if schedule := _due(now).filter(dataflow=dataflow).first():
        run = Run(sandbox=dataflow.sandbox, dataflow=dataflow, scheduled_for=schedule.next_at)
        schedule.next_at = _next(schedule, now)
        schedule.save()
        queue_run(run, actor=FOREBAY)


def _next(schedule: Schedule, after: datetime) -> datetime | None:
    return next(iter(upcoming(schedule, after, 1)), None)
