"""Finds the rows, new or stored, that lose their key to another, reading as little as it can."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress

import polars as pl

from forebay.engine import upsert
from forebay.engine.key_ranges import may_hold
from forebay.engine.keys import Key
from forebay.engine.lake import Lake
from forebay.engine.table import read_keys
from forebay.engine.threads import THREADS, ahead
from forebay.engine.upsert import FILE, ROW, Losses, Order, find_losses, hash_keys


@dataclass(frozen=True)
class Holder:
    file: str
    rows: int
    key_range: str
    # True for the rows that are leaving anyway, and so take no part.
    leaving: pl.Series | None = None


def contest(
    lake: Lake,
    key: Key,
    files: Sequence[Holder],
    new: int,
    may_repeat: bool,
    order: Order | None,
    touch: Callable[[], None],
) -> Losses:
    """The first `new` files are arriving. Among the others, no key is there twice."""

    def read(number: int, among: pl.Series | None) -> pl.DataFrame:
        file = files[number]
        rows = read_keys(lake, file.file, key).with_row_index(ROW)
        if file.leaving is not None:
            rows = rows.filter(~file.leaving)
        if among is not None:
            rows = rows.filter(hash_keys(rows.select(key.columns)).is_in(among))
            # A copy, or a few keys would keep the text of their whole file alive.
            rows = pl.DataFrame(rows.to_arrow(compat_level=pl.CompatLevel.oldest()))
        return rows.with_columns(pl.lit(number, pl.Int32).alias(FILE))

    with ThreadPoolExecutor(THREADS) as pool:

        def rows_of(
            numbers: Sequence[int], among: pl.Series | None = None
        ) -> Iterator[pl.DataFrame]:
            for rows in ahead(pool, lambda number: read(number, among), numbers):
                touch()
                yield rows

        def new_keys() -> Iterator[pl.DataFrame]:
            return (rows.select(key.columns) for rows in rows_of(range(new)))

        rivals = list(range(new, len(files)))
        if rivals:
            ranges = [files[number].key_range for number in rivals]
            rivals = list(compress(rivals, may_hold(ranges, new_keys())))
        if not rivals and not may_repeat:
            return Losses()
        heights = [file.rows for file in files]
        arriving, met, among = sum(heights[:new]), sum(heights[n] for n in rivals), None
        if rivals and arriving <= upsert.ROWS_IN_MEMORY:
            among = pl.concat(map(hash_keys, new_keys())).implode()
            met = min(met, arriving)

        def contenders() -> Iterator[pl.DataFrame]:
            yield from rows_of(range(new))
            yield from rows_of(rivals, among)

        return find_losses(contenders(), key.columns, heights, arriving + met, order, touch)
