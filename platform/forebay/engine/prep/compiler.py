"""Compiles syntax trees into the steps of a program, for rows of known types."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import polars as pl

from forebay.engine.errors import DefinitionError
from forebay.engine.prep import values
from forebay.engine.prep.functions.dates import as_date_time
from forebay.engine.prep.program import MAX_VALUE_BYTES, Program
from forebay.engine.prep.registry import look_up
from forebay.engine.prep.sources import Readings
from forebay.engine.prep.tree import Access, Call, Literal, Node, Reference, Steps, mistake
from forebay.engine.prep.values import Result, Value
from forebay.engine.schema.fields import EACH

_LITERAL_TYPES = {str: pl.String(), int: pl.Int64(), float: pl.Float64(), bool: pl.Boolean()}
_LONGEST = 2**31 - 1


def _as_count(value: Value) -> Value | Result:
    if isinstance(value.literal, int) and 0 <= value.literal <= _LONGEST:
        return value
    return Result(
        value.expr.clip(0, _LONGEST), {"a position or length is negative": value.expr < 0}
    )


# By a parameter's kind, what is done to its argument.
_COERCIONS: dict[str, tuple[Callable[[Value], Value | Result], ...]] = {
    "text": (values.as_text,),
    "number": (values.as_number,),
    "integer": (values.as_integer,),
    "count": (values.as_integer, _as_count),
    "boolean": (values.as_boolean,),
    "datetime": (as_date_time,),
    "array": (values.as_array,),
    "plain": (values.as_plain,),
    "element": (values.as_plain,),
}


def _addends(pair: Sequence[Value]) -> Sequence[Value | Result]:
    joins = any(value.dtype == pl.String for value in pair)
    return [values.as_text(value) if joins else values.as_number(value) for value in pair]


def _elements(items: Sequence[Value]) -> Sequence[Value | Result]:
    if all(item.is_number for item in items) and len({item.dtype for item in items}) > 1:
        return [values.as_text(item) for item in items]
    return values.alike(items)


# And then, what is done to all the arguments of that kind together.
_JOINT_COERCIONS: dict[str, Callable[[Sequence[Value]], Sequence[Value | Result]]] = {
    "alike": values.alike,
    "element": _elements,
    "addend": _addends,
    "equatable": values.comparable,
    "ordered": values.comparable,
}


class Compiler:
    def __init__(
        self, columns: Mapping[str, pl.DataType], readings: Readings, now: datetime | None = None
    ) -> None:
        self._now = now or datetime.now(UTC)
        # A source may give a column any name, even a step's, or one that polars takes for a regex.
        self._columns = {
            name: Value(pl.col(f"source{number}"), dtype)
            for number, (name, dtype) in enumerate(columns.items())
        }
        self._names = [value.expr.meta.output_name() for value in self._columns.values()]
        self._program = Program(dict(zip(self._names, columns.values(), strict=True)))
        self._readings = readings
        self._compiled: dict[str, Value] = {}

    def output(self, node: Node) -> Value:
        """The node's value, as a column of what `run` gives."""
        value = self._compile(node)
        output = self._column(self._settle(values.as_plain(value), [value]))
        self._program.keep(output.expr)
        return output

    def run(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Takes exactly the columns that the compiler was given, in their order."""
        return self._program.run(rows.rename(dict(zip(self._columns, self._names, strict=True))))

    def _compile(self, node: Node) -> Value:
        key = repr(node)  # The node itself would take 1 for true.
        if key not in self._compiled:
            self._compiled[key] = self._build(node)
        return self._compiled[key]

    def _build(self, node: Node) -> Value:
        match node:
            case Literal(constant):
                dtype = _LITERAL_TYPES.get(type(constant), pl.Null())
                return Value(pl.lit(constant, dtype), dtype, literal=constant)
            case Reference():
                return self._read(node)
            case Access(subject, steps):
                return self._descend(self._column(self._compile(subject)), steps)
            case Call():
                return self._call(node)

    def _read(self, reference: Reference) -> Value:
        found = [
            self._descend(self._columns[name], steps)
            for name, steps in self._readings(reference)
            if name in self._columns
        ]
        if len(found) <= 1:
            return found[0] if found else self._compile(Literal(None))
        return self._settle(pl.coalesce(value.expr for value in found), [])

    def _descend(self, value: Value, steps: Steps) -> Value:
        return self._settle(_path(value.expr, value.dtype, steps), [value]) if steps else value

    def _call(self, call: Call) -> Value:
        function = look_up(call)
        bound = function.bind(call)
        arguments = [self._compile(argument) for _, argument in bound]
        if function.clock:
            arguments = [Value(pl.lit(self._now), pl.Datetime("us", "UTC"))]
        try:
            arguments = self._coerce(
                call.name, [parameter.kind for parameter, _ in bound], arguments
            )
            # polars does not stretch a literal subject to the length of the other arguments.
            arguments[:1] = map(self._column, arguments[:1])
            result = function.build(*arguments)
            if isinstance(result, Result) and result.size is not None:
                return self._bounded(call.name, function.build, arguments, result.size)
            return self._settle(result, arguments, call.name)
        except DefinitionError as error:
            raise mistake(call.at, str(error)) from None
        except pl.exceptions.PolarsError:
            raise mistake(call.at, f"{call.name} cannot take values of these types.") from None

    def _coerce(self, name: str, kinds: list[str], arguments: list[Value]) -> list[Value]:
        for index, kind in enumerate(kinds):
            for coercion in _COERCIONS.get(kind, ()):
                value = arguments[index]
                arguments[index] = self._settle(coercion(value), [value], name)
        for kind in _JOINT_COERCIONS.keys() & kinds:
            places = [index for index, found in enumerate(kinds) if found == kind]
            given = [arguments[index] for index in places]
            for index, value, new in zip(places, given, _JOINT_COERCIONS[kind](given), strict=True):
                if kind == "equatable" and isinstance(new, Result):
                    arguments[index] = replace(self._settle(new.expr, [value]), original=value)
                else:
                    arguments[index] = self._settle(new, [value])
        return arguments

    def _bounded(
        self, name: str, build: Callable[..., pl.Expr | Result], given: list[Value], size: pl.Expr
    ) -> Value:
        """Calls a function with nulls in the rows whose result would be too large."""
        fits, _ = self._program.add(size.fill_null(0) <= MAX_VALUE_BYTES)
        expected, _ = self._program.add(pl.when(fits).then(size).otherwise(0))
        arguments = [
            value
            if index and value.literal is not None
            else replace(value, expr=pl.when(fits).then(value.expr))
            for index, value in enumerate(given)
        ]
        result = build(*arguments)
        assert isinstance(result, Result)
        fails = {f"the result would be over {MAX_VALUE_BYTES >> 20} MB": ~fits, **result.fails}
        return self._settle(replace(result, fails=fails, size=expected), given, name)

    def _settle(
        self, result: Value | Result | pl.Expr, arguments: Sequence[Value], name: str = ""
    ) -> Value:
        """Makes a step of the result, and another of the first failure that leads to it."""
        if isinstance(result, Value):
            return result
        if isinstance(result, pl.Expr):
            result = Result(result)
        failures = [
            argument.failure
            if result.uses is None
            else pl.when(result.uses[index]).then(argument.failure)
            for index, argument in enumerate(arguments)
            if argument.failure is not None
        ]
        where = f"in {name}, " if name.isidentifier() else ""
        failures += [pl.when(rows).then(pl.lit(where + why)) for why, rows in result.fails.items()]
        column, dtype = self._program.add(result.expr, result.size)
        for why, rows in result.needed.items():
            failures.append(pl.when(rows & column.is_null()).then(pl.lit(where + why)))
        failure = None
        if len(failures) == 1 and failures[0].meta.is_column():
            failure = failures[0]
        elif failures:
            failure, _ = self._program.add(pl.coalesce(failures))
        return Value(column, dtype, failure)

    def _column(self, value: Value) -> Value:
        if value.expr.meta.is_column():
            return value
        return replace(value, expr=self._program.add(value.expr)[0])


def _path(value: pl.Expr, dtype: object, steps: Steps) -> pl.Expr:
    """What lies at `steps` below a value. A path that leads nowhere gives null."""
    if not steps:
        return value
    step, rest = steps[0], steps[1:]
    if isinstance(dtype, pl.Map) and step == EACH:
        return _path(value.map.values(), pl.List(dtype.value), steps)
    if isinstance(dtype, pl.List) and step == EACH:
        return value.list.eval(_path(pl.element(), dtype.inner, rest)) if rest else value
    if isinstance(dtype, pl.List) and isinstance(step, int):
        return _path(value.list.get(min(step, _LONGEST), null_on_oob=True), dtype.inner, rest)
    if isinstance(dtype, pl.Map) and isinstance(step, str):
        return _path(value.map.get(step), dtype.value, rest)
    if isinstance(dtype, pl.Struct):
        for position, member in enumerate(dtype.fields):
            if member.name == step:
                return _path(value.struct[position], member.dtype, rest)
    return pl.when(value.is_null()).then(None)
