"""Reads inputs that are held in memory."""

import io
from dataclasses import dataclass

import polars as pl
import pyarrow.parquet as pq
import pytest

from forebay.engine.errors import LoadError
from forebay.engine.formats.base import POSITION, Format, Input
from forebay.engine.formats.reader import PIECE_SIZE, read_pieces

JSON = Format(kind="json")
PARQUET = Format(kind="parquet")
CSV = Format()


def in_memory(content, path="in/orders"):
    data = content.encode() if isinstance(content, str) else content
    return Input(path, len(data), lambda: io.BytesIO(data))


def parquet_bytes(table, **options):
    out = io.BytesIO()
    pq.write_table(table, out, **options)
    return out.getvalue()


@dataclass
class Read:
    rows: list
    positions: list
    unreadable: list
    unread: set
    size: int

    @property
    def failed(self):
        return [(row.position, row.raw) for row in self.unreadable]


def read(content, wanted, format=CSV, size=PIECE_SIZE):
    """`wanted` may be just names, separated by spaces."""
    if isinstance(wanted, str):
        wanted = dict.fromkeys(wanted.split(), pl.String())
    input = content if isinstance(content, Input) else in_memory(content)
    pieces = list(read_pieces(input, format, wanted, size=size))
    blocks = [piece() for piece in reversed(pieces)][::-1]
    for block in blocks:
        assert block.rows.columns == [POSITION, *wanted]
        assert block.rows[POSITION].dtype == pl.Int64
        if format.kind != "parquet":
            assert block.rows.dtypes[1:] == list(wanted.values())
    rows = [row for block in blocks for row in block.rows.rows()]
    return Read(
        [row[1:] for row in rows],
        [row[0] for row in rows],
        [row for block in blocks for row in block.unreadable],
        {path for block in blocks for path in block.unread},
        sum(block.size for block in blocks),
    )


def refusal(content, wanted="a", format=CSV, **options):
    with pytest.raises(LoadError) as caught:
        read(content, wanted, format, **options)
    assert caught.value.path == "in/orders"
    assert caught.value.message.startswith("in/orders ")
    return caught.value
