"""Tables that are loaded by a delta column."""

import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.core.exceptions import ValidationError

from apps.dataflows import execution
from apps.dataflows.increments import position_of, set_loading
from apps.dataflows.models import Schedule
from apps.dataflows.runs import confirm_empty, retry_run, start_dry_run
from apps.datasets.revert import revert_batch
from apps.sources.tables import choose_rows
from forebay.connectors import cursor
from tests.dataflows.tables import NOW, Orders, ago
from tests.factories import finished, operator


@pytest.fixture
def orders(sandbox, source_db):
    return Orders(sandbox, source_db)


@pytest.fixture
def pg_orders(sandbox, postgresql):
    return Orders(sandbox, postgresql)


def test_rows_tied_at_the_cursor_each_arrive_once(orders):
    orders.add(41, ago(days=3))
    orders.follow().run()
    orders.add(42, ago(days=3))

    second, third = orders.run(), orders.run()

    assert orders.ids == [41, 42]
    assert (second.received, second.rows_already_loaded) == (1, 1)
    assert (third.received, third.rows_already_loaded, third.batches) == (0, 2, [])


def test_late_commit_arrives_and_its_neighbour_is_not_repeated(orders):
    slow = orders.follow().begin()
    orders.add(50, ago(seconds=30), session=slow)
    orders.add(51, ago(seconds=10))
    orders.run()
    slow.commit()

    orders.run()

    assert orders.ids == [50, 51]


def test_commit_later_than_the_look_back_arrives_while_its_transaction_can_be_seen(pg_orders):
    orders = pg_orders.follow(look_back=timedelta(0))
    slow, now = orders.begin(), "clock_timestamp() AT TIME ZONE 'UTC'"
    slow.execute(f"INSERT INTO orders (id, changed_at) VALUES (50, {now})")
    for id in (51, 52):
        orders.sql(f"INSERT INTO orders (id, changed_at) VALUES ({id}, {now})")
        orders.run()
    slow.commit()

    orders.run()

    assert orders.ids == [50, 51, 52]
    assert orders.run().rows_already_loaded == 1


def test_rows_with_no_delta_load_once(orders):
    for id, at in ((1, ago(days=9)), (2, ago(days=2)), (3, None)):
        orders.add(id, at)
    orders.follow().run()
    assert orders.ids == [1, 2, 3]
    orders.add(4, None)

    orders.run(), orders.run()

    assert orders.ids == [1, 2, 3, 4]


def test_rows_with_a_zero_date_for_a_delta_load_once(sandbox, mysql):
    orders = Orders(sandbox, mysql)
    orders.sql("SET sql_mode = ''")
    orders.add(1, ago(days=1))
    orders.add(2, "0000-00-00")
    orders.follow().run()
    orders.add(3, "0000-00-00")
    orders.add(4, "2019-00-17")

    orders.run(), orders.run()

    assert orders.ids == [1, 2, 3, 4]


def test_row_from_the_future_does_not_carry_the_cursor_off(orders):
    orders.add(1, NOW.replace(year=9999, month=1, day=1))
    orders.follow().run()
    orders.add(2, ago(minutes=1))
    orders.run()
    orders.add(3, ago(seconds=1))

    orders.run()

    assert orders.ids == [1, 2, 3]


def test_retry_and_the_next_run_load_each_row_once(orders):
    orders.add(1, ago(days=2))
    orders.add(2, ago(days=1), qty=-1)
    failed = orders.follow().attempt()
    assert (failed.status, orders.ids, position_of(orders.dataflow)) == ("failed", [], None)
    orders.sql("UPDATE orders SET qty = 5 WHERE id = 2")
    orders.add(3, ago(hours=1))

    finished(retry_run(failed, actor=operator()))
    orders.run()

    assert orders.ids == [1, 2, 3]


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata"])
def test_cursor_ignores_the_zones_of_the_server_and_the_worker(orders, monkeypatch, request, zone):
    if orders.database.is_postgresql:
        orders.sql(f"ALTER DATABASE {orders.database.name} SET timezone = 'Asia/Kolkata'")
    request.addfinalizer(time.tzset)
    with monkeypatch.context() as worker:
        worker.setenv("TZ", "America/Denver")
        time.tzset()
        stamp = ago(minutes=5) + ZoneInfo(zone).utcoffset(NOW)
        orders.add(1, stamp - timedelta(days=1))
        orders.add(2, stamp)
        orders.follow(zone=zone, look_back=timedelta(0)).run()
        orders.add(3, stamp + timedelta(minutes=1))

        run = orders.run()

    assert (run.received, run.rows_already_loaded, orders.ids) == (1, 1, [1, 2, 3])


def test_identical_rows_are_counted(sandbox, source_db):
    orders = Orders(sandbox, source_db, primary=False)
    orders.add(7, ago(minutes=1)), orders.add(7, ago(minutes=1))
    orders.follow().run()
    orders.add(7, ago(minutes=1))

    orders.run(), orders.run()

    assert orders.ids == [7, 7, 7]


