"""Compares what two readings of a source take from it."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from forebay.engine.dynamic import DYNAMIC
from forebay.engine.formats.base import Wanted
from forebay.engine.formats.columns import match_names
from forebay.engine.schema.fields import EACH, Path


def beyond(shapes: Wanted, taken: Wanted) -> Iterator[Path]:
    """The outermost parts of `shapes` that a reader of `taken` leaves out."""
    same = match_names(shapes, taken)
    for name, shape in shapes.items():
        if name in same:
            yield from _beyond(shape, taken[same[name]], (name,))
        else:
            yield (name,)


def _beyond(shape: Any, taken: Any, path: Path) -> Iterator[Path]:
    if taken == DYNAMIC:
        return
    if shape == DYNAMIC:
        shape = pl.List(DYNAMIC) if isinstance(taken, pl.List) else pl.Map(pl.String, DYNAMIC)
    if isinstance(shape, pl.Struct) and isinstance(taken, pl.Struct | pl.Map):
        known = taken.to_schema() if isinstance(taken, pl.Struct) else None
        for name, member in shape.to_schema().items():
            if isinstance(taken, pl.Map):
                yield from _beyond(member, taken.value, (*path, name))
            elif known and name in known:
                yield from _beyond(member, known[name], (*path, name))
            else:
                yield (*path, name)
    elif isinstance(shape, pl.Map) and isinstance(taken, pl.Struct):
        yield path
    elif isinstance(shape, pl.Map) and isinstance(taken, pl.Map):
        yield from _beyond(shape.value, taken.value, (*path, EACH))
    elif isinstance(shape, pl.List) and isinstance(taken, pl.List):
        yield from _beyond(shape.inner, taken.inner, (*path, EACH))
