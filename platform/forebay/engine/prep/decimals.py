"""Arithmetic on doubles that gives what decimal arithmetic would: 19.99 * 3 is 59.97.

Numbers with few digits are scaled to whole ones, on which doubles are exact, and scaled back by
one correctly rounded division. Any others get the plain arithmetic of doubles.
"""

import operator
from collections.abc import Callable

import polars as pl

from forebay.engine.nesting import nulls, without

_PLACES = (0, 2, 4, 6, 9)
_EXACT = 1e15


def _divide(a: pl.Series, b: pl.Series) -> pl.Series:
    # polars multiplies by the reciprocal of a constant, so that 3 / 10 is 0.30000000000000004.
    import pyarrow.compute as pc

    return pl.Series(pc.divide(a.to_arrow(), without(b, b == 0).to_arrow()))


def _real_remainder(a: pl.Series, b: pl.Series) -> pl.Series:
    return a - b * _divide(a, b).truncate()


_OPERATIONS: dict[str, Callable[[pl.Series, pl.Series], pl.Series]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": _real_remainder,
}


def calculate(symbol: str, a: pl.Series, b: pl.Series) -> pl.Series:
    if a.null_count() == len(a):
        return a
    operation = _OPERATIONS[symbol]
    scale_a, scale_b = _scale(a), _scale(b)
    if symbol == "*":
        scale = scale_a * scale_b
    else:
        scale = scale_a = scale_b = (scale_a + scale_b + (scale_a - scale_b).abs()) / 2  # Larger.
    whole_a, whole_b = _short((a * scale_a).round()), _short((b * scale_b).round())
    exact = operation(whole_a, whole_b)
    if symbol != "/":
        exact = _divide(_short(exact), scale)
    return exact.fill_null(operation(a, b)) if exact.has_nulls() else exact


def _short(numbers: pl.Series) -> pl.Series:
    return without(numbers, numbers.abs() >= _EXACT)


def _scale(numbers: pl.Series) -> pl.Series:
    """A power of ten that makes each number whole, or null."""
    scales = nulls(pl.Float64(), len(numbers))
    for places in _PLACES:
        scales = scales.fill_null(
            pl.select(pl.when(numbers.round(places) == numbers).then(10.0**places)).to_series()
        )
        if scales.null_count() == numbers.null_count():
            break
    return scales
