"""Operators, and the brackets that make or index an array or object."""

import operator
from collections.abc import Callable

import polars as pl

from forebay.engine.errors import DefinitionError
from forebay.engine.prep.registry import define
from forebay.engine.prep.values import Result, Value, number

Operation = Callable[[pl.Expr, pl.Expr], pl.Expr]


def _arithmetic(a: Value, b: Value, on_whole: Operation, on_real: Operation) -> Result:
    exact = on_whole(a.whole.cast(pl.Int128), b.whole.cast(pl.Int128))
    whole = exact.cast(pl.Int64, strict=False)
    real = pl.coalesce(whole.cast(pl.Float64), on_real(a.real, b.real))
    overflow = (exact.is_not_null() & whole.is_null()) | real.is_infinite()
    return Result(number(whole, real), {"the result is too large": overflow})


def _division(a: Value, b: Value, on_whole: Operation, on_real: Operation) -> Result:
    result = _arithmetic(a, b, on_whole, on_real)
    by_zero = a.expr.is_not_null() & (b.real == 0)
    return Result(result.expr, {"the divisor is zero": by_zero, **result.fails})


def _remainder(a: pl.Expr, b: pl.Expr) -> pl.Expr:
    return a.abs() % b.abs() * a.sign()


@define("+", "addend a, addend b", "Adds, or joins if either side is text.", ('"4" + 6', "46"))
def add(a: Value, b: Value) -> Result:
    if a.dtype == pl.String:
        return Result(a.expr + b.expr, size=a.size + b.size)
    return _arithmetic(a, b, operator.add, operator.add)


@define("-", "number a, number b", "Subtracts.", ("7 - 2 == 5", True))
def subtract(a: Value, b: Value) -> Result:
    return _arithmetic(a, b, operator.sub, operator.sub)


@define("*", "number a, number b", "Multiplies.", ('"4" * 6 == 24', True))
def multiply(a: Value, b: Value) -> Result:
    return _arithmetic(a, b, operator.mul, operator.mul)


@define("/", "number a, number b", "Divides, and never truncates.", ("10 / 4 == 2.5", True))
def divide(a: Value, b: Value) -> Result:
    return _division(a, b, lambda x, y: pl.when(x % y == 0).then(x // y), operator.truediv)


@define("%", "number a, number b", "The remainder, signed as `a` is.", ("-11 % 4 == -3", True))
def remainder(a: Value, b: Value) -> Result:
    return _division(a, b, _remainder, _remainder)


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


@define("[…]", "element values…", "An array.", ('["a", null]', ["a", None]))
def array(*values: Value) -> pl.Expr:
    if not values:
        return pl.lit([], pl.List(pl.Null))
    # concat_list would splice an array into the result, so each value is wrapped first.
    boxes = pl.concat_list(pl.struct(value=value.expr.cast(_common(values))) for value in values)
    return boxes.list.eval(pl.element().struct.field("value"))


def _common(values: tuple[Value, ...]) -> pl.DataType:
    empty = (pl.Null, pl.List(pl.Null))
    types = [value.dtype for value in values]
    return next((t for t in types if t not in empty), max(types, key=lambda t: t != pl.Null))


@define(
    "{…}", "plain pairs…", "An object. The first of repeated keys wins.", ('{"k": 1}', {"k": 1})
)
def make_object(*pairs: Value) -> pl.Expr:
    members: dict[str, pl.Expr] = {}
    for key, value in zip(pairs[::2], pairs[1::2], strict=True):
        if not isinstance(key.literal, str):
            raise DefinitionError("an object's keys must be text in quotes.")
        members.setdefault(key.literal, value.expr.alias(key.literal))
    return pl.struct(members.values()) if members else pl.lit({}, pl.Struct({}))


@define("…[…]", "container subject, text key", "An element or entry.", ("[4, 5][0 + 1]", 5))
def element(subject: Value, key: Value) -> pl.Expr | Result:
    if isinstance(subject.dtype, pl.Map):
        return subject.expr.map.get(key.expr)
    if isinstance(subject.dtype, pl.List):
        index = key.expr.cast(pl.UInt32, strict=False)
        bad = key.expr.is_not_null() & index.is_null()
        found = subject.expr.list.get(index, null_on_oob=True)
        return Result(found, {"an index is not a whole number, 0 or more": bad})
    if isinstance(subject.dtype, pl.Struct) and subject.is_nested:
        return pl.coalesce(
            pl.when(key.expr == member.name).then(subject.expr.struct[position])
            for position, member in enumerate(subject.dtype.fields)
        )
    raise DefinitionError("only an array, object or map can be indexed.")
