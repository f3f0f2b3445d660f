"""Cuts an input of any format into pieces that can be parsed side by side."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from forebay.engine.formats.base import Format, Input, Piece, Wanted
from forebay.engine.formats.delimited import delimited_pieces
from forebay.engine.formats.excel import excel_pieces
from forebay.engine.formats.json_rows import json_pieces
from forebay.engine.formats.parquet import parquet_pieces
from forebay.engine.formats.tables import table_pieces
from forebay.engine.formats.unknown import checked_pieces

PIECE_SIZE = 8 * 2**20


def read_pieces(
    input: Input, format: Format, wanted: Wanted, *, size: int = PIECE_SIZE
) -> Iterator[Piece]:
    """Raises LoadError for a fault of the whole file, and so may a piece."""
    if format.rejects_unknown and format.kind in ("delimited", "parquet"):
        plain = partial(read_pieces, input, replace(format, rejects_unknown=False), size=size)
        return checked_pieces(input, format, wanted, plain)
    if format.kind == "table":
        return table_pieces(input, format, wanted)
    if format.kind == "parquet":
        return parquet_pieces(input, format, wanted, size)
    if format.kind == "json":
        return json_pieces(input, format, wanted, size)
    if format.kind == "excel":
        return excel_pieces(input, format, wanted, size)
    return delimited_pieces(input, format, wanted, size)
