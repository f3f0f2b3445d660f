"""Converts values to a field's type. A value either keeps its meaning or fails."""

from dataclasses import dataclass

import polars as pl

from forebay.engine.convert.columns import convert_columns
from forebay.engine.formats.base import Format
from forebay.engine.nesting import dtype_of
from forebay.engine.schema.fields import Field, Kind


@dataclass(frozen=True)
class Converted:
    value: pl.Expr  # Null where the source is null, is a null word, or does not convert.
    failed: pl.Expr  # Never null.


def convert(value: pl.Expr, source: pl.DataType, field: Field, format: Format) -> Converted:
    """`convert_columns` as expressions.

    Success does not show what a text is: a date-time converts to a date (its UTC day), `007` to
    an integer, and 11 to 15 digits to a date-time (epoch milliseconds).
    """
    if source == pl.String and field.kind is Kind.STRING:
        return Converted(value, value.is_null() & value.is_not_null())

    def values(column: pl.Series) -> pl.Series:
        return convert_columns([column], [field], format)[0].values

    def failures(column: pl.Series) -> pl.Series:
        failed = pl.repeat(False, len(column), eager=True)
        for miss in convert_columns([column], [field], format)[0].misses:
            failed = failed.scatter(miss.rows, True)
        return failed

    return Converted(
        value.map_batches(values, dtype_of(field), is_elementwise=True),
        value.map_batches(failures, pl.Boolean, is_elementwise=True),
    )
