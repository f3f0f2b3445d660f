"""The first rows of an input, as they were written."""

import math
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice
from typing import Any

import polars as pl

from forebay.engine.convert.sql import spelled, typed
from forebay.engine.errors import Code
from forebay.engine.formats.base import POSITION, Format, Input, Unreadable
from forebay.engine.formats.columns import usable_name
from forebay.engine.formats.delimited import delimited_columns
from forebay.engine.formats.excel import excel_columns
from forebay.engine.formats.json_split import split_json
from forebay.engine.formats.json_values import BadRecord, parse_record
from forebay.engine.formats.parquet import parquet_schema
from forebay.engine.formats.reader import read_pieces
from forebay.engine.formats.tables import table_columns
from forebay.engine.formats.text import HEAD
from forebay.engine.formats.workbook import Workbook
from forebay.engine.sql_text import label_of, unlabelled
from forebay.engine.sql_types import SqlKind

Row = dict[str, Any]


@dataclass(frozen=True)
class Preview:
    columns: list[str]
    rows: list[Row]
    unreadable: list[Unreadable]


def sheet_names(input: Input) -> list[str]:
    """A workbook's sheets, in their order."""
    return Workbook(input).sheets


def source_columns(input: Input, format: Format) -> list[str] | None:
    """None for JSON, whose keys only the whole input can tell."""
    return None if format.kind == "json" else list(source_shapes(input, format))


def source_shapes(input: Input, format: Format) -> dict[str, pl.DataType]:
    """What to ask for to read all of an input that is not JSON."""
    if format.kind == "table":
        return dict.fromkeys(table_columns(input), pl.String())
    if format.kind == "parquet":
        types = parquet_schema(input)
        return {name: _with_leaves(types[name], lambda _: pl.String()) for name in types}
    columns = excel_columns if format.kind == "excel" else delimited_columns
    return dict.fromkeys(columns(input, format), pl.String())


def _with_leaves(dtype: Any, change: Callable[[pl.DataType], pl.DataType]) -> pl.DataType:
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _with_leaves(field.dtype, change) for field in dtype.fields})
    if isinstance(dtype, pl.Map):
        return pl.Map(pl.String, _with_leaves(dtype.value, change))
    if isinstance(dtype, pl.List):
        return pl.List(_with_leaves(dtype.inner, change))
    return change(dtype)


def preview(input: Input, format: Format, limit: int = 100) -> Preview:
    """The first `limit` records, readable or not."""
    if format.kind == "json":
        columns, records = [], _json_records(input, format)
    else:
        shapes = source_shapes(input, format)
        columns, records = list(shapes), _table_records(input, format, shapes, limit)
    with closing(records):
        first = list(islice(records, limit))
    rows = [_json_safe(record) for record in first if isinstance(record, dict)]
    columns = columns or list(dict.fromkeys(key for row in rows for key in row))
    return Preview(columns, rows, [record for record in first if isinstance(record, Unreadable)])


def _json_records(input: Input, format: Format) -> Generator[Row | Unreadable, None, None]:
    for split in split_json(input, format, HEAD):
        for position, text in split().rows.iter_rows():
            try:
                yield {usable_name(key): value for key, value in parse_record(text).items()}
            except BadRecord as error:
                yield Unreadable(position, Code.UNPARSABLE, str(error), text)


def _table_records(
    input: Input, format: Format, shapes: dict[str, pl.DataType], limit: int
) -> Generator[Row | Unreadable, None, None]:
    for piece in read_pieces(input, format, shapes, size=HEAD):
        block = piece()
        rows = pl.DataFrame([_shown(each).alias(each.name) for each in block.rows.head(limit)])
        # Python's own dates and times hold fewer years and digits than Parquet's.
        rows = pl.DataFrame([each.cast(_with_leaves(each.dtype, _printable)) for each in rows])
        records: dict[int, Row | Unreadable] = {row.pop(POSITION): row for row in rows.to_dicts()}
        records |= {row.position: row for row in block.unreadable}
        yield from (records[position] for position in sorted(records))


def _shown(values: pl.Series) -> pl.Series:
    """A database's value: as a number or a boolean if it is one, or else as it is spelled."""
    column, texts = label_of(values.dtype), unlabelled(values)
    if not column:
        return values
    plain = column.kind in (SqlKind.INTEGER, SqlKind.BOOLEAN)
    if column.is_array or plain:
        shown = typed(texts, column if plain else replace(column, kind=SqlKind.TEXT))
        if shown.null_count() == texts.null_count():
            return shown
    return spelled(texts, column)


def _printable(leaf: pl.DataType) -> pl.DataType:
    return pl.String() if isinstance(leaf, pl.Date | pl.Datetime) else leaf


def _json_safe(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _json_safe(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_json_safe(member) for member in value]
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Decimal):
        return f"{value:f}"
    # A browser would round a larger integer.
    is_exact = isinstance(value, int) and abs(value) <= 2**53
    if value is None or is_exact or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)
