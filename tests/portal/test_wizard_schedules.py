from copy import copy
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from apps.dataflows.lifecycle import disable_dataflow
from apps.dataflows.models import Dataflow, Run, Schedule
from apps.dataflows.schedules import start_due_runs
from apps.sources.accounts import create_account
from tests.factories import stored, work
from tests.portal.visiting import finish


@pytest.fixture
def at_schedule(operator, sandbox, tmp_path):
    for name, number in (("sales_2031-04-08", 1), ("sales_2031-04-09", 2), ("other", 3)):
        (tmp_path / f"{name}.csv").write_text(f"n\n{number}\n")
    values = {"root": str(tmp_path)}
    account = create_account(sandbox, "local", "Drop box", values, actor=operator.actor)
    operator.press("browse", account, path=f"{tmp_path}/sales_2031-04-09.csv").submit().submit()
    work()
    assert operator.reload().submit().path.endswith("/schedule/")
    return operator


def numbers(run):
    return sorted(row["n"] for row in stored(run.dataflow.dataset))


def test_a_dated_file_that_recurs_takes_those_like_it_in_one_first_run(at_schedule):
    assert "sales_*.csv" in at_schedule.text
    assert "2 files match now" in at_schedule.text

    run = finish(at_schedule.submit(frequency="minute", interval="15"))
    start_due_runs(timezone.now())

    assert numbers(run) == [1, 2]
    assert Run.objects.count() == 1
    schedule = Schedule.objects.get()
    assert schedule.next_at == schedule.start + timedelta(minutes=15)


@pytest.mark.parametrize("change", [{"frequency": "once"}, {"files": "one"}])
def test_the_wildcard_can_be_taken_back(at_schedule, change):
    at_schedule.submit(frequency="day").open("draft-schedule", Dataflow.objects.get())

    assert numbers(finish(at_schedule.submit(**change))) == [2]


def test_a_later_start_is_the_first_run(at_schedule):
    at_schedule.submit(frequency="week", start="2131-07-02T06:30", time_zone="Europe/Paris")
    work()
    assert "Every week on Monday at 06:30 (Europe/Paris)" in at_schedule.reload().text

    assert "first runs at its start time" in at_schedule.submit().text

    assert not Run.objects.exists()
    assert Schedule.objects.get().next_at == datetime(2131, 7, 2, 4, 30, tzinfo=UTC)


def test_a_preview_lists_the_next_runs_and_saves_nothing(at_schedule):
    at_schedule.submit(frequency="cron", cron="0 9 * * MON", start="2131-07-01T00:00", preview=1)

    assert "Mon 2 Jul 2131, 09:00 UTC Mon 9 Jul 2131, 09:00 UTC" in at_schedule.text
    assert not Schedule.objects.exists()


def test_a_refused_schedule_is_explained_kept_and_blocks_the_review(at_schedule):
    for given, refusal in (
        ({"frequency": "minute", "interval": "5"}, "at least 15 minutes apart"),
        ({"frequency": "cron", "cron": "often"}, "five fields"),
        ({"frequency": "day", "end": "2001-01-01T00:00"}, "must be after the start"),
        ({"start": "0001-01-01T00:00", "time_zone": "Asia/Tokyo"}, "Give a date and a time"),
    ):
        assert refusal in at_schedule.submit(**given).text

    at_schedule.submit(go="data").open("draft-review", Dataflow.objects.get())

    assert at_schedule.path.endswith("/schedule/")
    assert at_schedule.value("cron") == ["often"]


def test_a_published_schedule_is_edited_and_keeps_its_rhythm(at_schedule):
    dataflow = finish(at_schedule.submit(frequency="hour")).dataflow
    start = Schedule.objects.get().start
    disable_dataflow(dataflow, actor=at_schedule.actor)
    other_tab = copy(at_schedule.open("dataflow-schedule", dataflow))

    at_schedule.submit(interval="6", on_change="replace")

    assert Schedule.objects.get().next_at == start + timedelta(hours=6)
    assert Dataflow.objects.get().on_change == "replace"
    assert "was changed while this page was open" in other_tab.submit().text
    other_tab.submit(frequency="once", start="")
    assert not Schedule.objects.exists()
    assert "cannot change" in at_schedule.open("dataflow-edit", dataflow).text
