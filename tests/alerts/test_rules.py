"""The rules that judge by time and by a dataflow's own history."""

from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.alerts.clock_rules import check_all
from apps.alerts.models import Incident
from apps.alerts.run_rules import judge_end
from apps.alerts.services import set_limit
from apps.dataflows.lifecycle import cancel_run, disable_dataflow, enable_dataflow
from apps.dataflows.models import Run
from apps.dataflows.runs import start_run
from apps.dataflows.schedules import set_schedule, start_due_runs
from tests.alerts.receiving import minute, subjects, text_of
from tests.factories import (
    MEMBER_MAPPING,
    finished,
    make_dataflow,
    members_csv,
    run_to_end,
    sweep,
    work,
)

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


@pytest.fixture
def dataflow(clock, sandbox, creator, tmp_path):
    return make_dataflow(sandbox, tmp_path, actor=creator, error_threshold=50)


@pytest.fixture
def drop(tmp_path):
    def drop(good=1, bad=0):
        number = len(list(tmp_path.iterdir()))
        (tmp_path / f"{number}.csv").write_bytes(members_csv(good, bad, first=1000 * number))

    return drop


@pytest.fixture
def hours(clock, drop):
    """Lets hours pass, with their scheduled runs. `arrives` is asked in each."""

    def hours(count, arrives=lambda now: False):
        for _ in range(count):
            clock(HOUR)
            if arrives(timezone.now()):
                drop()
            start_due_runs(timezone.now())
            work()
            minute()

    return hours


def going_for(dataflow, creator, span):
    run = start_run(dataflow, actor=creator)
    Run.objects.filter(pk=run.pk).update(status="running", started_at=timezone.now() - span)
    check_all()
    return run


@pytest.mark.parametrize(("minutes", "is_late"), [(149, False), (151, True), (601, False)])
def test_delay_is_judged_from_150_minutes_to_10_hours(dataflow, creator, smtp, minutes, is_late):
    run = going_for(dataflow, creator, minutes * MINUTE)
    check_all()

    assert finished(run).status == "success"
    assert subjects(smtp) == ["Run delayed", "Resolved: Run delayed"] * is_late


def test_delay_has_its_own_threshold_and_ends_with_a_cancelled_run(dataflow, creator, smtp):
    set_limit(dataflow, "delay", Decimal(5), actor=creator)

    cancel_run(going_for(dataflow, creator, 6 * MINUTE), actor=creator)
    work()

    assert "cancelled" in text_of(smtp.messages[1])


def test_silence_is_judged_by_the_dataflows_rhythm(dataflow, creator, hours, smtp):
    set_schedule(dataflow, "hour", actor=creator)
    hours(6, lambda now: True)

    hours(2)
    assert smtp.messages == []
    hours(4)
    assert subjects(smtp) == ["No data arriving"]
    hours(1, lambda now: True)

    assert subjects(smtp)[1:] == ["Resolved: No data arriving"]


def test_night_with_no_scheduled_run_is_no_silence(dataflow, creator, hours, smtp):
    set_schedule(dataflow, "cron", cron="0 10-15 * * *", actor=creator)
    hours(6, lambda now: True)

    hours(19)
    assert smtp.messages == []
    hours(2)

    assert subjects(smtp) == ["No data arriving"]


def test_new_dataflow_is_judged_by_its_schedule_only_if_data_always_came(
    dataflow, sandbox, creator, hours, drop, tmp_path
):
    drop()
    set_schedule(dataflow, "hour", interval=2, actor=creator)
    polling = make_dataflow(sandbox, tmp_path)
    set_schedule(polling, "hour", actor=creator)
    hours(4, lambda now: now.hour % 2)

    hours(10)

    assert [each.dataflow for each in Incident.objects.filter(rule="no_data")] == [dataflow]


