"""Backfill, windows, resyncs and reloads of files, and a dataflow's list of them."""

import os
from datetime import UTC, datetime, timedelta

import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.dataflows import files
from apps.dataflows.files import list_dataflow_files, load_file_again, set_file_aside
from apps.dataflows.ledger import plan_intake
from apps.dataflows.models import Run, Schedule
from apps.dataflows.runs import start_run
from apps.dataflows.services import update_dataflow
from apps.datasets.revert import revert_batch
from apps.orgs.models import AuditEntry
from apps.sources.selections import connector_of
from forebay.connectors.local import LocalConnector
from tests.factories import (
    finished,
    make_dataflow,
    make_member,
    members_csv,
    operator,
    run_to_end,
    skip_backoff,
    stored,
)


def day(number):
    return datetime(2020, 1, number, tzinfo=UTC)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def put(folder):
    def put(name, number, on=1, bad=0):
        (folder / name).write_bytes(members_csv(1, bad, first=number))
        os.utime(folder / name, (day(on).timestamp(),) * 2)
        return str(folder / name)

    return put


@pytest.fixture
def dataflow(sandbox, folder):
    return make_dataflow(sandbox, folder)


@pytest.fixture
def reload(sandbox, folder):
    dataflow = make_dataflow(sandbox, folder)
    dataflow.write_mode = "reload"
    dataflow.save()
    return dataflow


def points(dataflow):
    return sorted(row["points"] for row in stored(dataflow.dataset))


def run(dataflow, **options):
    return finished(start_run(dataflow, actor=operator(), **options))


def again(dataflow, path):
    return finished(load_file_again(dataflow, path, actor=operator()))


def listed(dataflow, **options):
    return list_dataflow_files(dataflow, actor=operator(), **options)


def states(dataflow, **options):
    return {file.path.rpartition("/")[2]: file.state for file in listed(dataflow, **options)}


def without_backfill(dataflow, start):
    Schedule.objects.create(
        sandbox=dataflow.sandbox, dataflow=dataflow, start=start, backfill=False
    )


def test_backfill_off_leaves_out_what_was_there_but_not_a_late_file_with_an_old_time(dataflow, put):
    without_backfill(dataflow, day(10))
    put("old.csv", 1, on=5)
    put("new.csv", 2, on=10)
    run_to_end(dataflow)
    put("late.csv", 3, on=2)

    run = run_to_end(dataflow)
    assert (run.files_left_out, run.files_set_aside) == (1, 0)
    assert points(dataflow) == [2, 3]
    assert states(dataflow, state="left_out") == {"old.csv": "left_out"}

    Schedule.objects.update(backfill=True)
    run_to_end(dataflow)
    assert points(dataflow) == [1, 2, 3]


def test_source_that_was_empty_at_the_start_leaves_nothing_out(dataflow, put):
    without_backfill(dataflow, day(10))
    run_to_end(dataflow)
    put("late.csv", 1, on=2)

    assert run_to_end(dataflow).ingested == 1


def test_run_before_the_start_does_not_settle_what_was_there(dataflow, put):
    without_backfill(dataflow, timezone.now() + timedelta(days=1))
    put("a.csv", 1)
    run(dataflow, asked_from=day(1), asked_until=day(2))
    put("b.csv", 2)
    run_to_end(dataflow)

    assert states(dataflow) == {"a.csv": "loaded", "b.csv": "left_out"}


def test_dry_run_remembers_nothing(dataflow, put):
    without_backfill(dataflow, day(10))
    put("old.csv", 1)

    intake = plan_intake(Run(dataflow=dataflow), connector_of(dataflow.selection), lambda: None)

    assert (len(intake.left_out), dataflow.ledger.count()) == (1, 0)


def test_windows_take_left_out_files_and_none_twice(dataflow, put):
    without_backfill(dataflow, day(10))
    for number in (1, 2, 3, 4, 11):
        put(f"{number}.csv", number, on=number)

    run(dataflow, asked_from=day(2), asked_until=day(4))
    assert points(dataflow) == [2, 3]
    run(dataflow, asked_from=day(3), asked_until=day(5))
    run_to_end(dataflow)
    assert points(dataflow) == [2, 3, 4, 11]


