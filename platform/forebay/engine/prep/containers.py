"""Moves values between typed arrays, objects and maps and the DYNAMIC type, which holds any."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import polars as pl

from forebay.engine.dynamic import DYNAMIC, TAG, TEXT, Tag, tagged
from forebay.engine.formats.json_values import parse_value, tag_and_text
from forebay.engine.json_text import json_text
from forebay.engine.nesting import Elements, children, make_arrays, make_objects, nulls
from forebay.engine.prep.tree import Steps
from forebay.engine.prep.values import (
    NUMBER,
    ZONED,
    Result,
    Value,
    as_number,
    as_text,
    as_zoned,
    or_fail,
)
from forebay.engine.schema.fields import EACH

KEY, ITEM = pl.element().struct.field("key"), pl.element().struct.field("value")


def batchwise(function: Callable[..., pl.Series], *values: Value) -> Value:
    """For work on whole columns. Each row's result must depend on that row alone."""
    dtype = function(*(nulls(value.dtype, 0) for value in values)).dtype
    together = pl.struct(value.expr.alias(str(number)) for number, value in enumerate(values))
    expr = together.map_batches(
        lambda rows: function(*children(rows).values()), dtype, is_elementwise=True
    )
    return Value(expr, dtype)


def column(dtype: Any) -> Value:
    """Stands for the series that is given to `select`."""
    return Value(pl.col("value"), dtype)


def select(values: pl.Series, expr: pl.Expr) -> pl.Series:
    return values.to_frame("value").with_columns(value=expr).to_series()


def row_numbers(elements: Elements) -> pl.Series:
    """The row of each element."""
    rows = pl.int_range(len(elements.lengths), eager=True)
    return rows.repeat_by(elements.lengths.fill_null(0)).explode(empty_as_null=False)


def to_map(entries: pl.Expr) -> pl.Expr:
    """Null keys are skipped, and the first of repeated keys wins."""
    return entries.list.filter(KEY.is_not_null() & KEY.is_first_distinct()).list.to_map()


def common(dtypes: Iterable[Any]) -> pl.DataType:
    """A type that holds values of all these types without loss."""
    given: list[Any] = [dtype for dtype in dtypes if dtype != pl.Null]
    if all(dtype == given[0] for dtype in given):
        return given[0] if given else pl.Null()
    if all(isinstance(dtype, pl.List) for dtype in given):
        return pl.List(common(dtype.inner for dtype in given))
    if all(isinstance(dtype, pl.Map) for dtype in given):
        return pl.Map(pl.String(), common(dtype.value for dtype in given))
    if all(dtype == NUMBER or dtype.is_signed_integer() or dtype == pl.Float64 for dtype in given):
        return NUMBER
    return ZONED if all(column(dtype).is_date_time for dtype in given) else DYNAMIC


def widen(value: Value, dtype: Any) -> pl.Expr:
    """To a type that `common` gave."""
    if value.dtype == dtype:
        return value.expr
    if value.dtype == pl.Null:
        return value.expr.cast(dtype)
    if dtype == NUMBER:
        return as_number(value).expr
    if dtype == ZONED:
        return as_zoned(value).expr
    if dtype != DYNAMIC:
        inner = dtype.inner if isinstance(dtype, pl.List) else dtype.value
        return batchwise(partial(_widen_elements, inner), value).expr
    if value.is_nested:
        return batchwise(_as_json, value).expr
    return tagged(_tag_of(value), as_text(value).expr)


def boxed(values: pl.Series) -> pl.Series:
    return select(values, widen(column(values.dtype), DYNAMIC))