def test_update_within_the_same_second_is_seen(orders):
    orders.add(1, ago(minutes=1), qty=1)
    orders.follow(key=["id"]).run()

    for qty in (2, 1):
        orders.sql("UPDATE orders SET qty = %s", qty)
        orders.run()
        assert orders.records == [(1, "pen", qty)]


def test_updates_append_to_a_dataset_with_no_key(orders):
    orders.add(1, ago(days=1), qty=1)
    orders.follow().run()
    orders.sql("UPDATE orders SET qty = 2, changed_at = %s", ago(minutes=1))

    orders.run()

    assert orders.records == [(1, "pen", 1), (1, "pen", 2)]


def test_newest_delta_wins_a_repeated_key_whenever_it_arrives(orders):
    orders.add(1, ago(minutes=5), sku="K7", qty=2)
    orders.add(2, ago(minutes=9), sku="K7", qty=1)
    first = orders.follow(key=["sku"]).run()
    orders.add(3, ago(minutes=7), sku="K7", qty=3)

    late = orders.run()

    assert orders.records == [(1, "K7", 2)]
    assert [(run.ingested, run.skipped) for run in (first, late)] == [(1, 1), (0, 1)]


def test_failed_row_in_the_look_back_fails_only_once(orders):
    orders.add(1, ago(minutes=2)), orders.add(2, ago(minutes=1), qty=-1)
    assert orders.follow(threshold=50).run().failed == 1

    assert orders.run().received == 0


@pytest.mark.parametrize("primary", [True, False])
@pytest.mark.parametrize("change", ["ADD COLUMN extra int DEFAULT 3", "DROP COLUMN note"])
def test_changed_columns_do_not_double_the_look_back(sandbox, postgresql, primary, change):
    orders = Orders(sandbox, postgresql, primary=primary)
    orders.add(1, ago(minutes=2))
    orders.follow().run()
    orders.sql(f"ALTER TABLE orders {change}")
    orders.run()
    orders.add(2, ago(minutes=2))

    orders.run(), orders.run()

    assert orders.ids == [1, 2]


def test_retyped_delta_column_fails_until_a_resync(pg_orders):
    orders = pg_orders
    orders.add(1, ago(minutes=2))
    orders.follow().run()
    orders.sql("ALTER TABLE orders ALTER changed_at TYPE timestamptz")

    assert "changed_at has changed its type" in orders.attempt().cause
    orders.run(is_resync=True), orders.run()
    assert orders.ids == [1]


def test_date_column_reads_its_last_days_again(sandbox, source_db):
    orders = Orders(sandbox, source_db, stamp="date")
    orders.add(1, ago(days=9).date()), orders.add(2, NOW.date())
    orders.follow().run()
    orders.add(3, NOW.date()), orders.add(4, ago(days=1).date())

    run = orders.run()

    assert (run.rows_already_loaded, orders.ids) == (1, [1, 2, 3, 4])


def test_integer_column_keeps_a_margin_of_rows_and_of_time(orders, monkeypatch):
    monkeypatch.setattr(cursor, "MARGIN_ROWS", 2)
    for id in (1, 2, 3, 5, 999_999):
        orders.add(id, None)
    orders.follow(delta_column="id").run()
    for id in (4, 7, 8, 9, 10):
        orders.add(id, None)
    orders.run()
    orders.add(6, None)

    orders.run()
    set_loading(orders.dataflow, look_back=timedelta(0), actor=operator())
    orders.run()

    assert orders.ids == [*range(1, 11), 999_999]
    assert position_of(orders.dataflow).floor == 9


def test_backfill_off_leaves_older_rows_to_a_chosen_window(orders):
    for id in (30, 20, 10, 1):
        orders.add(id, ago(days=id))
    start = ago(days=5).replace(tzinfo=UTC)
    orders.follow()
    Schedule.objects.create(
        sandbox=orders.sandbox, dataflow=orders.dataflow, start=start, backfill=False
    )
    orders.run()
    assert orders.ids == [1]
    orders.add(0, ago(minutes=1))

    for days in (15, 25, 25):
        orders.run(asked_from=ago(days=days).replace(tzinfo=UTC), asked_until=NOW.astimezone(UTC))
    orders.run(is_reconciliation=True)

    assert orders.ids == [0, 1, 10, 20]


def test_window_before_the_first_run_is_not_loaded_again(orders):
    for id in (3, 2, 1):
        orders.add(id, ago(days=id))
    window = {"asked_from": ago(hours=60), "asked_until": ago(hours=36)}
    orders.follow().run(**{name: at.replace(tzinfo=UTC) for name, at in window.items()})
    assert orders.ids == [2]

    orders.run()

    assert orders.ids == [1, 2, 3]


@pytest.mark.parametrize("primary", [True, False])
@pytest.mark.parametrize(("again", "ids"), [(True, [1, 2, 3, 4]), (False, [3, 4])])
def test_reverted_batch_is_loaded_again_only_if_asked(sandbox, postgresql, primary, again, ids):
    orders = Orders(sandbox, postgresql, primary=primary)
    orders.add(1, ago(days=2)), orders.add(2, ago(minutes=3))
    [batch] = orders.follow().run().batches
    orders.add(3, ago(minutes=2))
    orders.run()
    revert_batch(batch, reload_source=again, actor=operator())
    orders.add(4, ago(minutes=1))

    orders.run(), orders.run()

    assert orders.ids == ids


