"""A calculated value, and how it becomes the type that a function or operator wants."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from forebay.engine.convert import convert
from forebay.engine.convert.dates import INSTANT, from_epoch, from_temporal, is_wall
from forebay.engine.convert.scalars import to_boolean, to_text
from forebay.engine.convert.zones import SECOND
from forebay.engine.dynamic import DYNAMIC, TAG, TEXT, Tag
from forebay.engine.formats.base import Format
from forebay.engine.nesting import make_objects, without
from forebay.engine.schema.fields import Field, Kind

# Numeric text may be whole in one row and fractional in the next. `whole` is null in the second
# case, and keeps in the first the digits that a float would lose.
NUMBER = pl.Struct({"_fb_whole": pl.Int64, "_fb_real": pl.Float64})
# A date-time with a zone of its own: seconds east of UTC, and the zone's IANA name if it has one.
ZONED = pl.Struct({"_fb_instant": INSTANT, "_fb_offset": pl.Int64, "_fb_zone": pl.String})


@dataclass(frozen=True, eq=False)
class Value:
    """A column or a literal, so it is cheap to mention many times."""

    expr: pl.Expr
    dtype: pl.DataType
    failure: pl.Expr | None = None  # Why it could not be calculated; null where it could.
    literal: str | int | float | bool | None = None
    # What it was before it was converted for `==`, where text that is no number becomes null.
    original: "Value | None" = None
    zone: str = "UTC"  # In which it is read, if it is a time that names none.
    # A database's own spelling, which even a value with none of its type has.
    spelling: pl.Expr | None = None

    @property
    def was_null(self) -> pl.Expr:
        return (self.original or self).expr.is_null()

    @property
    def is_number(self) -> bool:
        return self.dtype.is_numeric() or self.dtype == NUMBER

    @property
    def is_nested(self) -> bool:
        return self.dtype.is_nested() and self.dtype not in (NUMBER, ZONED, DYNAMIC)

    @property
    def is_date_time(self) -> bool:
        return self.dtype in (pl.Date, pl.Datetime, ZONED)

    @property
    def whole(self) -> pl.Expr:
        return self.expr.struct.field("_fb_whole")

    @property
    def real(self) -> pl.Expr:
        return self.expr.struct.field("_fb_real")

    @property
    def tag(self) -> pl.Expr:
        return self.expr.struct.field(TAG)

    @property
    def text(self) -> pl.Expr:
        return self.expr.struct.field(TEXT)

    @property
    def size(self) -> pl.Expr:
        return self.expr.str.len_bytes().cast(pl.Float64).fill_null(0)


@dataclass(frozen=True, eq=False)
class Result:
    """What a function gives, when a bare expression does not say it all."""

    expr: pl.Expr
    # A reason, which holds no value of the row, and the rows that fail for it.
    fails: dict[str, pl.Expr] = field(default_factory=dict)
    # Bytes per row, for a result that can be much larger than its arguments. It is checked first.
    size: pl.Expr | None = None
    # For a lazy function: per argument, the rows in which it is looked at.
    uses: Sequence[pl.Expr] | None = None
    # A reason, and the rows that fail for it if the result is null. It is calculated only once.
    needed: dict[str, pl.Expr] = field(default_factory=dict)


def number(whole: pl.Expr, real: pl.Expr) -> pl.Expr:
    return pl.when(real.is_not_null()).then(pl.struct(_fb_whole=whole, _fb_real=real))


def zoned(instant: pl.Expr, offset: pl.Expr | None = None, zone: pl.Expr | None = None) -> pl.Expr:
    parts = pl.struct(
        _fb_instant=instant,
        _fb_offset=pl.lit(0, pl.Int64) if offset is None else offset.cast(pl.Int64),
        _fb_zone=pl.lit(None, pl.String) if zone is None else zone,
    )
    return pl.when(instant.is_not_null()).then(parts)


def as_text(value: Value) -> Value | Result:
    if value.spelling is not None:
        return Value(value.spelling, pl.String(), zone=value.zone)
    if value.dtype == ZONED:
        return Result(to_text(as_instant(value).expr, INSTANT))
    if value.dtype == pl.String:
        return value
    if value.dtype == DYNAMIC:
        single = value.tag < Tag.ARRAY
        return Result(pl.when(single).then(value.text), {"a value is an array or object": ~single})
    if value.dtype == NUMBER:
        real = pl.when(value.whole.is_null()).then(value.real)
        return Result(pl.coalesce(value.whole.cast(pl.String), to_text(real, pl.Float64())))
    return or_fail(value, to_text(value.expr, value.dtype, value.zone), "text")


def as_number(value: Value) -> Value | Result:
    if value.dtype == NUMBER:
        return value
    if value.dtype.is_float():
        return Result(number(pl.lit(None, pl.Int64), value.expr.cast(pl.Float64)))
    if value.dtype.is_signed_integer():
        return Result(number(value.expr.cast(pl.Int64), value.expr.cast(pl.Float64)))
    read = as_text(value).expr.map_batches(_read_numbers, NUMBER, is_elementwise=True)
    return or_fail(value, read, "a number")


def _read_numbers(texts: pl.Series) -> pl.Series:
    whole = texts.cast(pl.Int64, strict=False)
    real = whole.cast(pl.Float64)
    if whole.null_count() > texts.null_count():
        texts, real = read_reals(texts)
        whole = texts.cast(pl.Int64, strict=False)
        if (real.abs() >= 2.0**63).any():
            real = without(real, whole.is_null() & texts.str.contains("^[+-]?[0-9]+$"))
    return make_objects({"_fb_whole": whole, "_fb_real": real}, real.is_not_null())


def read_reals(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The texts, trimmed if any needs it, and the finite number that each spells."""
    real = texts.cast(pl.Float64, strict=False)
    if real.null_count() > texts.null_count():
        texts = texts.str.strip_chars()
        real = texts.cast(pl.Float64, strict=False)
    return texts, without(real, ~real.is_finite())


