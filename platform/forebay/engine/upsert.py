"""Decides which row of each key stays, in memory that does not grow with the rows."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import polars as pl

from forebay.engine.formats.base import POSITION
from forebay.engine.lake import storage_errors
from forebay.engine.plan import BATCH, INPUT

# Takes the BATCH, INPUT and POSITION of rows, and gives each one's cursor as Int64, or null.
Order = Callable[[pl.DataFrame], pl.Series]

# Beside its key and place, a contender has the number of its file, and its index in that file.
FILE = "file"
ROW = "row"
PLACE = [BATCH, INPUT, POSITION]
ROWS_IN_MEMORY = 500_000
_COMMON = 100


@dataclass
class Losses:
    # By file: true for each row that lost.
    rows: dict[int, pl.Series] = field(default_factory=dict)
    # How many lost, by their own file and input, and by the file and batch of the winner.
    counts: Counter[tuple[int, int, int, int]] = field(default_factory=Counter)


def find_losses(
    contenders: Iterable[pl.DataFrame],
    key: list[str],
    heights: Sequence[int],
    most: int,
    order: Order | None,
    touch: Callable[[], None],
) -> Losses:
    """`heights` has the rows in each file, and `most` is at least the number of contenders."""
    losses = Losses()

    def note(lost: pl.DataFrame) -> None:
        touch()
        for (file,), own in lost.select(FILE, ROW).partition_by(FILE, as_dict=True).items():
            if file not in losses.rows:
                losses.rows[file] = pl.repeat(False, heights[file], eager=True)
            losses.rows[file].scatter(own[ROW].sort(), True)
        counted = lost.group_by(FILE, INPUT, "to_file", "to_batch").len()
        losses.counts.update({row[:4]: row[4] for row in counted.iter_rows()})

    def thin(rows: pl.DataFrame) -> pl.DataFrame:
        """Decides early among the rows of a very common key, which would swell its partition."""
        hashes = hash_keys(rows.select(key)).to_frame("hash")
        common = hashes.select(pl.len().over("hash") > _COMMON).to_series()
        if not common.any():
            return rows
        ranked, cursor = _ranked(rows.filter(common), key, order), pl.col("cursor")
        # The best with a cursor and the last with none. Either may yet win.
        ranked = ranked.with_columns(stays=pl.struct(*key, cursor.is_null()).is_last_distinct())
        note(ranked.filter(~pl.col("stays")))
        return pl.concat([rows.filter(~common), ranked.filter("stays").select(rows.columns)])

    for rows in partitions(contenders, key, most, thin):
        # Equal hashes only narrow the search. The values decide.
        rivals = rows.filter(hash_keys(rows.select(key)).is_duplicated())
        note(_ranked(rivals, key, order).filter(~pl.col("wins")))
    return losses


def _ranked(rows: pl.DataFrame, key: list[str], order: Order | None) -> pl.DataFrame:
    """Worst first, with each row's cursor, whether it wins, and the winner's file and batch.

    The last of the leaders wins. They are the rows with the highest cursor, and those with none.
    """
    if order and rows.height:
        rows, cursor = rows.with_columns(cursor=order(rows.select(PLACE))), pl.col("cursor")
        rows = rows.with_columns(leads=cursor.is_null() | (cursor == cursor.max().over(key)))
    else:
        rows = rows.with_columns(cursor=pl.lit(None, pl.Int64), leads=True)
    rows = rows.sort("leads", *PLACE).with_row_index("rank")
    winners = rows.select(pl.col("rank").max().over(key)).to_series()
    return rows.with_columns(
        wins=rows["rank"] == winners, to_file=rows[FILE][winners], to_batch=rows[BATCH][winners]
    )


def hash_keys(keys: pl.DataFrame, seed: int = 0) -> pl.Series:
    return keys.to_series().hash(seed) if keys.width == 1 else keys.hash_rows(seed)


def partitions(
    frames: Iterable[pl.DataFrame],
    key: list[str],
    most: int | None,
    thin: Callable[[pl.DataFrame], pl.DataFrame],
) -> Iterator[pl.DataFrame]:
    """The same rows, with all those of one key in one frame. `most` is how many to expect.

    Rows that do not fit in memory go through `thin`, which may drop some, and wait on disk.
    """
    count = 256 if most is None else -(-most // ROWS_IN_MEMORY)
    # Where each partition's pieces are in the spill, which has no name and so outlives nothing.
    pieces: dict[int, list[tuple[int, int]]] = defaultdict(list)
    waiting: list[pl.DataFrame] = []
    with ExitStack() as stack, storage_errors():
        spill = None

        def put_aside() -> None:
            assert spill
            rows = thin(pl.concat(waiting))
            waiting.clear()
            rows = rows.with_columns(part=hash_keys(rows.select(key), seed=1) % count)
            for (part,), own in rows.partition_by("part", as_dict=True, include_key=False).items():
                # The old layout copies text, rather than bring along the buffers that it views.
                data = own.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()
                pieces[part].append((spill.tell(), len(data)))
                spill.write(data)

        for frame in frames:
            waiting.append(frame)
            if count > 1 and sum(map(len, waiting)) > ROWS_IN_MEMORY:
                spill = spill or stack.enter_context(tempfile.TemporaryFile())
                put_aside()
        if not spill:
            yield from [pl.concat(waiting)] if waiting else []
            return
        if waiting:
            put_aside()
        for places in pieces.values():
            read = []
            for start, size in places:
                spill.seek(start)
                read.append(pl.read_ipc_stream(spill.read(size)))
            yield pl.concat(read)