def test_wider_condition_brings_in_older_rows(pg_orders):
    orders = pg_orders
    orders.add(1, ago(days=9), sku="ink"), orders.add(2, ago(days=1))
    choose_rows(orders.follow().dataflow.selection, [], 'sku == "pen"', actor=operator())
    orders.run()
    choose_rows(orders.dataflow.selection, [], "", actor=operator())

    run = orders.run()

    assert (run.rows_missed, orders.ids) == (1, [1, 2])


def test_resync_replaces_the_rows_and_can_be_reverted(pg_orders):
    orders = pg_orders
    orders.add(1, ago(days=2)), orders.add(2, ago(minutes=3))
    orders.follow().run()
    orders.sql("DELETE FROM orders WHERE id = 1")

    [batch] = orders.run(is_resync=True).batches
    assert (orders.ids, orders.run().received) == ([2], 0)
    revert_batch(batch, reload_source=True, actor=operator())
    assert orders.ids == [1, 2]
    orders.run(), orders.run()
    assert orders.ids == [2]


def test_table_with_no_delta_column_is_reloaded_but_never_emptied_unasked(orders):
    orders.add(1, None), orders.add(2, None)
    orders.follow(delta_column="").run()
    orders.sql("DELETE FROM orders WHERE id = 1")
    orders.run()
    assert orders.ids == [2]
    orders.sql("DELETE FROM orders")

    refused = orders.attempt()

    assert "would remove 1 " in refused.cause
    assert orders.ids == [2]
    assert finished(confirm_empty(refused, actor=operator())).status == "success"
    assert (orders.ids, orders.run().received) == ([], 0)


def test_delta_column_is_checked_and_then_fixed(pg_orders):
    orders = pg_orders
    with pytest.raises(ValidationError, match="It has id, qty, changed_at"):
        orders.follow(delta_column="sku")
    orders.add(1, NOW)
    orders.follow().run()

    with pytest.raises(ValidationError, match="stays its delta column"):
        set_loading(orders.dataflow, delta_column="id", actor=operator())


def test_dry_run_counts_what_is_new_and_moves_nothing(pg_orders):
    orders = pg_orders
    orders.add(1, ago(minutes=3))
    orders.follow().run()
    orders.add(2, ago(minutes=2))

    report = finished(start_dry_run(orders.dataflow, actor=operator()))

    assert (report.received, report.rows_already_loaded, orders.ids) == (1, 1, [1])
    assert orders.run().ingested == 1


def test_renamed_delta_column_is_replaced_with_a_resync(pg_orders):
    orders = pg_orders
    orders.add(1, ago(minutes=2))
    orders.follow().run()
    orders.sql("ALTER TABLE orders RENAME changed_at TO updated_at")

    set_loading(orders.dataflow, delta_column="updated_at", actor=operator())

    assert "changed_at is no longer the delta column" in orders.attempt().cause
    orders.run(is_resync=True), orders.run()
    assert orders.ids == [1]


@pytest.mark.parametrize("delta", ["changed_at", "id"])
def test_switching_backfill_on_loads_the_older_rows(pg_orders, delta):
    orders = pg_orders
    orders.add(1, ago(days=9))
    orders.follow(delta_column=delta)
    start = ago(days=5).replace(tzinfo=UTC)
    Schedule.objects.create(
        sandbox=orders.sandbox, dataflow=orders.dataflow, start=start, backfill=False
    )
    orders.run()
    orders.add(2, ago(days=1))
    orders.run()
    assert orders.ids == [2]
    Schedule.objects.update(backfill=True)

    orders.run(), orders.run()

    assert orders.ids == [1, 2]


@pytest.mark.parametrize("end", ["0001-01-01T00:00+09:00", "9999-12-31T23:00-05:00"])
def test_window_at_the_edge_of_the_calendar_is_refused(pg_orders, end):
    with pytest.raises(ValidationError, match="For an open end, leave it out"):
        pg_orders.follow().attempt(asked_from=datetime.fromisoformat(end))


def test_progress_goes_by_rows_and_the_size_is_what_was_read(pg_orders, monkeypatch):
    orders, shares = pg_orders, []
    orders.sql("INSERT INTO orders (id) SELECT generate_series(1000, 1999)")
    orders.sql("ANALYZE orders")
    monkeypatch.setattr(execution, "PROGRESS_SECONDS", 0)
    monkeypatch.setattr(
        execution.run_progressed, "publish", lambda run: shares.append(run.percent_read)
    )
    first = orders.follow().run()
    assert min(shares) > 95
    orders.add(7, None, sku="ink")

    second = orders.run()

    [batch] = second.batches
    sizes = {second.input_bytes, second.bytes_read, batch.input_bytes, batch.inputs.get().size}
    assert len(sizes) == 1
    assert 0 < 100 * second.input_bytes < first.input_bytes