def test_resync_replaces_all_its_own_rows_with_the_files_now_there(dataflow, put, folder, tmp_path):
    (tmp_path / "other.csv").write_bytes(members_csv(1, first=9))
    run_to_end(make_dataflow(dataflow.sandbox, tmp_path / "other.csv", dataset=dataflow.dataset))
    for name, number in (("same.csv", 1), ("changed.csv", 2), ("gone.csv", 3)):
        put(name, number)
    run_to_end(dataflow)
    put("changed.csv", 20)
    (folder / "gone.csv").unlink()
    set_file_aside(dataflow, put("bad.csv", 5, bad=1), actor=operator())

    assert run(dataflow, is_resync=True).input_files == 2
    assert run_to_end(dataflow).files_already_loaded == 2
    assert points(dataflow) == [1, 9, 20]


def test_reload_follows_the_newest_file(reload, put):
    put("b.csv", 1, on=1)
    put("a.csv", 2, on=2)
    run_to_end(reload)
    assert (points(reload), run_to_end(reload).batches) == ([2], [])

    put("c.csv", 3, on=3)
    run_to_end(reload)
    assert points(reload) == [3]
    assert states(reload) == {"c.csv": "loaded", "a.csv": "left_out", "b.csv": "left_out"}

    put("c.csv", 4, on=1)
    run_to_end(reload)
    assert points(reload) == [4]


def test_reload_goes_back_to_an_older_file_only_when_asked(reload, put, folder):
    older = put("a.csv", 1, on=1)
    put("b.csv", 2, on=2)
    run_to_end(reload)
    with pytest.raises(ValidationError, match="only its newest file"):
        again(reload, older)
    assert run(reload, paths=[older]).batches == []
    (folder / "b.csv").unlink()

    assert "an older one" in run_to_end(reload).cause
    assert points(reload) == [2]

    run(reload, is_resync=True)
    assert (run_to_end(reload).status, points(reload)) == ("success", [1])


def test_reload_of_an_emptied_folder_keeps_its_rows_until_confirmed(reload, put, folder):
    assert run_to_end(reload).status == "success"
    put("a.csv", 1)
    run_to_end(reload)
    (folder / "a.csv").unlink()

    assert (run_to_end(reload).status, points(reload)) == ("failed", [1])
    assert (run(reload, allows_empty=True).status, points(reload)) == ("success", [])


def test_reverted_snapshot_stays_reverted(reload, put):
    put("a.csv", 1, on=1)
    run_to_end(reload)
    put("b.csv", 2, on=2)
    revert_batch(run_to_end(reload).batches[0], reload_source=False, actor=operator())

    assert (run_to_end(reload).status, points(reload)) == ("success", [1])


@pytest.fixture
def meddle(monkeypatch):
    """Does something each time that busy.csv is about to be read."""
    reader = LocalConnector.reader

    def meddle(action):
        def meddling(self, entry, real_path):
            if entry.name == "busy.csv":
                action()
            return reader(self, entry, real_path)

        monkeypatch.setattr(LocalConnector, "reader", meddling)

    return meddle


def with_retries(dataflow):
    result = run_to_end(dataflow)
    while not result.has_ended:
        skip_backoff()
        finished(result)
    return result


def test_next_attempt_takes_the_version_that_was_written_meanwhile(dataflow, put, meddle):
    put("busy.csv", 1)
    later = [22]
    meddle(lambda: later and put("busy.csv", later.pop()))

    assert (with_retries(dataflow).status, points(dataflow)) == ("success", [22])


def test_file_that_never_rests_does_not_block_the_others(dataflow, put, meddle):
    put("busy.csv", 1)
    put("calm.csv", 2)
    numbers = iter(10**power for power in range(1, 18))
    meddle(lambda: put("busy.csv", next(numbers)))

    first = with_retries(dataflow)
    assert (first.status, first.files_postponed, points(dataflow)) == ("success", 1, [2])
    assert states(dataflow)["busy.csv"] == "pending"
    assert "changed while" in with_retries(dataflow).cause

    meddle(lambda: None)
    assert run_to_end(dataflow).ingested == 1


