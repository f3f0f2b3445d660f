from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import connection
from django.utils import timezone

from apps.alerts.models import Delivery
from apps.dataflows.lifecycle import disable_dataflow, enable_dataflow
from apps.dataflows.models import Run
from apps.dataflows.runs import retry_run, start_run
from apps.dataflows.schedules import clear_schedule, set_schedule, start_due_runs
from apps.dataflows.selectors import loads_from, schedule_of
from apps.dataflows.services import create_draft, publish, update_dataflow
from apps.jobs.tick import tick
from tests.factories import (
    MEMBER_MAPPING,
    finished,
    make_dataflow,
    make_member,
    members_csv,
    operator,
    run_to_end,
    stored,
    work,
)
from tests.world import api_headers

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


@pytest.fixture
def clock(monkeypatch):
    """Call it to move Django's time on, and to have a worker's tick look at the schedules."""
    # Ahead of the real time, which fields' defaults still use.
    now = timezone.now().replace(microsecond=0) + HOUR
    monkeypatch.setattr(timezone, "now", lambda: now)

    def advance(by=timedelta(0)):
        nonlocal now
        now += by
        start_due_runs(now)
        return now

    return advance


@pytest.fixture
def dataflow(sandbox, tmp_path):
    (tmp_path / "a.csv").write_bytes(members_csv(5))
    return make_dataflow(sandbox, tmp_path, actor=make_member(sandbox))


def ticks(dataflow):
    return list(dataflow.runs.order_by("pk").values_list("scheduled_for", flat=True))


def test_past_start_means_now_and_once_ignores_the_rest(dataflow):
    long_ago = timezone.now() - 9 * DAY
    unused = {"interval": 0, "end": long_ago, "cron": "?", "time_zone": "?", "backfill": False}
    schedule = set_schedule(dataflow, "once", start=long_ago, actor=operator(), **unused)

    for _ in range(2):
        tick("worker")
        work()

    run = dataflow.runs.get()
    assert (run.trigger, run.scheduled_for, run.ingested) == ("schedule", schedule.start, 5)
    assert schedule.start > long_ago + 8 * DAY
    assert loads_from(dataflow) is None


def test_missed_ticks_make_one_run_and_keep_the_rhythm_until_the_end(dataflow, clock):
    start = clock() + HOUR
    set_schedule(dataflow, "hour", start=start, end=start + 6 * HOUR, actor=operator())

    for hours in (0.5, 5, 0, 0.5, 9, 9):
        clock(hours * HOUR)
        work()

    assert ticks(dataflow) == [start, start + 5 * HOUR, start + 6 * HOUR]


def test_ticks_wait_for_a_busy_dataflow_and_then_make_one_run(dataflow, clock):
    start_run(dataflow, actor=operator())
    start = set_schedule(dataflow, "hour", actor=operator()).start

    for _ in range(3):
        clock(HOUR)
    assert ticks(dataflow) == [None]
    for _ in range(2):
        work()
        clock()

    assert ticks(dataflow) == [None, start]


def test_idle_tick_is_one_query(dataflow, clock, django_assert_num_queries):
    set_schedule(dataflow, "day", start=clock() + HOUR, actor=operator())

    with django_assert_num_queries(1):
        clock()


@pytest.mark.django_db(transaction=True)
def test_workers_that_tick_together_start_one_run(dataflow):
    set_schedule(dataflow, "hour", actor=operator())
    together = Barrier(4)

    def worker(_):
        together.wait()
        start_due_runs(timezone.now())
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(worker, range(4)))

    assert dataflow.runs.count() == 1


def test_draft_keeps_its_schedule_until_it_is_published(dataflow, clock):
    draft = create_draft(dataflow.selection, "Draft", actor=operator())
    set_schedule(draft, "day", actor=operator())

    clock(3 * DAY)
    assert not draft.runs.exists()
    publish(draft, dataflow.dataset, MEMBER_MAPPING, actor=operator())
    clock()

    assert draft.runs.count() == 1


def test_no_edit_moves_the_backfill_boundary(dataflow, clock):
    boundary = set_schedule(dataflow, "hour", backfill=False, actor=operator()).start
    later = clock(DAY) + DAY

    for frequency, backfill in (("day", False), ("week", None), ("once", True)):
        set_schedule(dataflow, frequency, start=later, backfill=backfill, actor=operator())
        assert loads_from(dataflow) == boundary
    clear_schedule(dataflow, actor=operator())
    assert (schedule_of(dataflow), loads_from(dataflow)) == (None, boundary)

    set_schedule(dataflow, "hour", backfill=True, actor=operator())
    assert loads_from(dataflow) is None


