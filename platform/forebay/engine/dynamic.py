"""A column whose type differs from row to row, as JSON's does: a tag, and the value as text."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

import polars as pl


class Tag(IntEnum):
    """Two values are compared as the later of their types."""

    TEXT = 0
    BOOLEAN = 1
    NUMBER = 2
    INSTANT = 3
    # The text of these is JSON.
    ARRAY = 4
    OBJECT = 5
    MISFIT = 6  # What a pass-through finds below a value of the wrong shape.


TAG, TEXT = "_fb_tag", "_fb_text"
DYNAMIC = pl.Struct({TAG: pl.UInt8, TEXT: pl.String})


def tagged(tag: Tag | pl.Expr, text: pl.Expr) -> pl.Expr:
    tags = tag if isinstance(tag, pl.Expr) else pl.lit(tag.value)
    return pl.when(text.is_not_null()).then(
        pl.struct(tags.cast(pl.UInt8).alias(TAG), text.alias(TEXT))
    )


def with_leaves(shape: Any, leaf: Callable[[Any], pl.DataType]) -> pl.DataType:
    if isinstance(shape, pl.List):
        return pl.List(with_leaves(shape.inner, leaf))
    if isinstance(shape, pl.Map):
        return pl.Map(pl.String, with_leaves(shape.value, leaf))
    if isinstance(shape, pl.Struct) and shape != DYNAMIC:
        return pl.Struct({member.name: with_leaves(member.dtype, leaf) for member in shape.fields})
    return leaf(shape)