def test_list_gives_each_files_state_run_and_counts(dataflow, put, folder):
    put("reverted.csv", 1)
    revert_batch(run_to_end(dataflow).batches[0], reload_source=False, actor=operator())
    for name in ("loaded.csv", "changed.csv", "gone.csv"):
        put(name, 2)
    loading = run_to_end(dataflow)
    put("failed.csv", 3, bad=1)
    put("pending.csv", 4)
    failing = run_to_end(dataflow)
    put("changed.csv", 55)
    (folder / "gone.csv").unlink()
    set_file_aside(dataflow, put("set_aside.csv", 6), actor=operator())

    found = listed(dataflow)

    assert all(file.path.endswith(f"/{file.state}.csv") for file in found)
    assert found.counts == dict.fromkeys(found.counts, 1) | {"left_out": 0}
    assert (found[0].state, found[0].run) == ("failed", failing)
    [loaded] = listed(dataflow, search="/LOADED")
    assert (loaded.run, loaded.received, loaded.ingested, loaded.failed) == (loading, 1, 1, 0)
    assert (loaded.size, loaded.modified) == (found[-1].size, day(1))

    folder.rename(folder.with_name("away"))
    assert "No such file" in listed(dataflow).problem
    assert states(dataflow, state="failed") == {"failed.csv": "failed"}
    assert listed(dataflow).counts["loaded"] == 3


def test_queries_do_not_grow_with_the_files(dataflow, put):
    def queries():
        run_to_end(dataflow)
        with CaptureQueriesContext(connection) as made:
            plan_intake(Run(dataflow=dataflow), connector_of(dataflow.selection), lambda: None)
            assert all(file.run.portal_path for file in listed(dataflow)[:50])
        return len(made)

    put("0.csv", 0)
    few = queries()
    for number in range(1, 30):
        put(f"{number}.csv", number)

    assert queries() <= few


def test_large_listing_is_kept_for_paging_until_the_ledger_moves(dataflow, put, monkeypatch):
    monkeypatch.setattr(files, "LARGE_LISTING", 1)
    put("a.csv", 1)
    listed(dataflow)
    put("b.csv", 2)
    assert states(dataflow) == {"a.csv": "pending"}

    run_to_end(dataflow)
    assert states(dataflow) == {"a.csv": "loaded", "b.csv": "loaded"}


@pytest.mark.parametrize("meaning", ["", "add", "replace"])
def test_loading_again_never_doubles(dataflow, put, meaning):
    update_dataflow(dataflow, on_change=meaning, actor=operator())
    path = put("a.csv", 1)
    put("b.csv", 2)
    run_to_end(dataflow)

    assert [again(dataflow, path).ingested for _ in range(2)] == [1, 1]
    assert (run_to_end(dataflow).batches, points(dataflow)) == ([], [1, 2])

    again(dataflow, put("a.csv", 30))
    assert points(dataflow) == ([1, 2, 30] if meaning == "add" else [2, 30])


def test_loading_again_takes_back_a_file_that_was_set_aside_left_out_or_reverted(dataflow, put):
    without_backfill(dataflow, day(10))
    paths = [put("old.csv", 1), put("aside.csv", 2, on=11), put("reverted.csv", 3, on=11)]
    set_file_aside(dataflow, paths[1], actor=operator())
    revert_batch(run_to_end(dataflow).batches[0], reload_source=False, actor=operator())
    assert points(dataflow) == []

    for path in paths:
        again(dataflow, path)

    assert (run_to_end(dataflow).files_already_loaded, points(dataflow)) == (3, [1, 2, 3])
    audited = AuditEntry.objects.filter(detail=paths[1]).values_list("action", flat=True)
    assert sorted(audited) == ["Load again", "Set aside"]


def test_refusals(dataflow, put):
    path, viewer = put("a.csv", 1), make_member(dataflow.sandbox, "viewer")
    run_to_end(dataflow)

    for action in (set_file_aside, load_file_again):
        with pytest.raises(PermissionDenied):
            action(dataflow, path, actor=viewer)
        with pytest.raises(ValidationError, match="not one of this dataflow's files"):
            action(dataflow, f"{path}.other", actor=operator())
    with pytest.raises(ValidationError, match="already loaded"):
        set_file_aside(dataflow, path, actor=operator())
    with pytest.raises(ValidationError, match="state is one of"):
        listed(dataflow, state="lost")
