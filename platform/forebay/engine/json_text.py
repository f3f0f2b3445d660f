"""Spells columns as JSON, exactly. polars' own writer turns NaN into null."""

import json
from typing import Any

import msgspec
import polars as pl

from forebay.engine.convert.scalars import spell_float, to_text
from forebay.engine.dynamic import DYNAMIC, TAG, TEXT, Tag
from forebay.engine.nesting import Elements, children, make_arrays
from forebay.engine.sql_text import unlabelled


def json_rows(rows: pl.DataFrame) -> list[dict[str, Any]]:
    """As plain values. A decimal is text here, since its readers would make a float of it."""
    if rows.is_empty():
        return []
    objects = json_text(rows.to_struct(), quote_decimals=True).str.join(",").item()
    return msgspec.json.decode(f"[{objects}]", type=list[dict[str, Any]])


def json_text(values: pl.Series, *, quote_decimals: bool = False) -> pl.Series:
    """The JSON of each value, or null for a null."""
    values = unlabelled(values)
    dtype, value = values.dtype, pl.col("value")
    if dtype == DYNAMIC:
        return _dynamic(values)
    if isinstance(dtype, pl.Struct):
        return _objects(values, quote_decimals)
    if isinstance(dtype, pl.Array):
        return json_text(values.arr.to_list(), quote_decimals=quote_decimals)
    if isinstance(dtype, pl.List | pl.Map):
        elements = Elements.of(values)
        texts = json_text(elements.values, quote_decimals=quote_decimals).fill_null("null")
        if elements.keys is not None:
            texts = json_text(elements.keys.cast(pl.String)) + ":" + texts
        opening, closing = "[]" if elements.keys is None else "{}"
        return opening + make_arrays(texts, elements.lengths).list.join(",") + closing
    if dtype.is_integer() or dtype == pl.Boolean or (dtype.is_decimal() and not quote_decimals):
        return values.cast(pl.String)
    if dtype.is_float():
        text = spell_float(value)
        spelt = pl.when(value.is_finite()).then(text).otherwise('"' + text + '"')
    else:
        spelt = pl.when(value.is_not_null()).then(_quoted(_any_text(value, dtype)))
    return values.to_frame("value").select(spelt).to_series()


def _dynamic(values: pl.Series) -> pl.Series:
    tag, text = pl.col(TAG), pl.col(TEXT)
    not_finite = (tag == Tag.NUMBER) & ~text.str.contains("[0-9]")
    quoted = (tag == Tag.TEXT) | (tag == Tag.INSTANT) | not_finite
    spelt = pl.when(quoted).then(_quoted(text)).otherwise(text)
    return values.struct.unnest().select(spelt).to_series()


def _objects(values: pl.Series, quote_decimals: bool) -> pl.Series:
    parts = [pl.lit("{")]
    for number, (name, member) in enumerate(children(values).items()):
        parts.append(pl.lit("," * bool(number) + json.dumps(name, ensure_ascii=False) + ":"))
        parts.append(pl.lit(json_text(member, quote_decimals=quote_decimals)).fill_null("null"))
    text = pl.concat_str(*parts, pl.lit("}"))
    return pl.select(pl.when(values.is_not_null()).then(text)).to_series()


def _any_text(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """A rejected row may hold a value that has no spelling. It still shows as something."""
    text = to_text(value, dtype)
    if dtype == pl.Binary:
        return pl.coalesce(text, value.bin.encode("hex"))
    if dtype.is_temporal():
        return pl.coalesce(text, value.to_physical().cast(pl.String))
    return text


def _quoted(text: pl.Expr) -> pl.Expr:
    return pl.struct(v=text).struct.json_encode().str.slice(len('{"v":')).str.strip_suffix("}")
