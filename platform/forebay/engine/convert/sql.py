"""Reads a database's text. Its spelling is known, so one cast will do."""

import polars as pl
import pyarrow as pa

from forebay.engine.convert import dates
from forebay.engine.nesting import Elements, without
from forebay.engine.sql_text import element_of, elements
from forebay.engine.sql_types import SqlColumn, SqlKind

MAX_DIGITS = 38
_LONG_DIGITS = 19


def decimal_type(column: SqlColumn) -> pl.Decimal | None:
    """One that holds every number of the column, if there is one."""
    if column.precision is None or column.scale is None:
        return None
    # PostgreSQL allows a scale below zero, or above the precision.
    scale = max(column.scale, 0)
    precision = max(column.precision - column.scale, 0) + scale
    return pl.Decimal(precision, scale) if precision <= MAX_DIGITS else None


def fits_long(column: SqlColumn) -> bool:
    return (column.precision or 0) <= _LONG_DIGITS


def typed(text: pl.Series, column: SqlColumn) -> pl.Series:
    """In the column's own type, and null for what is none, such as a zero date.

    A local time has no zone. JSON, binary and a decimal of unknown size stay text.
    """
    if column.is_array:
        items = Elements.of(elements(text))
        return items.nest(typed(items.values, element_of(column)))
    match column.kind:
        case SqlKind.INTEGER:
            return text.cast(pl.Int64 if fits_long(column) else pl.Int128, strict=False)
        case SqlKind.DECIMAL:
            return text.cast(decimal_type(column) or pl.String, strict=False)
        case SqlKind.FLOAT:
            return text.cast(pl.Float64, strict=False)
        case SqlKind.BOOLEAN:
            return text == "t"
        case SqlKind.DATE:
            return _in_range(text.str.to_date("%Y-%m-%d", strict=False, cache=False))
        case SqlKind.LOCAL_TIME:
            return _times(text)
        case SqlKind.INSTANT:
            return _times(text.str.strip_suffix("+00")).to_physical().cast(dates.INSTANT)
    return text


def _times(text: pl.Series) -> pl.Series:
    try:
        # Several times as fast as polars where there are fractions, but it takes all or none.
        times = pl.Series(text.name, text.to_arrow().cast(pa.timestamp("us")))
    except pa.ArrowInvalid:
        times = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    return _in_range(times)


def _in_range(moments: pl.Series) -> pl.Series:
    """MySQL has a year 0, and PostgreSQL years past 9999."""
    first, last = dates.DAYS if moments.dtype == pl.Date else dates.MICROSECONDS
    numbers = moments.to_physical()
    return without(moments, (numbers < first) | (numbers > last))
