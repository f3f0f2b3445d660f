"""The daily comparison of a keyed dataset with its table."""

from datetime import timedelta

import pytest
from django.utils import timezone

from apps.dataflows import cursors
from apps.dataflows.increments import set_loading
from apps.dataflows.models import Cursor
from apps.datasets.revert import revert_batch
from forebay.engine import reconcile
from tests.dataflows.tables import Orders, ago
from tests.factories import operator, sweep


@pytest.fixture
def orders(sandbox, source_db, monkeypatch):
    monkeypatch.setattr(reconcile, "_ROWS_AT_ONCE", 2)
    orders = Orders(sandbox, source_db)
    for id in (1, 2, 3):
        orders.add(id, ago(days=10 - id))
    orders.follow(key=["id"], threshold=50).run()
    return orders


def next_day(orders):
    Cursor.objects.update(reconciled_at=timezone.now() - timedelta(days=1))
    return orders.run()


def test_rows_and_updates_behind_the_look_back_arrive_the_next_day(orders):
    orders.add(4, ago(days=30))
    orders.sql("UPDATE orders SET qty = 9, changed_at = %s WHERE id = 1", ago(days=20))
    assert orders.run().received == 0

    run = next_day(orders)

    assert (run.rows_missed, run.ingested) == (2, 2)
    assert orders.records == [(1, "pen", 9), (2, "pen", 1), (3, "pen", 1), (4, "pen", 1)]
    assert next_day(orders).batches == []


def test_it_can_be_switched_off(orders):
    set_loading(orders.dataflow, reconciles=False, actor=operator())
    orders.add(4, ago(days=30))

    assert next_day(orders).received == 0


def test_failed_row_is_not_taken_for_a_missed_one(orders):
    orders.add(4, ago(days=5), qty=-1), orders.add(5, ago(days=1))
    assert orders.run().failed == 1

    assert next_day(orders).received == 0


def test_deleted_rows_are_reported_and_removed_only_if_asked(orders):
    orders.sql("DELETE FROM orders WHERE id = 1")
    assert (next_day(orders).rows_deleted_at_source, orders.ids) == (1, [1, 2, 3])
    set_loading(orders.dataflow, removes_deleted=True, actor=operator())

    [removal] = next_day(orders).batches

    assert (orders.ids, next_day(orders).rows_deleted_at_source) == ([2, 3], 0)
    revert_batch(removal, reload_source=False, actor=operator())
    assert orders.ids == [1, 2, 3]
    assert (next_day(orders).rows_deleted_at_source, orders.ids) == (1, [2, 3])


def test_row_that_is_restored_after_its_removal_comes_back(orders):
    set_loading(orders.dataflow, removes_deleted=True, actor=operator())
    orders.sql("DELETE FROM orders WHERE id = 1")
    next_day(orders)
    orders.add(1, ago(days=9))

    next_day(orders)

    assert orders.ids == [1, 2, 3]


def test_emptied_table_does_not_empty_the_dataset_unasked(orders):
    set_loading(orders.dataflow, removes_deleted=True, actor=operator())
    orders.sql("DELETE FROM orders")

    run = orders.attempt(is_reconciliation=True)

    assert "would remove 3 records" in run.cause
    assert orders.ids == [1, 2, 3]


def test_joining_the_cursors_files_forgets_nothing(orders, monkeypatch, lake):
    monkeypatch.setattr(cursors, "_SMALL_FILES", 2)
    for id in (4, 5, 6):
        orders.add(id, ago(days=7 - id))
        orders.run()
    sweep()

    assert next_day(orders).received == 0
    assert len([*lake.rglob("taken-*"), *lake.rglob("window-*")]) == 3
