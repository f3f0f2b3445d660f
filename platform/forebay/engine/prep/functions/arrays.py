"""Functions that make and combine arrays."""

import polars as pl

from forebay.engine.dynamic import DYNAMIC, Tag
from forebay.engine.prep.containers import array_of, common, widen
from forebay.engine.prep.registry import define
from forebay.engine.prep.values import Value


@define("[…]", "element values…", "An array.", ('["a", null]', ["a", None]), least=0)
def array(*values: Value) -> pl.Expr:
    return array_of(values).expr


@define("…array", "any value", "Whether it is an array.", ("object_to_map([], 'k')", {}))
def is_array(value: Value) -> pl.Expr:
    if value.dtype == DYNAMIC:
        return (value.tag == Tag.ARRAY).fill_null(True)
    return value.expr.is_null() | isinstance(value.dtype, pl.List)


@define(
    "to_array",
    "boolean keepNulls, element values…",
    "An array of the values, with or without those that are null.",
    ('to_array(false, "a", null, "b")', ["a", "b"]),
    least=0,
)
def to_array(keep_nulls: Value, *values: Value) -> pl.Expr:
    listed = array_of(values).expr
    return pl.when(keep_nulls.expr).then(listed).otherwise(listed.list.drop_nulls())


@define(
    "add_to_array",
    "array a, element values…",
    "The array with the values appended. A null array counts as empty.",
    ("add_to_array([7], 8, 9)", [7, 8, 9]),
)
def add_to_array(a: Value, *values: Value) -> pl.Expr:
    return join_arrays(a, array_of(values))


@define(
    "join_arrays",
    "array arrays…",
    "The arrays end to end. A null array counts as empty.",
    ("join_arrays([3], null, [5])", [3, 5]),
)
def join_arrays(*arrays: Value) -> pl.Expr:
    dtype = common(array.dtype for array in arrays)
    return pl.concat_list(widen(array, dtype).fill_null(pl.lit([], dtype)) for array in arrays)


@define(
    "upsert_array_append",
    "array a",
    "The array. When profiles merge, it extends the stored one.",
    ('upsert_array_append(["v"])', ["v"]),
)
def upsert_array_append(a: Value) -> pl.Expr:
    return a.expr


@define(
    "upsert_array_replace",
    "array a, integer index",
    "The array. When profiles merge, it replaces the stored one.",
    ('upsert_array_replace(["w"])', ["w"]),
    index=0,
)
def upsert_array_replace(a: Value, index: Value) -> pl.Expr:
    return a.expr