def test_backfill_cannot_be_switched_off_once_there_is_a_load_to_go_on_from(dataflow):
    run_to_end(dataflow)

    set_schedule(dataflow, "hour", backfill=False, actor=operator())

    assert loads_from(dataflow) is None


def test_edit_that_keeps_the_start_neither_runs_at_once_nor_loses_a_due_tick(dataflow, clock):
    start = set_schedule(dataflow, "hour", actor=operator()).start
    assert set_schedule(dataflow, "hour", interval=3, actor=operator()).next_at == start
    clock(HOUR)

    edited = set_schedule(dataflow, "hour", interval=2, start=start, actor=operator())

    assert edited.next_at == start + 2 * HOUR


def test_viewer_cannot_schedule(dataflow):
    with pytest.raises(PermissionDenied):
        set_schedule(dataflow, "day", actor=make_member(dataflow.sandbox, "viewer"))


def test_retry_and_the_next_scheduled_run_load_each_row_once(dataflow, clock, tmp_path):
    (tmp_path / "b.csv").write_bytes(members_csv(2, 1, first=6))
    set_schedule(dataflow, "hour", actor=operator())
    clock()
    failed = finished(dataflow.runs.get())
    update_dataflow(dataflow, error_threshold=20, actor=operator())

    retried = finished(retry_run(failed, actor=operator()))
    clock(HOUR)
    work()

    runs = dataflow.runs.order_by("pk").values_list("trigger", "status", "ingested")
    assert list(runs) == [
        ("schedule", "failed", 0),
        ("retry", "success", 7),
        ("schedule", "success", 0),
    ]
    assert retried.retry_of == failed
    assert [row["points"] for row in stored(dataflow.dataset)] == list(range(1, 8))


def test_disabled_dataflow_runs_nothing_and_resumes_at_its_next_tick(dataflow, clock):
    start = set_schedule(dataflow, "hour", actor=operator()).start
    clock()

    disable_dataflow(dataflow, actor=operator())
    clock(2.5 * HOUR)
    with pytest.raises(ValidationError, match="is disabled"):
        start_run(dataflow, actor=operator())
    assert finished(dataflow.runs.get()).status == "cancelled"

    enable_dataflow(dataflow, actor=operator())
    clock()
    clock(0.5 * HOUR)
    assert ticks(dataflow) == [start, start + 3 * HOUR]


def test_thirty_days_of_unbroken_failure_disable_it_and_tell_subscribers(dataflow, clock, tmp_path):
    def state_after(days):
        now = clock(days * DAY)
        dataflow.runs.filter(status="queued").update(created_at=now)
        work()
        dataflow.refresh_from_db()
        return dataflow.state

    set_schedule(dataflow, "day", actor=operator())
    (tmp_path / "b.csv").write_bytes(members_csv(0, 1))
    state_after(0)
    (tmp_path / "b.csv").unlink()
    state_after(20)
    (tmp_path / "b.csv").write_bytes(members_csv(0, 1))
    assert [state_after(days) for days in (1, 29, 1)] == ["enabled", "enabled", "disabled"]

    told = Delivery.objects.get(incident__rule="disabled", channel="email")
    assert (told.user, "30 days" in told.summary) == (dataflow.created_by, True)
    with pytest.raises(ValidationError, match="failed for 30 days"):
        start_run(dataflow, actor=operator())
    enable_dataflow(dataflow, actor=operator())
    assert state_after(1) == "enabled"
    assert Run.objects.filter(status="failed").count() == 5


def test_api_shows_the_schedule_and_a_cancelled_run(dataflow, client):
    start = set_schedule(dataflow, "hour", interval=2, backfill=False, actor=operator()).start
    start_run(dataflow, actor=operator())
    disable_dataflow(dataflow, actor=operator())

    reply = client.get("/data/foundation/flowservice/flows", headers=api_headers(dataflow.sandbox))

    [flow] = reply.json()["items"]
    assert (flow["state"], flow["lastRunDetails"]["state"]) == ("disabled", "cancelled")
    assert flow["scheduleParams"] == {
        "startTime": start.timestamp(),
        "frequency": "hour",
        "interval": 2,
        "backfill": False,
    }