def change_leaves(values: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    if not column(values.dtype).is_nested:
        return change(values)
    if isinstance(values.dtype, pl.Struct):
        members = {name: change_leaves(child, change) for name, child in children(values).items()}
        return make_objects(members, values.is_not_null()) if members else values
    elements = Elements.of(values)
    return elements.nest(change_leaves(elements.values, change))


def _widen_elements(dtype: Any, nested: pl.Series) -> pl.Series:
    elements = Elements.of(nested)
    return elements.nest(select(elements.values, widen(column(elements.values.dtype), dtype)))


def _as_json(nested: pl.Series) -> pl.Series:
    tag = Tag.ARRAY if isinstance(nested.dtype, pl.List) else Tag.OBJECT
    return select(json_text(change_leaves(nested, boxed)), tagged(tag, pl.col("value")))


def _tag_of(value: Value) -> Tag:
    if value.is_number:
        return Tag.NUMBER
    if value.dtype == pl.Boolean:
        return Tag.BOOLEAN
    return Tag.INSTANT if value.is_date_time else Tag.TEXT


def from_pairs(pairs: Sequence[tuple[Tag, str] | None]) -> pl.Series:
    tags = pl.Series([pair and pair[0].value for pair in pairs], dtype=pl.UInt8)
    texts = pl.Series([pair and pair[1] for pair in pairs], dtype=pl.String)
    return make_objects({TAG: tags, TEXT: texts}, texts.is_not_null())


def by_distinct(texts: pl.Series, work: Callable[[list[str]], pl.Series]) -> pl.Series:
    """`work` is given each text once, and no null."""
    distinct = texts.drop_nulls().unique()
    results = work(distinct.to_list())
    if distinct.is_empty():
        return nulls(results.dtype, len(texts))
    places = pl.int_range(len(distinct), eager=True)
    return results.gather(texts.replace_strict(distinct, places, default=None))


def opened(tag: Tag, values: pl.Series) -> pl.Series:
    """The arrays, or the objects as maps, in a DYNAMIC column. Null in the other rows."""

    def work(texts: list[str]) -> pl.Series:
        parsed = [parse_value(text) for text in texts]
        lengths = pl.Series(map(len, parsed), dtype=pl.UInt32)
        members = parsed if tag is Tag.ARRAY else [each.values() for each in parsed]
        items = from_pairs([tag_and_text(item) for each in members for item in each])
        if tag is Tag.ARRAY:
            return make_arrays(items, lengths)
        keys = pl.Series([key for each in parsed for key in each], dtype=pl.String)
        return Elements(items, lengths, keys).nest(items)

    value = column(DYNAMIC)
    return by_distinct(select(values, pl.when(value.tag == tag).then(value.text)), work)


class _Misfit(Exception):
    pass


def below(steps: Steps, strict: bool, values: pl.Series) -> pl.Series:
    """What lies at `steps` below each DYNAMIC value."""

    def walk(value: Any, steps: Steps) -> Any:
        if not steps or value is None:
            return value
        step, rest = steps[0], steps[1:]
        if step == EACH and isinstance(value, list | dict):
            return [walk(v, rest) for v in (value.values() if isinstance(value, dict) else value)]
        if isinstance(step, int) and isinstance(value, list):
            return walk(value[step], rest) if step < len(value) else None
        if isinstance(step, str) and isinstance(value, dict):
            return walk(value.get(step), rest)
        if strict:
            raise _Misfit
        return None

    def find(text: str) -> tuple[Tag, str] | None:
        try:
            return tag_and_text(walk(parse_value(text), steps))
        except _Misfit:
            return Tag.MISFIT, "null"

    value = column(DYNAMIC)
    # All single values have the same nothing below them.
    texts = pl.when(value.tag >= Tag.ARRAY).then(value.text).when(value.tag >= 0).then(pl.lit("0"))
    return by_distinct(select(values, texts), lambda texts: from_pairs(list(map(find, texts))))


def as_array(value: Value) -> Value | Result:
    if isinstance(value.dtype, pl.List):
        return value
    if value.dtype == DYNAMIC:
        return _open(value, Tag.ARRAY, "an array")
    return or_fail(value, pl.lit(None, pl.List(pl.Null)), "an array")


def as_map(value: Value) -> Value | Result:
    if isinstance(value.dtype, pl.Map):
        return value
    if value.dtype == DYNAMIC:
        return _open(value, Tag.OBJECT, "an object")
    empty = pl.lit([], pl.List(pl.Struct({"key": pl.String, "value": pl.String})))
    if not (isinstance(value.dtype, pl.Struct) and value.is_nested):
        return or_fail(value, pl.lit(None, pl.Map(pl.String, pl.String)), "an object")
    members = {
        member.name: Value(value.expr.struct[place], column(member.dtype).dtype)
        for place, member in enumerate(value.dtype.fields)
    }
    entries = entries_of([(pl.lit(k), v) for k, v in members.items()]) if members else empty
    return Result(pl.when(value.expr.is_not_null()).then(entries).list.to_map())


def entries_of(pairs: Sequence[tuple[pl.Expr, Value]]) -> pl.Expr:
    dtype = common(value.dtype for _, value in pairs)
    dtype = pl.String() if dtype == pl.Null else dtype
    return pl.concat_list(pl.struct(key=key, value=widen(value, dtype)) for key, value in pairs)


def _open(value: Value, tag: Tag, noun: str) -> Result:
    found = batchwise(partial(opened, tag), value).expr
    return Result(found, {f"a value is not {noun}": value.tag != tag})


def array_of(values: Sequence[Value]) -> Value:
    dtype = common(value.dtype for value in values)
    if not values:
        return Value(pl.lit([], pl.List(dtype)), pl.List(dtype))
    # concat_list would splice an array into the result, so each value is wrapped first.
    boxes = pl.concat_list(pl.struct(value=widen(value, dtype)) for value in values)
    return Value(boxes.list.eval(ITEM), pl.List(dtype))


def spread(values: Sequence[Value]) -> Value:
    """The values as an array. A lone array stands for its elements."""
    if len(values) == 1 and isinstance(values[0].dtype, pl.List):
        return values[0]
    listed = array_of(values)
    if len(values) == 1 and values[0].dtype == DYNAMIC:
        return Value(pl.coalesce(as_array(values[0]).expr, listed.expr), listed.dtype)
    return listed


def as_texts(array: Value) -> Result:
    assert isinstance(array.dtype, pl.List)
    inner = as_text(Value(pl.element(), column(array.dtype.inner).dtype))
    if isinstance(inner, Value):
        return Result(array.expr)
    reasons = inner.fails | {why: rows & inner.expr.is_null() for why, rows in inner.needed.items()}
    fails = {why: array.expr.list.eval(rows).list.any() for why, rows in reasons.items()}
    return Result(array.expr.list.eval(inner.expr), fails)


def as_keys(value: Value) -> Result:
    return as_texts(spread([value]))
