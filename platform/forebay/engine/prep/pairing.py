"""Brings values that meet, in an operator or in one column, to one type."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from forebay.engine.convert.scalars import FALSE_WORDS, TRUE_WORDS
from forebay.engine.dynamic import DYNAMIC, TAG, TEXT, Tag
from forebay.engine.nesting import make_objects, nulls, without
from forebay.engine.prep.containers import batchwise, column, common, select, widen
from forebay.engine.prep.values import (
    Result,
    Value,
    as_boolean,
    as_instant,
    as_number,
    as_text,
    or_fail,
)

Paired = Sequence[Value | Result]


def alike(values: Sequence[Value]) -> Paired:
    dtype = common(value.dtype for value in values)
    return [v if v.dtype in (dtype, pl.Null) else Result(widen(v, dtype)) for v in values]


def addends(pair: Sequence[Value]) -> Paired:
    if any(value.dtype == pl.String for value in pair):
        return [as_text(value) for value in pair]
    if not any(value.dtype == DYNAMIC for value in pair):
        return [as_number(value) for value in pair]
    a, b = map(_dynamic, pair)
    joins = (a.tag == Tag.TEXT) | (b.tag == Tag.TEXT)
    tags = pl.when(joins).then(Tag.TEXT.value).otherwise(Tag.NUMBER.value)
    return _operands(pair, tags, "text or a number")


def equatable(pair: Sequence[Value]) -> Paired:
    # No number, boolean or date is spelled like a plain word, so its type need not be looked at.
    if any(_is_word(value.literal) for value in pair):
        return [as_text(value) for value in pair]
    return _comparable(pair, Tag.OBJECT)


def ordered(pair: Sequence[Value]) -> Paired:
    """Ordering against null is false, whatever the other side is."""
    both = pair[0].expr.is_not_null() & pair[1].expr.is_not_null()

    def where_both(reasons: dict[str, pl.Expr]) -> dict[str, pl.Expr]:
        return {why: rows & both for why, rows in reasons.items()}

    return [
        Result(new.expr, where_both(new.fails), needed=where_both(new.needed))
        if isinstance(new, Result)
        else new
        for new in _comparable(pair, Tag.INSTANT)
    ]


def _is_word(literal: object) -> bool:
    return (
        isinstance(literal, str)
        and not re.search("[0-9]", literal)
        and literal.strip().lower() not in (*TRUE_WORDS, *FALSE_WORDS)
    )


def _comparable(pair: Sequence[Value], last: Tag) -> Paired:
    """Text takes the type of the other side."""
    if any(value.dtype == pl.Null for value in pair):
        return pair
    if any(value.is_date_time for value in pair):
        return [as_instant(value) for value in pair]
    if any(value.is_number for value in pair):
        return [as_number(value) for value in pair]
    if any(value.is_nested or value.dtype == DYNAMIC for value in pair):
        tags = pl.max_horizontal(_dynamic(value).tag for value in pair)
        return _operands(pair, tags.clip(upper_bound=last.value), "of a type that compares")
    if any(value.dtype == pl.Boolean for value in pair):
        return [as_boolean(value) for value in pair]
    return [as_text(value) for value in pair]


def _dynamic(value: Value) -> Value:
    return Value(widen(value, DYNAMIC), DYNAMIC)


def _operands(pair: Sequence[Value], tags: pl.Expr, noun: str) -> Paired:
    as_tags = Value(tags.cast(pl.UInt8), pl.UInt8())
    read = partial(operand, zone=pair[0].zone)
    return [or_fail(v, batchwise(read, _dynamic(v), as_tags).expr, noun) for v in pair]


def operand(values: pl.Series, tags: pl.Series, zone: str = "UTC") -> pl.Series:
    """DYNAMIC values, each read as the type that `tags` gives for its row, or null.

    A number fills `whole` and `real` as in NUMBER, a boolean or instant `whole`, the rest `text`.
    """
    own, texts = values.struct.field(TAG), values.struct.field(TEXT)
    texts = without(texts, (own >= Tag.ARRAY) != (tags >= Tag.ARRAY))
    whole, real = nulls(pl.Int64(), len(texts)), nulls(pl.Float64(), len(texts))
    text = replace(column(pl.String()), zone=zone)
    for tag in set(tags.unique()) & {Tag.BOOLEAN, Tag.NUMBER, Tag.INSTANT}:
        read = partial(select, without(texts, tags != tag))
        if tag == Tag.NUMBER:
            found, real = read(as_number(text).expr).struct.unnest()
        else:
            convert = as_boolean if tag == Tag.BOOLEAN else as_instant
            found = read(convert(text).expr.cast(pl.Int64))
        whole = whole.fill_null(found)
    texts = without(texts, tags.is_between(Tag.BOOLEAN.value, Tag.INSTANT.value))
    present = whole.is_not_null() | real.is_not_null() | texts.is_not_null()
    return make_objects({"_fb_whole": whole, "_fb_real": real, TEXT: texts}, present)
