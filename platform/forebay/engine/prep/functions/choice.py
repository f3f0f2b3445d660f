"""Functions that pick one of their arguments. A branch that is not taken cannot fail."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from forebay.engine.dynamic import DYNAMIC, TAG, Tag, tagged
from forebay.engine.nesting import Elements, make_arrays
from forebay.engine.prep.containers import batchwise, boxed, column, row_numbers, select, spread
from forebay.engine.prep.pairing import operand
from forebay.engine.prep.registry import define
from forebay.engine.prep.values import NUMBER, Result, Value, as_text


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


@define("…true", "boolean tests…", "Which is the first to hold.", ("decode(1, 1, 2)", 2))
def first_true(*tests: Value) -> Result:
    return _first_true([test.expr for test in tests])


def _first_true(tests: Sequence[pl.Expr]) -> Result:
    first = pl.coalesce(*(pl.when(test).then(n) for n, test in enumerate(tests)), len(tests))
    return Result(first, uses=[first >= n for n in range(len(tests))])


@define(
    "decode",
    "any match, alike values…",
    "The value of the first key that equals `k`, else the default, else null.",
    ('decode("fi", "ee", "Estonia", "fi", "Finland", "other")', "Finland"),
    written="k, k1, v1, …, default?",
)
def decode(match: Value, *values: Value) -> Result:
    chosen = [match.expr == number for number in range(len(values))]
    picks = (pl.when(rows).then(value.expr) for rows, value in zip(chosen, values, strict=True))
    return Result(pl.coalesce(picks), uses=[pl.lit(True), *chosen])


@define(
    "coalesce",
    "alike values…",
    "The first value that is not null. A lone array stands for its elements.",
    ('coalesce(null, "n/a")', "n/a"),
)
def coalesce(*values: Value) -> pl.Expr | Result:
    if len(values) == 1:
        return spread(values).expr.list.drop_nulls().list.first()
    uses = _first_true([value.expr.is_not_null() for value in values]).uses
    return Result(pl.coalesce(value.expr for value in values), uses=uses)


@define(
    "first",
    "alike values…",
    "The first value, even if it is null. A lone array stands for its elements.",
    ('first(["p", "q"])', "p"),
)
def first(*values: Value) -> pl.Expr:
    return spread(values).expr.list.first()


@define(
    "last",
    "alike values…",
    "The last value, even if it is null. A lone array stands for its elements.",
    ('last("p", "q", "r")', "r"),
)
def last(*values: Value) -> pl.Expr:
    return spread(values).expr.list.last()


@define(
    "min",
    "ranked values…",
    "The least value that is not null. A lone array stands for its elements.",
    ("min(8, null, 6)", 6),
)
def least(*values: Value) -> pl.Expr | Result:
    return _extreme(values, greatest=False)


@define(
    "max",
    "ranked values…",
    "The greatest value that is not null. A lone array stands for its elements.",
    ("max([1.5, 9.5, 4])", 9.5),
)
def most(*values: Value) -> pl.Expr | Result:
    return _extreme(values, greatest=True)


def _extreme(values: Sequence[Value], greatest: bool) -> pl.Expr | Result:
    arrays = spread(values)
    assert isinstance(arrays.dtype, pl.List)
    if arrays.dtype.inner == pl.Null:
        return arrays.expr.list.first()
    if not arrays.dtype.inner.is_nested():
        return arrays.expr.list.max() if greatest else arrays.expr.list.min()
    found = batchwise(partial(_by_rank, greatest), arrays).expr.struct
    return Result(found.field("value"), {"the values have no common order": found.field("bad")})


def _by_rank(greatest: bool, arrays: pl.Series) -> pl.Series:
    elements = Elements.of(arrays.list.drop_nulls())
    values, given = elements.values, boxed(elements.values)
    ranks = pl.DataFrame({"row": row_numbers(elements), "own": given.struct.field(TAG)})
    tags = ranks.select(pl.col("own").max().over("row").clip(0, Tag.INSTANT.value)).to_series()
    keys = operand(given, tags)
    if values.dtype == DYNAMIC:
        # Text that was ranked as a number is given as one.
        numbers = select(keys, tagged(Tag.NUMBER, as_text(column(NUMBER)).expr))
        values = numbers.zip_with((tags == Tag.NUMBER) & (ranks["own"] == Tag.TEXT), values)
    whole, real, text = keys.struct.unnest()
    order = ranks.select(pl.arg_sort_by("row", real, whole, text)).to_series()
    ranked = make_arrays(values.gather(order), elements.lengths).list
    bad = make_arrays(keys.is_null(), elements.lengths).list.any()
    value = ranked.last() if greatest else ranked.first()
    return pl.DataFrame({"value": value, "bad": bad}).to_struct()


@define("nullify", "", "Null, with no warning.", ("nullify()", None))
def nullify() -> pl.Expr:
    return pl.lit(None)
