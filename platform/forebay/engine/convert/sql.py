"""Reads a database's text. Its spelling is known, so one cast will do."""

import polars as pl
import pyarrow as pa

from forebay.engine.convert import dates, numbers
from forebay.engine.convert.scalars import to_text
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
            dtype = decimal_type(column)
            return numbers.read_plain_decimals(text, dtype) if dtype else text
        case SqlKind.FLOAT:
            return text.cast(pl.Float64, strict=False)
        case SqlKind.BOOLEAN:
            true = text == "t"
            return without(true, ~true & (text != "f"))
        case SqlKind.DATE:
            return _in_range(text.str.to_date("%Y-%m-%d", strict=False, cache=False))
        case SqlKind.LOCAL_TIME:
            return _times(text)
        case SqlKind.INSTANT:
            return _times(text.str.strip_suffix("+00")).to_physical().cast(dates.INSTANT)
    return text


def spelled(text: pl.Series, column: SqlColumn) -> pl.Series:
    """For a string field: as the database spells it, but with true, false and an instant's Z."""
    if column.is_array or column.kind not in (SqlKind.BOOLEAN, SqlKind.INSTANT):
        return text
    values = typed(text, column).to_frame("value")
    own = values.select(to_text(pl.col("value"), values.dtypes[0])).to_series()
    return own.fill_null(text)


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
    counts = moments.to_physical()
    return without(moments, (counts < first) | (counts > last))