def as_integer(value: Value) -> Value | Result:
    if value.dtype == pl.Int64:
        return value
    if value.dtype == NUMBER:
        exact = (value.real == value.real.floor()) & (value.real.abs() <= 2**53)
        whole = pl.coalesce(value.whole, pl.when(exact).then(value.real).cast(pl.Int64))
        return or_fail(value, whole, "a whole number")
    return _as_kind(value, Kind.LONG, "a whole number")


def as_instant(value: Value) -> Value | Result:
    if value.dtype == ZONED:
        return Result(value.expr.struct.field("_fb_instant"))
    if value.dtype == DYNAMIC:
        number = Value(pl.when(value.tag == Tag.NUMBER).then(value.text), pl.String())
        text = Value(
            pl.when(value.tag != Tag.NUMBER).then(value.text), pl.String(), zone=value.zone
        )
        instant = pl.coalesce(from_epoch(as_integer(number).expr), as_instant(text).expr)
        return or_fail(value, instant, "a date-time")
    if value.dtype == NUMBER:
        return or_fail(value, from_epoch(as_integer(value).expr), "a date-time")
    return _as_kind(value, Kind.DATETIME, "a date-time")


def as_zoned(value: Value) -> Value | Result:
    if value.dtype == ZONED:
        return value
    instant = as_instant(value).expr
    if value.zone == "UTC" or not is_wall(value.dtype):
        return or_fail(value, zoned(instant), "a date-time")
    ahead = from_temporal(value.expr, value.dtype).to_physical() - instant.to_physical()
    return or_fail(value, zoned(instant, ahead // SECOND, pl.lit(value.zone)), "a date-time")


def as_boolean(value: Value) -> Value | Result:
    if value.dtype == pl.Boolean:
        return value
    text = as_text(value).expr.str.strip_chars()
    return or_fail(value, to_boolean(text), "true or false")


def as_plain(value: Value) -> Value | Result:
    """In a type that exists outside an expression."""
    if value.dtype == ZONED:
        return as_instant(value)
    return as_text(value) if value.dtype in (NUMBER, DYNAMIC) else value


def _as_kind(value: Value, kind: Kind, noun: str) -> Result:
    given = Value(value.text, pl.String()) if value.dtype == DYNAMIC else value
    converted = convert(given.expr, given.dtype, Field("", kind), Format(time_zone=value.zone))
    return or_fail(value, converted.value, noun)


def or_fail(value: Value, result: pl.Expr, noun: str) -> Result:
    return Result(result, needed={f"a value is not {noun}": value.expr.is_not_null()})
