"""Flattens a nested column."""

from collections.abc import Iterator

import polars as pl

from forebay.engine.schema.fields import EACH, Path


def leaves(values: pl.Series, path: Path) -> Iterator[tuple[Path, pl.Series]]:
    if isinstance(values.dtype, pl.Struct):
        for member in values.struct.unnest():
            yield from leaves(member.alias("value"), (*path, member.name))
    elif values.dtype.is_nested():
        lists = values.map.values() if isinstance(values.dtype, pl.Map) else values
        yield from leaves(lists.explode(), (*path, EACH))
    else:
        yield path, values
