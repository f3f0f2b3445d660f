"""Tells a data steward why a value did not convert, without quoting it."""

from collections.abc import Iterator

import polars as pl

from forebay.engine.convert.columns import Miss
from forebay.engine.formats.base import Format
from forebay.engine.nesting import dtype_of
from forebay.engine.schema.fields import INTEGER_BITS, Field, Kind
from forebay.engine.sql_text import label_of

_ORDERS = {
    "": "To read a spelling like 31/01/2024, set the date order.",
    "dmy": "The date order is set to day first.",
    "mdy": "The date order is set to month first.",
}
_MARKS = {
    "": "To read a spelling like 1,234.5 or 1.234,5, set the decimal mark.",
    ".": "The decimal mark is set to a point.",
    ",": "The decimal mark is set to a comma.",
}


def explain(miss: Miss, source: pl.Series, format: Format) -> Iterator[tuple[str, pl.Series]]:
    """Each reason with its rows. Advice on spelling is only for values that hold a digit."""
    cause, rows = why_not(miss.field), miss.rows
    column = label_of(source.dtype)
    if column and column.is_array and miss.field.kind is Kind.ARRAY and not miss.path:
        cause = "The array has several dimensions. Map it to a string field to keep it whole."
    if miss.field.kind is Kind.DATETIME and format.time_zone != "UTC":
        cause += f" A time that the clocks skip in {format.time_zone} is not real."
    if not column and (advice := _advice(miss.field, format)):
        advised = rows
        if source.dtype == pl.String:
            advised = rows.filter(source.gather(rows).str.contains("[0-9]"))
        rows = rows.filter(~rows.is_in(advised.implode()))
        if len(advised):
            yield f"{cause} {advice}", advised
    if len(rows):
        yield cause, rows


def why_not(field: Field) -> str:
    match field.kind:
        case Kind.STRING:
            return "The value cannot be written as text."
        case Kind.DOUBLE:
            return "The value is not a number, or has more digits than a double keeps."
        case Kind.DECIMAL:
            return (
                f"The value is not a number with at most {field.precision - field.scale} digits"
                f" before the point and {field.scale} after it."
            )
        case Kind.BOOLEAN:
            return "The value is not true or false (or yes/no, y/n, t/f, on/off, 1/0)."
        case Kind.DATE:
            return "The value is not a real date, such as 2024-01-31."
        case Kind.DATETIME:
            return (
                "The value is not a real date and time, such as 2024-01-31T09:30:00Z, or is finer"
                " than a microsecond."
            )
        case Kind.ARRAY:
            return "The value is not an array."
        case Kind.OBJECT | Kind.MAP:
            return "The value is not an object."
    limit = 2 ** (INTEGER_BITS[field.kind] - 1)
    if field.kind is Kind.LONG:
        return "The value is not a whole number, or does not fit in 64 bits."
    return f"The value is not a whole number from {-limit:,} to {limit - 1:,}."


def _advice(field: Field, format: Format) -> str:
    if dtype_of(field).is_numeric():
        return f"{_MARKS[format.decimal_mark]} Convert $5, 5% or (5) in the mapping."
    if dtype_of(field).is_temporal():
        short = 'A year needs four digits; for two, map with a pattern such as date(x, "M/d/yy").'
        return f"{short} {_ORDERS[format.date_order]}"
    return ""
