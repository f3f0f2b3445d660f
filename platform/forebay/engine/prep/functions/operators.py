"""Operators."""

import operator
from collections.abc import Callable
from dataclasses import replace

import polars as pl

from forebay.engine.dynamic import Tag, tagged
from forebay.engine.prep.containers import batchwise, boxed
from forebay.engine.prep.decimals import calculate
from forebay.engine.prep.registry import define
from forebay.engine.prep.values import NUMBER, Result, Value, number

Operation = Callable[[pl.Expr, pl.Expr], pl.Expr]


def _arithmetic(symbol: str, a: Value, b: Value, on_whole: Operation) -> Result:
    def apply(a: pl.Series, b: pl.Series) -> pl.Series:
        rows = pl.DataFrame({"a": a, "b": b})
        exact = rows.select(on_whole(*(_whole(pl.col(name)) for name in "ab"))).to_series()
        whole = exact.cast(pl.Int64, strict=False)
        real = whole.cast(pl.Float64)
        if exact.has_nulls():
            reals = (each.struct.field("_fb_real") for each in (a, b))
            real = real.zip_with(exact.is_not_null(), calculate(symbol, *reals))
        finite = pl.when(pl.col("real").is_finite()).then("real")
        parts = pl.DataFrame({"whole": whole, "real": real})
        return parts.select(number(pl.col("whole"), finite)).to_series()

    given = a.real.is_not_null() & b.real.is_not_null()
    by_zero = {"the divisor is zero": given & (b.real == 0)} if symbol in "/%" else {}
    return Result(batchwise(apply, a, b).expr, by_zero, needed={"the result is too large": given})


def _whole(value: pl.Expr) -> pl.Expr:
    return Value(value, NUMBER).whole.cast(pl.Int128)


@define("+", "addend a, addend b", "Adds, or joins if either side is text.", ('"4" + 6', "46"))
def add(a: Value, b: Value) -> Result:
    if a.dtype == pl.String:
        return Result(a.expr + b.expr, size=a.size + b.size)
    added = _arithmetic("+", a, b, operator.add)
    if a.dtype == NUMBER:
        return added
    # Each row is joined or added, as its own types say.
    summed = batchwise(boxed, Value(added.expr, NUMBER)).expr
    return replace(added, expr=pl.coalesce(tagged(Tag.TEXT, a.text + b.text), summed))


@define("-", "number a, number b", "Subtracts.", ("7 - 2 == 5", True))
def subtract(a: Value, b: Value) -> Result:
    return _arithmetic("-", a, b, operator.sub)


@define("*", "number a, number b", "Multiplies.", ('"4" * 6 == 24', True))
def multiply(a: Value, b: Value) -> Result:
    return _arithmetic("*", a, b, operator.mul)


@define("/", "number a, number b", "Divides, and never truncates.", ("10 / 4 == 2.5", True))
def divide(a: Value, b: Value) -> Result:
    return _arithmetic("/", a, b, lambda x, y: pl.when(x % y == 0).then(x // y))


@define("%", "number a, number b", "The remainder, signed as `a` is.", ("-11 % 4 == -3", True))
def remainder(a: Value, b: Value) -> Result:
    return _arithmetic("%", a, b, lambda x, y: x.abs() % y.abs() * x.sign())


@define("~", "integer a", "The bitwise complement.", ("~7", -8))
def complement(a: Value) -> pl.Expr:
    return ~a.expr


@define("!", "boolean a", "Not. Null counts as false.", ("not null", True))
def negation(a: Value) -> pl.Expr:
    return ~a.expr.fill_null(False)


@define("&&", "boolean a, boolean b", "And.", ("true and null", False))
def both(a: Value, b: Value) -> Result:
    first = a.expr.fill_null(False)
    return Result(first & b.expr.fill_null(False), uses=[pl.lit(True), first])


@define("||", "boolean a, boolean b", "Or.", ("null or true", True))
def either(a: Value, b: Value) -> Result:
    first = a.expr.fill_null(False)
    return Result(first | b.expr.fill_null(False), uses=[pl.lit(True), ~first])


def _compare(a: Value, b: Value, operation: Operation) -> pl.Expr:
    """Null if either side is."""
    if pl.Null in (a.dtype, b.dtype):
        return pl.lit(None, pl.Boolean)
    if a.is_number:
        return pl.coalesce(operation(a.whole, b.whole), operation(a.real, b.real))
    if a.is_nested:  # As `pairing.operand` gives them.
        parts = ((a.whole, b.whole), (a.real, b.real), (a.text, b.text))
        return pl.coalesce(operation(*pair) for pair in parts)
    return operation(a.expr, b.expr)


@define("==", "equatable a, equatable b", "Equal. Null equals null.", ('"12" == 12', True))
def equal(a: Value, b: Value) -> pl.Expr:
    both_null = a.was_null & b.was_null
    return _compare(a, b, operator.eq).fill_null(both_null)


@define("!=", "equatable a, equatable b", "Not equal.", ('"x" != 12', True))
def unequal(a: Value, b: Value) -> pl.Expr:
    return ~_compare(a, b, operator.eq).fill_null(a.was_null & b.was_null)


def _define_order(symbol: str, operation: Operation, description: str, holds: bool) -> None:
    @define(symbol, "ordered a, ordered b", description, (f'"9" {symbol} 10', holds))
    def order(a: Value, b: Value) -> pl.Expr:
        return _compare(a, b, operation).fill_null(False)


_define_order("<", operator.lt, "Less than.", True)
_define_order("<=", operator.le, "At most.", True)
_define_order(">", operator.gt, "More than.", False)
_define_order(">=", operator.ge, "At least.", False)
