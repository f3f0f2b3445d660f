"""Cuts an input of any format into pieces that can be parsed side by side."""

from collections.abc import Iterator

from forebay.engine.formats.base import Format, Input, Piece, Wanted
from forebay.engine.formats.delimited import delimited_pieces
from forebay.engine.formats.excel import excel_pieces
from forebay.engine.formats.json_rows import json_pieces
from forebay.engine.formats.parquet import parquet_pieces
from forebay.engine.formats.tables import table_pieces

PIECE_SIZE = 8 * 2**20


def read_pieces(
    input: Input, format: Format, wanted: Wanted, *, size: int = PIECE_SIZE
) -> Iterator[Piece]:
    """Raises LoadError for a fault of the whole file, and so may a piece."""
    if format.kind == "table":
        return table_pieces(input, format, wanted)
    if format.kind == "parquet":
        return parquet_pieces(input, format, wanted, size)
    if format.kind == "json":
        return json_pieces(input, format, wanted, size)
    if format.kind == "excel":
        return excel_pieces(input, format, wanted, size)
    return delimited_pieces(input, format, wanted, size)
