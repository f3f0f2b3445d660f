"""PostgreSQL's types as SqlKinds, and its COPY text as the spellings that they promise."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from forebay.connectors.base import SourceError
from forebay.connectors.dialect import Sql, compose
from forebay.engine.sql_types import SqlColumn, SqlKind

# A backspace stands for null. COPY escapes every real one, and so most blocks have no backslash.
COPY = r"COPY ({}) TO STDOUT (NULL E'\b')"
_NULL = "\b"
_ESCAPES = {rf"\{letter}": mark for letter, mark in zip("\\bfnrtv", "\\\b\f\n\r\t\v", strict=True)}

_DIGITS = {"int2": 5, "int4": 10, "int8": 19}
_KINDS = {
    **dict.fromkeys(_DIGITS, SqlKind.INTEGER),
    "numeric": SqlKind.DECIMAL,
    "money": SqlKind.DECIMAL,
    "float4": SqlKind.FLOAT,
    "float8": SqlKind.FLOAT,
    "bool": SqlKind.BOOLEAN,
    "date": SqlKind.DATE,
    "timestamp": SqlKind.LOCAL_TIME,
    "timestamptz": SqlKind.INSTANT,
    "bytea": SqlKind.BINARY,
    "json": SqlKind.JSON,
    "jsonb": SqlKind.JSON,
}


def column_of(found: Mapping[str, Any]) -> SqlColumn:
    """`base` is the built-in type under any domains and one array, if there is one."""
    base, modifier, is_array = found["base"], found["modifier"], found["is_array"]
    kind = _KINDS.get(base, SqlKind.TEXT)
    precision, scale = _DIGITS.get(base), 0 if base in _DIGITS else None
    if base == "money":
        precision, scale = 19, found["money_scale"]
    elif base == "numeric" and modifier >= 4:
        # The scale has eleven bits and a sign. It may be negative, or exceed the precision.
        precision, scale = (modifier - 4) >> 16, (((modifier - 4) & 0x7FF) ^ 0x400) - 0x400
        precision, scale = max(precision - min(scale, 0), scale), max(scale, 0)
    if is_array and found["dimensions"] > 1:
        kind, is_array, precision, scale = SqlKind.JSON, False, None, None
    return SqlColumn(
        found["name"],
        found["declared"] + "[]" * (found["dimensions"] - 1) * found["declared"].endswith("[]"),
        kind,
        is_array,
        precision,
        scale,
        is_nullable=found["is_nullable"],
        is_indexed=found["is_indexed"],
    )


def spell(column: SqlColumn, name: Sql) -> Sql:
    if not column.is_array:
        if column.kind == SqlKind.JSON and column.declared not in ("json", "jsonb"):
            return compose("to_json({})", name)
        casts = {SqlKind.DECIMAL: "{}::numeric", SqlKind.BINARY: "encode({}, 'hex')"}
        return compose(casts.get(column.kind, "{}"), name)
    # Read back from its own text, an array keeps its dimensions and its elements' spelling.
    texts = {
        SqlKind.DECIMAL: "{}::numeric[]::text",
        SqlKind.BINARY: r"replace({}::text, '\\x', '')",
    }
    return compose("to_json({}::text[])", compose(texts.get(column.kind, "{}::text"), name))


def header(width: int) -> bytes:
    """It keeps polars from taking a first value for a byte-order mark or a compressed file's."""
    return b"\t".join(b"%d" % place for place in range(width)) + b"\n"


def parse(block: bytes, count: int, names: Sequence[str]) -> pl.DataFrame:
    try:
        rows = pl.read_csv(
            block,
            separator="\t",
            quote_char=None,
            null_values=_NULL,
            empty_string_is_null=False,
            schema=dict.fromkeys(map(str, range(len(names))), pl.String),
        )
    except pl.exceptions.PolarsError:
        rows = pl.DataFrame()  # The error would quote a row.
    if len(rows) != count:
        raise SourceError("The database sent rows that could not be read.")
    if b"\\" in block:
        escaped = rows.select(pl.all().str.contains("\\", literal=True).any())
        places = [place.name for place in escaped if place.item()]
        rows = rows.with_columns(pl.col(places).str.replace_many(_ESCAPES))
    rows.columns = list(names)
    return rows
