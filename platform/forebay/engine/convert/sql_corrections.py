"""Spells a corrected value as its database would have, so that it is read like any other."""

import re
from typing import Any

import msgspec
import polars as pl

from forebay.engine.convert import dates
from forebay.engine.convert.scalars import FALSE_WORDS, TRUE_WORDS
from forebay.engine.sql_text import element_of
from forebay.engine.sql_types import SqlColumn, SqlKind

_ISO_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)?)?")
# Numbers keep their digits.
_ARRAYS = msgspec.json.Decoder(list[Any], float_hook=lambda text: msgspec.Raw(text.encode()))


def respelled(value: Any, column: SqlColumn | None) -> str | None:
    """What cannot be respelled stays as it was given, and so fails its row again."""
    if value is None:
        return None
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    if column is None:
        return text
    if column.is_array:
        return _array(text, element_of(column))
    if column.kind in (SqlKind.TEXT, SqlKind.JSON):
        return text
    word = text.strip()
    if column.kind is SqlKind.BOOLEAN and word.lower() in (*TRUE_WORDS, *FALSE_WORDS):
        return "t" if word.lower() in TRUE_WORDS else "f"
    if column.kind is SqlKind.LOCAL_TIME and (parts := _ISO_TIME.fullmatch(word)):
        return f"{parts[1]} {parts[2] or '00:00'}{parts[3] or ':00'}"
    if column.kind is SqlKind.INSTANT:
        instant = dates.read_instants(pl.Series([word]), "")
        return str(instant.dt.to_string("%Y-%m-%d %H:%M:%S%.f").item() or word)
    return word


def _array(text: str, element: SqlColumn) -> str:
    """Anything but a flat array is quoted, and so is surely not taken for one."""
    try:
        values = _ARRAYS.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return msgspec.json.encode(text).decode()
    if any(isinstance(value, list) for value in values):
        return msgspec.json.encode(text).decode()
    return msgspec.json.encode([respelled(value, element) for value in values]).decode()
