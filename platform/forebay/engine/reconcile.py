"""Compares the rows that a table has with those that were taken from it, by their hashes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import polars as pl

from forebay.engine.formats.base import POSITION
from forebay.engine.plan import BATCH
from forebay.engine.row_hashes import IS_REMOVAL, KEY, VERSION, Frames, Tally

IS_WANTED = "is_wanted"  # False for a row that only shows that its key is still there.
WAS_REMOVED = "was_removed"
_ROWS_AT_ONCE = 1_500_000
_ROW = [KEY, VERSION]
_PRESENT = pl.Schema({KEY: pl.UInt64(), VERSION: pl.UInt32(), IS_WANTED: pl.Boolean()})
_TAKEN = pl.Schema(
    {KEY: pl.UInt64(), VERSION: pl.UInt32(), BATCH: pl.Int64(), POSITION: pl.Int64()}
    | {IS_REMOVAL: pl.Boolean()}
)


@dataclass(frozen=True)
class History:
    """Every row that a dataflow has taken, failed and filtered ones included."""

    entries: Frames
    rows: int
    is_unique: bool
    is_ordered: bool
    reverted: Collection[int]
    # Those of the reverted batches whose rows are to be loaded again.
    forgotten: Collection[int]


class Differences:
    def __init__(self, missed: pl.DataFrame, copies: pl.DataFrame, gone: pl.DataFrame) -> None:
        self.has_missed = not missed.is_empty()
        # Entries whose key the table no longer has, and whether an earlier run removed them.
        self.gone = gone
        self._missed = Tally(missed, VERSION)
        self._copies = Tally(copies, VERSION)

    def is_missed(self, hashes: pl.DataFrame, *, overwrites: bool) -> pl.Series:
        """Of rows that look alike, as many as are missing, or all if they share one record."""
        missed = self._missed.has(hashes)
        return missed if overwrites else missed & self._copies.count_off(hashes)


def compare(present: Frames, rows: int, history: History, touch: Callable[[], None]) -> Differences:
    parts = max(rows, history.rows) // _ROWS_AT_ONCE + 1

    def share(frames: Frames, schema: pl.Schema, part: int) -> pl.DataFrame:
        found = [schema.to_frame()]
        for frame in frames():
            touch()
            found.append(frame.select(schema.names()).filter(pl.col(KEY) % parts == part))
        return pl.concat(found)

    found = [
        _compare(share(present, _PRESENT, part), share(history.entries, _TAKEN, part), history)
        for part in range(parts)
    ]
    return Differences(*(pl.concat(each) for each in zip(*found, strict=True)))


def _compare(
    present: pl.DataFrame, taken: pl.DataFrame, history: History
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    batch = pl.col(BATCH)
    taken = taken.filter(~(pl.col(IS_REMOVAL) & batch.is_in(list(history.reverted))))
    # A removal cancels what came before it.
    removals = taken.filter(IS_REMOVAL).group_by(KEY).agg(removed_by=batch.max())
    is_removed = (batch < pl.col("removed_by")).fill_null(False)
    taken = taken.filter(~pl.col(IS_REMOVAL)).join(removals, KEY, "left")
    taken = taken.select(*_ROW, BATCH, POSITION, is_removed.alias(WAS_REMOVED))
    gone = taken.join(present.select(KEY), KEY, "anti")
    taken = taken.filter(~pl.col(WAS_REMOVED))
    if history.is_unique:
        taken = taken.sort(BATCH).unique(KEY, keep="last")
    elif history.is_ordered:
        # A key's only row may have gone back to a delta that it had before, as after a restore.
        is_alone = pl.col(KEY).is_in(present[KEY].filter(present[KEY].is_unique()).implode())
        taken = taken.filter(~(is_alone & (batch < batch.max().over(KEY))))
    known = taken.filter(~batch.is_in(list(history.forgotten))).select(_ROW)
    wanted = present.filter(IS_WANTED).select(_ROW)
    if history.is_unique:
        return wanted.join(known, _ROW, "anti"), known.clear(), gone
    counts = wanted.group_by(_ROW).len().join(known.group_by(_ROW).len("known"), _ROW, "left")
    missed = counts.filter(pl.col("len") > pl.col("known").fill_null(0)).select(_ROW)
    return missed, known.join(missed, _ROW, "semi"), gone
