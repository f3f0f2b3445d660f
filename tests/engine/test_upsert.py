import random
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

from forebay.engine import key_ranges, upsert
from forebay.engine.formats.base import POSITION
from forebay.engine.key_ranges import Range, Repeats, may_hold
from forebay.engine.plan import BATCH, INPUT
from forebay.engine.upsert import FILE, ROW, find_losses


def contenders(files):
    for number, keys in enumerate(files):
        places = {BATCH: number, INPUT: 0, POSITION: pl.int_range(pl.len()), FILE: number}
        yield keys.with_row_index(ROW).with_columns(**places)


def lost(files, order=None):
    heights = [keys.height for keys in files]
    losses = find_losses(
        contenders(files), files[0].columns, heights, sum(heights), order, lambda: None
    )
    found = {(file, row) for file, rows in losses.rows.items() for row in rows.arg_true()}
    assert sum(losses.counts.values()) == len(found)
    return found


@pytest.mark.parametrize(("in_memory", "common"), [(40, 100), (120, 1), (1000, 100)])
def test_last_wins_among_the_highest_cursor_and_those_with_none(monkeypatch, in_memory, common):
    monkeypatch.setattr(upsert, "_COMMON", common)
    monkeypatch.setattr(upsert, "ROWS_IN_MEMORY", in_memory)
    choose = random.Random(1).choice
    files = [[(choose("abcdefghij") * 20, choose(range(9))) for _ in range(50)] for _ in range(5)]
    rivals, cursors = {}, {}
    for file, keys in enumerate(files):
        for row, key in enumerate(keys):
            rivals.setdefault(key, []).append((file, row))
            cursors[file, row] = choose([None, 1, 1, 2, 2, 3, -3])

    def winner(places):
        highest = max((cursors[at] for at in places if cursors[at] is not None), default=None)
        return max(at for at in places if cursors[at] in (None, highest))

    def order(places):
        return pl.Series(
            [cursors[at] for at in places[BATCH, POSITION].iter_rows()], dtype=pl.Int64
        )

    frames = [pl.DataFrame(keys, ["key0", "key1"], orient="row") for keys in files]
    assert lost(frames, order) == set(cursors) - set(map(winner, rivals.values()))


@pytest.mark.parametrize(
    ("stored", "same"),
    [
        ([-(2**63), 2**63 - 1], 2**63 - 1),
        (["a" * 70, "é" * 70 + "x"], "é" * 70 + "x"),
        ([1.0, -0.0], 0.0),
        ([1.0, float("nan")], -float("nan")),
        ([False, True], True),
        ([Decimal("-1.5"), Decimal("9" * 30 + ".5")], Decimal("9" * 30 + ".5")),
        ([date(1, 1, 1), date(2020, 1, 1)], date(2020, 1, 1)),
        ([datetime(n, 1, 1, tzinfo=UTC) for n in (1, 2020)], datetime(2020, 1, 1, tzinfo=UTC)),
    ],
)
def test_every_type_of_key_compares_by_value(stored, same):
    both = pl.DataFrame({"key0": [*stored, same]})
    old, new, span, repeats = both.head(2), both.tail(1), Range(), Repeats()
    span.add(old)
    repeats.add(old)
    assert not repeats.are_possible()
    repeats.add(new)

    assert (may_hold([span.as_text()], [new]), repeats.are_possible()) == ([True], True)
    assert lost([old, new]) == {(0, 1)}


def test_range_rules_out_only_files_that_cannot_hold_a_key():
    spans = [Range() for _ in range(4)]
    for span, ends in zip(spans, ([1, 4], [6, 9], [10, 12], ["1", "2"]), strict=True):
        span.add(pl.DataFrame({"key0": ends}))
    keys = [pl.DataFrame({"key0": values}) for values in ([13, 5], [1])]

    found = may_hold([*(span.as_text() for span in spans), ""], keys)

    assert found == [True, False, False, True, True]


@pytest.mark.parametrize(("last", "possible"), [([4, 5], False), ([3, 4], True), ([0, 5], True)])
def test_long_load_is_read_back_unless_its_keys_rise(monkeypatch, last, possible):
    monkeypatch.setattr(key_ranges, "MAX_HASHES", 4)
    repeats = Repeats()

    for keys in ([1, 2, 3], last):
        repeats.add(pl.DataFrame({"key0": keys}))

    assert repeats.are_possible() is possible