def test_failing_dataflow_is_not_also_silent(dataflow, creator, hours, drop, smtp):
    set_schedule(dataflow, "hour", actor=creator)
    hours(6, lambda now: True)

    drop(0, 5)
    hours(6)

    assert subjects(smtp) == ["Run failed"]


def test_one_run_by_hand_is_silent_only_past_its_own_threshold(
    dataflow, creator, clock, drop, smtp
):
    for _ in range(6):
        drop()
        run_to_end(dataflow)
        clock(HOUR)
    clock(20 * DAY)
    minute()
    disable_dataflow(dataflow, actor=creator)
    set_limit(dataflow, "no_data", Decimal(7), actor=creator)
    minute()
    enable_dataflow(dataflow, actor=creator)
    minute()
    assert smtp.messages == []

    clock(8 * HOUR)
    minute()

    assert subjects(smtp) == ["No data arriving"]


def verdicts(dataflow, history, *latest):
    """Whether each of `latest` is unusual, as daily runs after those of `history`."""
    start, found = timezone.now(), []
    for day, rows in enumerate([*history, *latest]):
        counts = {"received": rows, "ingested": rows, "created_at": start + day * DAY}
        run = Run.objects.create(
            sandbox=dataflow.sandbox, dataflow=dataflow, status="success", **counts
        )
        judge_end(run)
        found.append(dataflow.incidents.filter(rule="volume", resolved_at=None).exists())
    assert not any(found[: len(history)])
    return found[len(history) :]


WEEK = [10_000, 11_000, 9_000, 10_500, 12_000, 600, 400]


@pytest.mark.parametrize(
    ("history", "latest", "expected"),
    [
        (WEEK * 4, [500, 10_000, 50_000], [True, False, True]),
        (WEEK * 4 + WEEK[:5], [10_000, 450], [True, False]),
        ([900_000, *WEEK[1:], *WEEK[:3]], [50, 9_000, 90_000], [True, False, True]),
        ([1000, 1000, 1000], [5, 100_000], [False, False]),
        ([5] * 28, [60, 1], [False, False]),
    ],
    ids=["weekday", "weekend", "after a backfill", "few runs", "few rows"],
)
def test_volume_is_judged_against_the_same_time_of_the_week(dataflow, history, latest, expected):
    assert verdicts(dataflow, history, *latest) == expected


def test_warning_rate(sandbox, creator, smtp, tmp_path, drop):
    source = 'id == "m0" ? 1 / 0 : tier'
    mapping = [rule for rule in MEMBER_MAPPING if rule["destination"] != "tier"]
    mapping.append({"sourceType": "EXPRESSION", "source": source, "destination": "tier"})
    dataflow = make_dataflow(
        sandbox, tmp_path, actor=creator, mapping=mapping, allows_warnings=True
    )

    for _ in range(2):
        drop(10)
        run_to_end(dataflow)

    assert subjects(smtp) == ["Warning rate exceeded", "Resolved: Warning rate exceeded"]
    assert "1 of 10 rows (10%) had warnings" in text_of(smtp.messages[0])


def test_failed_rows_are_announced_a_week_before_they_expire(dataflow, clock, drop, smtp):
    drop(998, 2)
    run_to_end(dataflow)

    for days, expected in ((22, 0), (2, 1), (1, 1), (6, 2)):
        clock(days * DAY)
        sweep()
        minute()
        assert len(smtp.messages) == expected

    assert "2 failed rows will be deleted, starting on 2 Apr 2031" in text_of(smtp.messages[0])


def test_minutes_check_makes_no_more_queries_for_more_dataflows(
    dataflow, sandbox, creator, hours, tmp_path
):
    def queries():
        hours(6, lambda now: True)
        hours(4)
        with CaptureQueriesContext(connection) as captured:
            check_all()
        return len(captured)

    set_schedule(dataflow, "hour", actor=creator)
    with_one = queries()
    set_schedule(make_dataflow(sandbox, tmp_path), "hour", actor=creator)

    assert queries() == with_one
