"""Functions that read a number or JSON, and the one that makes an identifier."""

import json
import os
from functools import partial
from typing import Any, NoReturn

import polars as pl
import pyarrow as pa

from forebay.engine.convert.numbers import plainly
from forebay.engine.dynamic import Tag
from forebay.engine.formats.json_split import MAX_NESTING
from forebay.engine.formats.json_values import Number, nests_over, tag_and_text
from forebay.engine.nesting import without
from forebay.engine.prep.containers import batchwise, by_distinct, change_leaves, from_pairs
from forebay.engine.prep.registry import define
from forebay.engine.prep.values import Result, Value, as_text, or_fail, read_reals

# What Python spends on a byte of JSON, at most, while it parses it.
_PARSED_BYTES = 8


@define(
    "to_integer",
    "any value",
    "A whole number of up to 32 bits. A fraction is dropped.",
    ('to_integer(" -8.9 ")', -8),
)
def to_integer(value: Value) -> Result:
    whole = to_bigint(value).expr.cast(pl.Int32, strict=False).cast(pl.Int64)
    return or_fail(value, whole, "a number within 32 bits")


@define(
    "to_bigint",
    "any value",
    "A whole number of up to 64 bits. A fraction is dropped.",
    ('to_bigint("3000000000")', 3000000000),
)
def to_bigint(value: Value) -> Result:
    whole = as_text(value).expr.map_batches(_truncated, pl.Int64, is_elementwise=True)
    return or_fail(value, whole, "a number within 64 bits")


def _truncated(texts: pl.Series) -> pl.Series:
    texts, real = read_reals(texts)
    rounded = without(real, real.abs() >= 2.0**63).cast(pl.Int64, strict=False)
    if not (texts.str.len_bytes() > 15).any():
        return rounded
    # The digits are read as they stand where they can be, since a double has only 15.
    digits = texts.str.replace(r"\.[0-9]*$", "").cast(pl.Int64, strict=False)
    return without(digits.fill_null(rounded), real.is_null())


@define("to_decimal to_float", "any value", "A 64-bit float.", ('to_decimal("1.25e3")', 1250))
def to_decimal(value: Value) -> Result:
    texts = as_text(value).expr
    real = texts.map_batches(lambda each: read_reals(each)[1], pl.Float64, is_elementwise=True)
    return or_fail(value, real, "a number")


@define("…plain", "any value, text mark", "Text with a decimal mark, respelled.", ("1.5", 1.5))
def plain(value: Value, mark: Value) -> pl.Expr | Result:
    respell = partial(plainly, mark=str(mark.literal))

    def respell_leaves(texts: pl.Series) -> pl.Series:
        if texts.dtype != pl.String:
            return texts
        # A misspelt element must stay something that no number field takes.
        return without(respell(texts.str.strip_chars()).fill_null("?"), texts.is_null())

    if value.is_nested:
        return batchwise(partial(change_leaves, change=respell_leaves), value).expr
    if value.dtype != pl.String:
        return value.expr
    respelt = value.expr.str.strip_chars().map_batches(respell, pl.String, is_elementwise=True)
    return or_fail(value, respelt, "a number with this file's decimal mark")


@define("…marked", "any value, text mark", "A typed fraction as text with a mark.", ("1.5", 1.5))
def marked(value: Value, mark: Value) -> pl.Expr:
    if not value.is_number:
        return value.expr
    return as_text(value).expr.str.replace(".", str(mark.literal), literal=True)


def _refuse(constant: str) -> NoReturn:
    raise ValueError


def _first_wins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        members.setdefault(key, value)
    return members


_DECODER = json.JSONDecoder(
    parse_int=Number, parse_float=Number, parse_constant=_refuse, object_pairs_hook=_first_wins
)


def _parse(text: str) -> tuple[Tag, str] | None:
    try:
        value = _DECODER.decode(text)
        pair = None if nests_over(value, MAX_NESTING) else tag_and_text(value)
        if pair:
            pair[1].encode()  # Raises for half of a \u pair.
    except (ValueError, RecursionError):
        return None
    return pair


@define(
    "json_to_object",
    "text s",
    "The value that a JSON text stands for.",
    ('json_to_object(\'{"tags": ["a"]}\')', {"tags": ["a"]}),
)
def json_to_object(s: Value) -> Result:
    def parse(texts: pl.Series) -> pl.Series:
        return by_distinct(texts, lambda distinct: from_pairs(list(map(_parse, distinct))))

    parsed = batchwise(parse, s).expr
    bad = parsed.is_null() & (s.expr.str.strip_chars(" \t\r\n") != "null")
    return Result(parsed, {"the text is not valid JSON": bad}, s.size * _PARSED_BYTES)


@define(
    "uuid guid",
    "",
    "A random version 4 UUID, new for each row and call.",
    ("size_of(uuid())", 36),
    volatile=True,
)
def uuid() -> pl.Expr:
    def draw(rows: pl.Series) -> pl.Series:
        noise = bytearray(os.urandom(16 * len(rows)))
        noise[6::16] = noise[6::16].translate(bytes(byte & 0x0F | 0x40 for byte in range(256)))
        noise[8::16] = noise[8::16].translate(bytes(byte & 0x3F | 0x80 for byte in range(256)))
        drawn = pa.Array.from_buffers(pa.binary(16), len(rows), [None, pa.py_buffer(noise)])
        return pl.Series(drawn).bin.encode("hex")

    digits = pl.int_range(pl.len()).map_batches(draw, pl.String)
    return digits.str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
