"""Turns a calculated value into ordinary columns, in the shape that its destination has."""

from typing import Any

import polars as pl

from forebay.engine.dynamic import DYNAMIC, Tag
from forebay.engine.nesting import Elements, children, dtype_of, make_objects
from forebay.engine.prep.containers import batchwise, column, opened, select
from forebay.engine.prep.functions.dates_zones import instant_of, offset_of, zone_of
from forebay.engine.prep.values import NUMBER, ZONED, Result, Value, as_integer, as_plain
from forebay.engine.schema.fields import INTEGER_BITS, Field, Kind


def fitted(value: Value, target: Field | None) -> Value | Result:
    shape = dtype_of(target) if target else None
    if value.dtype == NUMBER and target:
        return _number(value, target)
    if value.dtype == ZONED and shape == pl.Date and value.zone != "UTC":
        # A time that was read in the dataflow's zone keeps its day.
        offset = pl.when(zone_of(value.expr) == value.zone).then(offset_of(value.expr)).otherwise(0)
        return Result(instant_of(value.expr) + pl.duration(seconds=offset))
    if value.is_nested or (value.dtype == DYNAMIC and shape and shape.is_nested()):
        return _nested(value, shape)
    return as_plain(value)


def _number(value: Value, target: Field) -> Value | Result:
    if target.kind in (Kind.DATE, Kind.DATETIME):
        return as_integer(value)  # Epoch milliseconds, however few digits they have.
    if target.kind in INTEGER_BITS:
        return as_integer(value)
    if target.kind is Kind.DOUBLE:
        changed = value.whole.cast(pl.Int128) != value.real.cast(pl.Int128, strict=False)
        return Result(value.real, {"a double would change the result's digits": changed})
    text = as_plain(value)
    if target.kind is not Kind.DECIMAL:
        return text
    # From here on, a double no longer has the first decimal places of what it stands for.
    inexact = value.whole.is_null() & (value.real.abs() >= 10.0 ** (15 - min(target.scale, 2)))
    return Result(text.expr, {"the result has too many digits to be exact": inexact})


def _nested(value: Value, shape: Any) -> Value | Result:
    def together(values: pl.Series) -> pl.Series:
        plain, misfits = _fit(shape, values)
        return pl.DataFrame({"value": plain, "misfit": misfits}).to_struct()

    if _is_plain(value.dtype):
        return value
    both = batchwise(together, value).expr.struct
    reason = "a value has another shape than its field"
    return Result(both.field("value"), {reason: both.field("misfit")})


def _is_plain(dtype: Any) -> bool:
    if isinstance(dtype, pl.List | pl.Map):
        return _is_plain(dtype.inner if isinstance(dtype, pl.List) else dtype.value)
    if isinstance(dtype, pl.Struct):
        return column(dtype).is_nested and all(_is_plain(member.dtype) for member in dtype.fields)
    return True


def _fit(shape: Any, values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The plain values, and whether each row has a part of the wrong shape."""
    dtype, present = values.dtype, values.is_not_null()
    misfits = present & False
    if _is_plain(dtype):
        return values, misfits
    if dtype == DYNAMIC and shape is not None and shape.is_nested():
        inside = opened(Tag.ARRAY if isinstance(shape, pl.List) else Tag.OBJECT, values)
        plain, misfits = _fit(shape, inside)
        return plain, misfits | (present & inside.is_null())
    if not column(dtype).is_nested:
        plain = select(values, as_plain(column(dtype)).expr)
        return plain, present & plain.is_null()
    item = shape.value if isinstance(shape, pl.Map) else getattr(shape, "inner", None)
    if isinstance(dtype, pl.List) or (
        isinstance(dtype, pl.Map) and not isinstance(shape, pl.Struct)
    ):
        elements = Elements.of(values)
        plain, wrong = _fit(item, elements.values)
        return elements.nest(plain), misfits.scatter(elements.rows(wrong.arg_true()), True)
    members = {}
    for name, (member, inner) in _members(values, shape, item).items():
        members[name], wrong = _fit(inner, member)
        misfits |= wrong
    return make_objects(members, present), misfits


def _members(values: pl.Series, shape: Any, item: Any) -> dict[str, tuple[pl.Series, Any]]:
    """The members of objects or maps that the destination takes, each with its shape there."""
    if not isinstance(shape, pl.Struct):
        return {name: (member, item) for name, member in children(values).items()}
    find = values.map.get if isinstance(values.dtype, pl.Map) else children(values).get
    absent = pl.Series(dtype=pl.Null).clear(len(values))
    found = ((member, find(member.name)) for member in shape.fields)
    return {m.name: (absent if given is None else given, m.dtype) for m, given in found}
