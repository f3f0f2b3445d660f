"""Follows a path below a value."""

from functools import partial

import polars as pl

from forebay.engine.dynamic import DYNAMIC
from forebay.engine.prep import containers
from forebay.engine.prep.tree import Steps
from forebay.engine.prep.values import Value
from forebay.engine.schema.fields import EACH

LONGEST = 2**31 - 1


def follow(value: pl.Expr, dtype: object, steps: Steps, strict: bool) -> pl.Expr:
    """What lies at `steps` below a value. A path that leads nowhere gives null."""
    if not steps:
        return value
    if dtype == DYNAMIC:
        below = partial(containers.below, steps, strict)
        return value.map_batches(below, DYNAMIC, is_elementwise=True)
    step, rest = steps[0], steps[1:]
    if isinstance(dtype, pl.Map) and step == EACH:
        return follow(value.map.values(), pl.List(dtype.value), steps, strict)
    if isinstance(dtype, pl.List) and step == EACH:
        return value.list.eval(follow(pl.element(), dtype.inner, rest, strict)) if rest else value
    if isinstance(dtype, pl.List) and isinstance(step, int):
        return follow(
            value.list.get(min(step, LONGEST), null_on_oob=True), dtype.inner, rest, strict
        )
    if isinstance(dtype, pl.Map) and isinstance(step, str):
        return follow(value.map.get(step), dtype.value, rest, strict)
    if isinstance(dtype, pl.Struct) and Value(value, dtype).is_nested:
        for position, member in enumerate(dtype.fields):
            if member.name == step:
                return follow(value.struct[position], member.dtype, rest, strict)
    return pl.when(value.is_null()).then(None)
