"""Reads a table from one sheet of a workbook. A row's position is its number in the sheet."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from forebay.engine.formats.base import POSITION, Block, Format, Input, Piece, Wanted
from forebay.engine.formats.columns import flat_columns, header_names, in_shapes
from forebay.engine.formats.header import SAMPLE_ROWS, Sample
from forebay.engine.formats.workbook import Workbook

_FIRST_ROWS = 10_000 + SAMPLE_ROWS


def excel_sample(input: Input, format: Format) -> Sample:
    return _sample(Workbook(input).cells(format, _FIRST_ROWS))


def excel_columns(input: Input, format: Format) -> list[str]:
    return list(_table(input, format, Workbook(input).cells(format))[1])


def excel_pieces(input: Input, format: Format, wanted: Wanted, size: int) -> Iterator[Piece]:
    cells = Workbook(input).cells(format)
    rows, places = _table(input, format, cells)
    found = flat_columns(input, format, wanted, places, lambda: _sample(cells))
    unread = frozenset((name,) for name in places.keys() - found.values())
    rows = in_shapes(rows, {name: places[found[name]] for name in found}, wanted)
    count = int(rows.estimated_size()) // size + 1
    length = len(rows) // count + 1
    for index in range(count):
        share = input.size * (index + 1) // count - input.size * index // count
        yield partial(Block, rows.slice(index * length, length), [], unread, share)


def _table(
    input: Input, format: Format, cells: pl.DataFrame
) -> tuple[pl.DataFrame, dict[str, int]]:
    """The rows below the header, and the place of each column that has a name or a value."""
    rows = cells.filter(pl.col(POSITION) > format.header_line)
    header = _sample(cells.filter(pl.col(POSITION) == format.header_line))
    headers = header.get(format.header_line, [""] * (cells.width - 1))
    return rows, {
        name: place
        for place, name in enumerate(header_names(input, format, headers))
        if headers[place].strip() or not format.header_line or rows[str(place)].count()
    }


def _sample(cells: pl.DataFrame) -> Sample:
    return {row[0]: [cell or "" for cell in row[1:]] for row in cells.head(SAMPLE_ROWS).rows()}
