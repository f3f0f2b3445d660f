"""Joins files of rejected rows."""

from collections.abc import Sequence
from contextlib import closing

import polars as pl

from forebay.engine.lake import Lake
from forebay.engine.plan import StoredFile
from forebay.engine.quarantine import quarantine_writer, read_rejected

_ROWS_AT_ONCE = 20_000


def merge_rejected(lake: Lake, files: Sequence[str], key: bytes, stem: str) -> list[StoredFile]:
    """The files may differ in which columns they have, but not in their types."""
    columns: dict[str, pl.DataType] = {}
    for file in files:
        with closing(read_rejected(lake, file, key, 1)) as first:
            columns |= next(first).schema
    none = pl.DataFrame(schema=columns)
    with quarantine_writer(lake, stem, key) as writer:
        for file in files:
            for rows in read_rejected(lake, file, key, _ROWS_AT_ONCE):
                writer.write(pl.concat([none, rows], how="diagonal").to_arrow())
    return writer.files
