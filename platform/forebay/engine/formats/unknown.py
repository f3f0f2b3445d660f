"""Reads a table of a format that rejects each row with a value in a field that nothing wants."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from forebay.engine.dynamic import DYNAMIC
from forebay.engine.formats.base import POSITION, Block, Format, Input, Piece, Wanted
from forebay.engine.formats.columns import match_names
from forebay.engine.formats.delimited import delimited_columns
from forebay.engine.formats.json_rows import parse_records
from forebay.engine.formats.json_split import Records
from forebay.engine.formats.parquet import parquet_schema
from forebay.engine.json_text import json_text
from forebay.engine.shapes import beyond


def checked_pieces(
    input: Input, format: Format, wanted: Wanted, read: Callable[[Wanted], Iterator[Piece]]
) -> Iterator[Piece]:
    """A file that has such fields is read whole, and its rows are judged as JSON records."""
    if format.kind == "parquet":
        shapes = parquet_schema(input)
        whole: Wanted = dict.fromkeys(shapes, DYNAMIC)
    else:
        whole = shapes = dict.fromkeys(delimited_columns(input, format), pl.String())
    known = set(match_names(wanted, shapes).values())
    if not any(beyond(shapes, wanted)) and len(known) == len(shapes):
        return read(wanted)
    return (partial(_as_records, piece, known, wanted, format) for piece in read(whole))


def _as_records(piece: Piece, known: set[str], wanted: Wanted, format: Format) -> Block:
    block = piece()
    columns = [
        each.replace("", None) if each.dtype == pl.String and each.name not in known else each
        for each in block.rows.drop(POSITION)
    ]
    texts = json_text(pl.DataFrame(columns).to_struct()).alias("text")
    records = Records(pl.DataFrame([block.rows[POSITION], texts]), block.size)
    parsed = parse_records(lambda: records, wanted, format)
    unreadable = sorted(block.unreadable + parsed.unreadable, key=lambda row: row.position)
    # Its other rows are kept as columns, like those of the files beside it.
    return replace(parsed, unreadable=unreadable, original=None)
