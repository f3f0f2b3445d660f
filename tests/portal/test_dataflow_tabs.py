import os
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone
from django.utils.http import urlencode

from apps.dataflows.lifecycle import disable_dataflow
from apps.dataflows.models import Dataflow, Run
from apps.dataflows.schedules import set_schedule
from apps.portal.base import path_to
from tests import factories
from tests.dataflows.tables import Orders, ago
from tests.factories import members_csv, stored, work


def outcome(visitor):
    work()
    return visitor.reload().text


def on_file(visitor, action, dataflow, file, **view):
    address = path_to(visitor.sandbox, f"dataflow-file-{action}", dataflow)
    query = urlencode({"path": file, **view})
    return visitor._land(visitor.client.post(f"{address}?{query}", follow=True))


def test_activity_has_totals_runs_and_upcoming_runs(admin, viewer, load):
    dataflow = load(999, 1, error_threshold=5).dataflow
    start = datetime(2900, 1, 1, 6, tzinfo=UTC)
    set_schedule(dataflow, "day", start=start, actor=admin.actor)

    text = viewer.open("dataflow", dataflow).text

    assert "Rows ingested 999 of 1,000 received" in text
    assert "On request Success with errors 1,000 999 1 0 99.9%" in text
    assert "Every day at 06:00 (UTC)" in text
    assert "Upcoming runs 1 Jan 2900, 06:00 UTC 2 Jan 2900" in text
    disable_dataflow(dataflow, actor=admin.actor)
    assert "Upcoming" not in viewer.reload().text


def test_a_run_before_the_period_is_pointed_to(admin, load):
    dataflow = load(1, 1).dataflow
    Run.objects.update(created_at=timezone.now() - timedelta(days=10))

    assert "No runs in this period The last was on" in admin.open("dataflow", dataflow).text
    assert "The last run failed." in admin.text
    assert len(admin.open("dataflow", dataflow, period="30d").response.context["rows"]) == 1


def test_a_window_takes_files_that_backfill_left_out(admin, sandbox, tmp_path):
    for day in (1, 5):
        (file := tmp_path / f"{day}.csv").write_bytes(members_csv(1, first=day))
        os.utime(file, (datetime(2020, 1, day, tzinfo=UTC).timestamp(),) * 2)
    dataflow = factories.make_dataflow(sandbox, tmp_path)
    set_schedule(dataflow, "day", backfill=False, actor=admin.actor)
    assert "Left out 2 older files" in admin.open("run", factories.run_to_end(dataflow)).text

    admin.open("dataflow-window", dataflow)
    backwards = admin.submit(asked_from="2020-01-04T00:00", asked_until="2020-01-03T00:00")
    assert "must start before it ends" in backwards.text
    admin.submit(asked_until="")

    assert "Window From 4 Jan 2020, 00:00 UTC" in outcome(admin)
    assert [row["id"] for row in stored(dataflow.dataset)] == ["m5"]


def test_a_resync_is_explained_and_an_empty_one_must_be_confirmed(admin, load, tmp_path):
    dataflow = load(3).dataflow
    (tmp_path / "members.csv").write_bytes(members_csv(0))

    assert "replaces all the rows" in admin.open("dataflow-resync", dataflow).text
    assert Run.objects.count() == 1
    assert "Confirm that it is empty" in outcome(admin.submit())
    assert "--" not in admin.text
    assert len(stored(dataflow.dataset)) == 3

    admin.press("run-confirm-empty", Run.objects.latest("pk"))

    assert "0 inserted, 0 updated, 3 removed" in outcome(admin)
    assert stored(dataflow.dataset) == []
    assert "Only a table" in admin.open("dataflow-reconcile", dataflow).submit().text


def test_files_are_counted_found_set_aside_and_loaded_again(admin, viewer, load, tmp_path):
    dataflow = load(2).dataflow
    (bad := tmp_path / "bad & worse.csv").write_bytes(members_csv(0, 1))
    factories.run_to_end(dataflow)
    (tmp_path / "new.csv").write_bytes(members_csv(1, first=9))

    assert "All 3 Failed 1 Pending 1 Loaded 1" in viewer.open("dataflow-files", dataflow).text
    assert "Load again" not in viewer.text
    assert "All 1 Pending 1" in admin.open("dataflow-files", dataflow, search="NEW.CSV").text
    assert "new.csv" not in admin.open("dataflow-files", dataflow, state="failed").text
    assert "Select a valid choice" in admin.open("dataflow-files", dataflow, state="x").text

    assert "All 1 Set aside 1" in on_file(admin, "aside", dataflow, bad, search="worse").text
    assert "not one of this dataflow's files" in on_file(admin, "again", dataflow, "x").text
    on_file(admin, "again", dataflow, tmp_path / "members.csv")

    assert "2 inserted, 0 updated, 2 removed" in outcome(admin)
    assert len(stored(dataflow.dataset)) == 2


@pytest.fixture
def orders(sandbox, postgresql):
    orders = Orders(sandbox, postgresql)
    for number in (1, 2, 3):
        orders.add(number, ago(minutes=number))
    return orders


def test_a_tables_pages_speak_of_rows_and_its_cursor(admin, orders):
    dataflow = orders.follow(key=["id"], removes_deleted=True).dataflow
    assert "The first run sets it" in admin.open("dataflow-setup", dataflow).text
    orders.run()
    orders.add(4, ago(days=3))
    orders.sql("DELETE FROM orders WHERE id = 3")
    orders.sql("UPDATE orders SET qty = 2, changed_at = %s WHERE id = 1", ago(seconds=1))

    assert "changed_at, with a look-back of 1 hour" in admin.reload().text
    assert "The next run reads from changed_at 2" in admin.text
    assert "Reconciled Daily. Last on" in admin.text
    assert admin.open("dataflow-files", dataflow).path == path_to(
        admin.sandbox, "dataflow", dataflow
    )
    assert "are removed from" in admin.open("dataflow-reconcile", dataflow).text

    text = outcome(admin.submit())

    assert "1 inserted, 1 updated, 1 removed" in text
    assert "Already loaded 1 row, read again and left Missed earlier 1 row" in text
    assert "Deleted at the source 1 row" in text
    assert " file" not in text.lower()


def test_a_json_columns_members_can_be_mapped(admin, orders):
    orders.sql("ALTER TABLE orders ADD COLUMN extra jsonb")
    orders.sql("""UPDATE orders SET extra = '{"code": "ink"}'""")
    dataflow = orders.follow().dataflow

    assert "extra.code ink" in admin.open("dataflow-mapping", dataflow).text
    assert "The mapping is saved" in admin.submit({"Source for sku": "extra.code"}).text

    factories.run_to_end(Dataflow.objects.get())
    assert {row["sku"] for row in stored(dataflow.dataset)} == {"ink"}
