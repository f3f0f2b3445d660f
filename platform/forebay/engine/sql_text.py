"""A database's values as it spelled them, in a column that also says their declared type.

The type travels with the rows, so that a failed row keeps its spelling and is replayed as the
type that it had. Text needs no label.
"""

from dataclasses import replace
from typing import Any

import polars as pl

from forebay.engine.nesting import make_objects, without
from forebay.engine.sql_types import SqlColumn, SqlKind

_PREFIX = "_fb_sql"


def labelled(texts: pl.Series, column: SqlColumn) -> pl.Series:
    if column.kind is SqlKind.TEXT and not column.is_array:
        return texts
    parts = (_PREFIX, column.kind, int(column.is_array), column.precision, column.scale)
    return make_objects({" ".join(map(str, parts)): texts}, texts.is_not_null())


def label_of(dtype: Any) -> SqlColumn | None:
    """The type of a labelled column, with no name. None for any other column."""
    if not isinstance(dtype, pl.Struct) or len(dtype.fields) != 1:
        return None
    prefix, *parts = dtype.fields[0].name.split(" ")
    if prefix != _PREFIX or len(parts) != 4 or parts[0] not in tuple(SqlKind):
        return None
    precision, scale = (int(part) if part.lstrip("-").isdecimal() else None for part in parts[2:])
    return SqlColumn("", "", SqlKind(parts[0]), parts[1] == "1", precision, scale)


def unlabelled(values: pl.Series) -> pl.Series:
    return values.struct.unnest().to_series() if label_of(values.dtype) else values


def elements(texts: pl.Series) -> pl.Series:
    """The texts in each array. Null for an array of several dimensions."""
    flat = without(texts, ~texts.str.contains(r'^\[\s*["n\]]'))
    return flat.str.json_decode(pl.List(pl.String))


def element_of(column: SqlColumn) -> SqlColumn:
    return replace(column, is_array=False)
