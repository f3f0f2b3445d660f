"""Functions that pick one of their arguments. One that is not picked cannot fail."""

import polars as pl

from forebay.engine.prep.registry import define
from forebay.engine.prep.values import Result, Value


@define(
    "iif",
    "boolean condition, alike then, alike otherwise",
    "`then` if the condition is true, else `otherwise`. The same as the `? :` operator.",
    ('iif(70 > 50, "gold", "basic")', "gold"),
)
def iif(condition: Value, then: Value, otherwise: Value) -> Result:
    chosen = condition.expr.fill_null(False)
    value = pl.when(chosen).then(then.expr).otherwise(otherwise.expr)
    return Result(value, uses=[pl.lit(True), chosen, ~chosen])


@define(
    "coalesce",
    "alike values…",
    "The first value that is not null. A lone array stands for its elements.",
    ('coalesce(null, "n/a")', "n/a"),
)
def coalesce(*values: Value) -> pl.Expr | Result:
    if len(values) == 1 and isinstance(values[0].dtype, pl.List):
        return values[0].expr.list.drop_nulls().list.first()
    first = pl.coalesce(pl.when(v.expr.is_not_null()).then(n) for n, v in enumerate(values))
    uses = [first.fill_null(len(values)) >= n for n in range(len(values))]
    return Result(pl.coalesce(value.expr for value in values), uses=uses)
