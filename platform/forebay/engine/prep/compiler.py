"""Compiles syntax trees into the steps of a program, for rows of known types."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import polars as pl

from forebay.engine.errors import DefinitionError
from forebay.engine.prep import containers, pairing, sql_values, values
from forebay.engine.prep.fitting import fitted
from forebay.engine.prep.functions.dates import as_date_time
from forebay.engine.prep.paths import LONGEST, follow
from forebay.engine.prep.program import MAX_VALUE_BYTES, Program
from forebay.engine.prep.registry import look_up
from forebay.engine.prep.sources import Readings
from forebay.engine.prep.tree import Access, Call, Literal, Node, Reference, Steps, mistake, walk
from forebay.engine.prep.values import Result, Value
from forebay.engine.schema.fields import Field
from forebay.engine.sql_text import label_of

_LITERAL_TYPES = {str: pl.String(), int: pl.Int64(), float: pl.Float64(), bool: pl.Boolean()}


def _as_count(value: Value) -> Value | Result:
    if isinstance(value.literal, int) and 0 <= value.literal <= LONGEST:
        return value
    return Result(value.expr.clip(0, LONGEST), {"a position or length is negative": value.expr < 0})


# By a parameter's kind, what is done to its argument.
_COERCIONS: dict[str, tuple[Callable[[Value], Value | Result], ...]] = {
    "text": (values.as_text,),
    "number": (values.as_number,),
    "integer": (values.as_integer,),
    "count": (values.as_integer, _as_count),
    "boolean": (values.as_boolean,),
    "datetime": (as_date_time,),
    "array": (containers.as_array,),
    "members": (containers.as_array,),
    "keyed": (containers.as_array,),
    "texts": (containers.as_array, containers.as_texts),
    "keys": (containers.as_keys,),
    "map": (containers.as_map,),
    "plain": (values.as_plain,),
}
# And then, what is done to all the arguments of that kind together.
_JOINT_COERCIONS: dict[str, Callable[[Sequence[Value]], pairing.Paired]] = {
    "alike": pairing.alike,
    "addend": pairing.addends,
    "equatable": pairing.equatable,
    "ordered": pairing.ordered,
}


class Compiler:
    def __init__(
        self,
        columns: Mapping[str, pl.DataType],
        readings: Readings,
        now: datetime | None = None,
        zone: str = "UTC",
    ) -> None:
        self._zone = zone
        self._now = now or datetime.now(UTC)
        # A source may give a column any name, even a step's, or one that polars takes for a regex.
        self._columns = {
            name: Value(pl.col(f"source{number}"), dtype, zone=zone)
            for number, (name, dtype) in enumerate(columns.items())
        }
        self._names = [value.expr.meta.output_name() for value in self._columns.values()]
        self._program = Program(dict(zip(self._names, columns.values(), strict=True)))
        self._readings = readings
        self._compiled: dict[str, Value] = {}
        self._typed: dict[str, Value] = {}

    def output(self, node: Node, target: Field | None = None) -> Value:
        """The node's value in ordinary types, as a column of what `run` gives."""
        if isinstance(node, Reference) and target:
            for name, steps in self._readings(node):
                source = label_of(self._columns[name].dtype) if name in self._columns else None
                if source and sql_values.passes_as_text(source, steps, target):
                    return self._keep(self._columns[name], self._columns[name])
        # A pass-through must not take a value of the wrong shape for a missing one.
        value = self._read(node, True) if isinstance(node, Reference) else self._compile(node)
        return self._keep(fitted(self._column(value), target), value)

    def type_of(self, node: Node) -> pl.DataType:
        """In the language's own types."""
        return self._compile(node).dtype

    def output_as(self, node: Node, change: Callable[[Value], Value]) -> Value:
        """Like `output`, for a caller that makes its own use of the language's types."""
        value = self._column(self._compile(node))
        return self._keep(Result(change(value).expr), value)

    def _keep(self, result: Value | Result, value: Value) -> Value:
        output = self._column(self._settle(result, [value]))
        self._program.keep(output.expr)
        return output

    def run(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Takes exactly the columns that the compiler was given, in their order."""
        return self._program.run(rows.rename(dict(zip(self._columns, self._names, strict=True))))

    def _compile(self, node: Node) -> Value:
        key = repr(node)  # The node itself would take 1 for true.
        if key not in self._compiled or _is_volatile(node):
            self._compiled[key] = self._build(node)
        return self._compiled[key]

    def _build(self, node: Node) -> Value:
        match node:
            case Literal(constant):
                dtype = _LITERAL_TYPES.get(type(constant), pl.Null())
                return Value(pl.lit(constant, dtype), dtype, literal=constant, zone=self._zone)
            case Reference():
                return self._read(node)
            case Access(subject, steps):
                return self._descend(self._column(self._compile(subject)), steps)
            case Call():
                return self._call(node)

    def _read(self, reference: Reference, strict: bool = False) -> Value:
        found = [
            self._descend(self._source(name), steps, strict)
            for name, steps in self._readings(reference)
            if name in self._columns
        ]
        if len(found) <= 1:
            return found[0] if found else self._compile(Literal(None))
        return self._settle(pl.coalesce(value.expr for value in pairing.alike(found)), [])

    def _source(self, name: str) -> Value:
        value = self._columns[name]
        if not (source := label_of(value.dtype)):
            return value
        if name not in self._typed:
            read = self._settle(sql_values.reading(value, source), [])
            typed = self._settle(sql_values.in_own_type(read, source), [])
            self._typed[name] = replace(typed, spelling=sql_values.as_spelled(value, source))
        return self._typed[name]

    def _descend(self, value: Value, steps: Steps, strict: bool = False) -> Value:
        if not steps:
            return value
        return self._settle(follow(value.expr, value.dtype, steps, strict), [value])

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
            failure, _ = self._program.add(pl.coalesce(failures), is_reason=True)
        return Value(column, dtype, failure, zone=self._zone)

    def _column(self, value: Value) -> Value:
        if value.expr.meta.is_column():
            return value
        return replace(value, expr=self._program.add(value.expr)[0])


def _is_volatile(node: Node) -> bool:
    return any(isinstance(each, Call) and look_up(each).volatile for each in walk(node))
