"""Which of a table's rows a key ends up with, where the key is not the primary key."""

import pytest

from apps.dataflows.replays import replay_run
from apps.dataflows.services import set_mapping
from apps.datasets.revert import revert_batch
from apps.datasets.services import set_key
from tests.dataflows.tables import MAPPING, Orders, ago
from tests.factories import finished, make_dataflow, operator, run_to_end


@pytest.fixture
def orders(sandbox, postgresql):
    return Orders(sandbox, postgresql)


def test_blank_delta_loses_to_any_other_and_leaves_their_order_alone(sandbox, source_db):
    orders = Orders(sandbox, source_db)
    for id, at in ((1, ago(minutes=1)), (2, None), (3, ago(minutes=5))):
        orders.add(id, at, sku="K7")
    orders.follow(key=["sku"]).run()
    assert orders.ids == [1]
    orders.add(4, None, sku="K7"), orders.add(5, None, sku="K8")

    late = orders.run()

    assert (orders.ids, late.ingested, late.skipped) == ([1, 5], 1, 1)


@pytest.mark.parametrize("stamp", [None, ago(minutes=9), ago(days=9)])
def test_row_does_not_lose_to_its_own_earlier_values(sandbox, source_db, stamp):
    orders = Orders(sandbox, source_db)
    orders.add(1, ago(minutes=1), sku="K7", qty=1)
    orders.follow(key=["sku"]).run()
    orders.sql("UPDATE orders SET qty = 2, changed_at = %s", stamp)

    orders.run(is_reconciliation=True)

    assert orders.records == [(1, "K7", 2)]


def test_row_that_is_restored_to_an_earlier_state_is_found_once(orders):
    orders.add(1, ago(days=9), sku="K7", qty=1)
    orders.follow(key=["sku"]).run()
    orders.sql("UPDATE orders SET qty = 2, changed_at = %s", ago(days=1))
    orders.run()
    orders.sql("UPDATE orders SET qty = 1, changed_at = %s", ago(days=9))

    missed = [orders.run(is_reconciliation=True).rows_missed for _ in range(2)]

    assert (orders.records, missed) == ([(1, "K7", 1)], [1, 0])


def test_another_dataflows_record_does_not_upset_the_order(orders, sandbox, tmp_path):
    (tmp_path / "a.csv").write_text("id,sku,qty\n9,K7,1\n")
    orders.follow(key=["sku"])
    run_to_end(make_dataflow(sandbox, tmp_path, dataset=orders.dataset, mapping=MAPPING))
    assert orders.ids == [9]
    orders.add(1, ago(minutes=1), sku="K7"), orders.add(2, ago(minutes=5), sku="K7")

    orders.run()

    assert orders.ids == [1]


def test_run_that_removes_rows_still_ranks_its_own(orders):
    orders.add(1, ago(minutes=3), sku="K1"), orders.add(2, ago(minutes=3), sku="K7")
    orders.follow(key=["sku"], removes_deleted=True).run()
    orders.sql("DELETE FROM orders WHERE id = 1")
    orders.add(3, ago(minutes=1), sku="K7"), orders.add(4, ago(minutes=2), sku="K7")

    orders.run(is_reconciliation=True)

    assert orders.ids == [3]


def test_replayed_row_is_ranked_by_its_delta(orders):
    orders.add(1, ago(minutes=1), sku="K7", qty=-1), orders.add(2, ago(minutes=5), sku="K7")
    run = orders.follow(key=["sku"], threshold=50).run()
    mended = {"sourceType": "EXPRESSION", "source": "qty * qty", "destination": "qty"}
    set_mapping(orders.dataflow, [*MAPPING[:2], mended], actor=operator())

    finished(replay_run(run, actor=operator()))

    assert orders.ids == [1]


@pytest.mark.parametrize("had_rows", [False, True])
def test_key_that_is_chosen_after_a_run_ranks_the_rows(orders, had_rows):
    if had_rows:
        orders.add(3, ago(days=2), sku="K1")
    for batch in orders.follow().run().batches:
        revert_batch(batch, reload_source=True, actor=operator())
    set_key(orders.dataset, ["sku"], actor=operator())
    orders.add(1, ago(minutes=1), sku="K7"), orders.add(2, ago(minutes=5), sku="K7")

    orders.run()

    assert orders.ids == ([1, 3] if had_rows else [1])
