"""Every function and operator, defined once for the compiler, the picker and the manual."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import polars as pl

from forebay.engine.errors import DefinitionError
from forebay.engine.prep.tree import Call, Literal, Node, mistake, suggestion
from forebay.engine.prep.values import Result, Value

Build = Callable[..., pl.Expr | Result]
B = TypeVar("B", bound=Build)


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str  # How the compiler converts the argument; see `Compiler._coerce`.
    default: Literal | None = None
    repeats: bool = False


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[Parameter, ...]
    build: Build
    family: str
    description: str
    example: tuple[str, object]  # An expression and its value.
    method: bool = False
    clock: bool = False  # Whether `build` takes the time of the load, and nothing else.
    volatile: bool = False  # Whether two calls that look alike give different values.
    least: int = 1  # How often the parameters that repeat must be given.
    written: str = ""  # Its parameters as people write them, if the parser changes them.

    @property
    def signature(self) -> str:
        names = [
            parameter.name + "…" * parameter.repeats + "?" * bool(parameter.default)
            for parameter in self.parameters
        ]
        subject = f"{names.pop(0)}." if self.method else ""
        return f"{subject}{self.name}({self.written or ', '.join(names)})"

    def bind(self, call: Call) -> list[tuple[Parameter, Node]]:
        """Each argument with its parameter, defaults included."""
        parameters = [parameter for parameter in self.parameters if not parameter.repeats]
        if repeated := [parameter for parameter in self.parameters if parameter.repeats]:
            times = (len(call.arguments) - len(parameters)) // len(repeated)
            parameters += repeated * max(self.least, times)
        defaults = [parameter.default for parameter in parameters[len(call.arguments) :]]
        arguments = [*call.arguments, *filter(None, defaults)]
        if len(arguments) != len(parameters):
            raise mistake(call.at, f"the arguments must fit {self.signature}.")
        return list(zip(parameters, arguments, strict=True))


FUNCTIONS: dict[str, Function] = {}


def define(
    names: str,
    parameters: str,
    description: str,
    example: tuple[str, object],
    *,
    method: bool = False,
    clock: bool = False,
    volatile: bool = False,
    least: int = 1,
    written: str = "",
    **defaults: str | int | None,
) -> Callable[[B], B]:
    """Registers a function under each of `names`. Its family is the name of its module.

    `parameters` reads `text s, count n`, and the last ones may repeat: `text values…`.
    """

    def register(build: B) -> B:
        declared = tuple(
            Parameter(
                name.removesuffix("…"),
                kind,
                Literal(defaults[name]) if name in defaults else None,
                name.endswith("…"),
            )
            for kind, name in map(str.split, filter(None, parameters.split(", ")))
        )
        family = build.__module__.rpartition(".")[2]
        for name in names.split():
            FUNCTIONS[name] = Function(
                name,
                declared,
                build,
                family,
                description,
                example,
                method,
                clock,
                volatile,
                least,
                written,
            )
        return build

    return register


def look_up(call: Call) -> Function:
    function = FUNCTIONS.get(call.name)
    if function is None:
        names = (name for name, known in FUNCTIONS.items() if known.method == call.method)
        noun = "method" if call.method else "function"
        raise mistake(call.at, f'there is no {noun} "{call.name}"{suggestion(call.name, names)}')
    if function.method != call.method:
        raise mistake(call.at, f"write this as {function.signature}.")
    return function


def per_setting(
    text: Value, setting: Value, build: Callable[[pl.Expr, str], pl.Expr], dtype: pl.DataType
) -> Result:
    """For an argument that polars wants as a constant, such as a regular expression.

    `build` raises DefinitionError for a bad one. That refuses a literal, and fails the rows of one
    that comes from the data.
    """
    if isinstance(setting.literal, str):
        return Result(build(text.expr, setting.literal))

    def apply(pairs: pl.Series) -> pl.Series:
        rows = pairs.struct.unnest().with_row_index()
        parts = []
        for (choice,), part in rows.group_by("setting"):
            try:
                value = pl.lit(None, dtype) if choice is None else build(pl.col("text"), choice)
                parts.append(part.select("index", value=value, bad=False))
            except DefinitionError:
                parts.append(part.select("index", value=pl.lit(None, dtype), bad=True))
        if not parts:
            return pl.Series(dtype=outcome)
        return pl.concat(parts).sort("index").drop("index").to_struct()

    outcome = pl.Struct({"value": dtype, "bad": pl.Boolean})
    applied = pl.struct(text=text.expr, setting=setting.expr).map_batches(apply, outcome)
    bad = applied.struct.field("bad") & text.expr.is_not_null()
    return Result(applied.struct.field("value"), {"its last argument is not valid": bad})


def per_distinct(
    function: Callable[..., object], dtype: pl.DataType, *arguments: pl.Expr
) -> pl.Expr:
    """For what polars cannot express: calls Python once per distinct row that has no null."""

    def apply(rows: pl.Series) -> pl.Series:
        frame = rows.struct.unnest()
        distinct = frame.drop_nulls().unique()
        results = pl.Series("result", [function(*row) for row in distinct.iter_rows()], dtype)
        known = distinct.with_columns(results)
        return frame.join(known, on=frame.columns, how="left", maintain_order="left")["result"]

    named = (argument.alias(str(number)) for number, argument in enumerate(arguments))
    return pl.struct(named).map_batches(apply, dtype, is_elementwise=True)
