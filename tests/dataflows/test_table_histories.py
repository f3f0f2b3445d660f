"""Seeded histories of a table, with runs of every kind and reverts."""

import random
from datetime import UTC
from itertools import count

import pytest

from apps.datasets.revert import revert_batch, revert_refusal
from tests.dataflows.tables import Orders, ago
from tests.factories import operator


@pytest.mark.parametrize("seed", [1])
@pytest.mark.parametrize(
    ("primary", "key"), [(True, "id"), (True, "sku"), (False, "id"), (True, ""), (False, "")]
)
def test_dataset_ends_equal_to_its_table(sandbox, postgresql, primary, key, seed):
    orders, choose = Orders(sandbox, postgresql, primary=primary), random.Random(seed).choice
    orders.follow(key=[key] if key else [], removes_deleted=bool(key))
    ticks, ids, batches = count(1), [], []

    def stamp():
        at = choose([None, ago(days=9), ago(days=2), ago(minutes=30), ago(days=-9)])
        return at and at.replace(microsecond=next(ticks))

    def insert():
        ids.append(next(ticks))
        at = stamp()
        for _ in range(1 if key or primary else choose([1, 2])):
            orders.add(ids[-1], at, sku=f"K{ids[-1]}")

    def update():
        change = "UPDATE orders SET qty = qty + 1, changed_at = %s WHERE id = %s"
        orders.sql(change, stamp(), choose(ids))

    def delete():
        orders.sql("DELETE FROM orders WHERE id = %s", choose(ids))

    def run():
        window = {"asked_from": ago(days=choose([1, 3, 10])).replace(tzinfo=UTC)}
        asked = choose([{}, {}, {}, {"is_reconciliation": True}, {"is_resync": True}, window])
        batches.extend(orders.attempt(allows_empty=True, **asked).batches)

    def revert():
        if batches:
            batch = choose([batches[-1], choose(batches)])
            batch.refresh_from_db()
            if not revert_refusal(batch):
                revert_batch(batch, reload_source=True, actor=operator())

    insert()
    for _ in range(30):
        choose([insert, insert, run, run, revert, *([update, update, delete] if key else [])])()
    orders.run(is_reconciliation=True, allows_empty=True)

    assert orders.records == sorted(orders.sql("SELECT id, sku, qty FROM orders"))
    assert orders.run(is_reconciliation=True).batches == []
