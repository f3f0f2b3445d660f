"""Works out which source columns a mapping reads, and the shape that it expects of each."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import polars as pl

from forebay.engine.errors import DefinitionError
from forebay.engine.formats.base import FormatKind
from forebay.engine.prep.registry import look_up
from forebay.engine.prep.tree import Access, Call, Literal, Node, Reference, Steps, show_steps
from forebay.engine.schema.fields import EACH

# The places that a reference may mean, each a column and the steps below it. The first that holds
# a value is taken.
Readings = Callable[[Reference], list[tuple[str, Steps]]]

# In a shape, Null stands for a part that the mapping would take in any shape.
ANY = pl.Null()


def fold(name: str) -> str:
    """Columns match by name, whatever their letter case or surrounding spaces."""
    return name.strip().casefold()


def readings(kind: FormatKind, columns: Collection[str] | None = None) -> Readings:
    """Settles whether `${a.b}` is the column `a.b`, or the field `b` of the column `a`."""
    known = None if columns is None else {fold(column) for column in columns}

    def read(reference: Reference) -> list[tuple[str, Steps]]:
        steps = reference.steps
        nested = (str(steps[0]), steps[1:])
        # A delimited file has nothing to descend into, so there the braces are not needed.
        flat = kind == "delimited" and all(isinstance(s, str) and s != EACH for s in steps)
        length = len(steps) if flat else reference.braced
        if length < 2:
            return [nested]
        dotted = (".".join(map(str, steps[:length])), steps[length:])
        if known is not None:
            return [dotted if fold(dotted[0]) in known else nested]
        return [dotted] if flat else [dotted, nested]

    return read


def demands(node: Node, shape: pl.DataType) -> Iterator[tuple[Reference, pl.DataType]]:
    """Each reference in a node, with the shape that it needs for the node to have `shape`."""
    match node:
        case Reference():
            yield node, shape
        case Access(subject, steps):
            yield from demands(subject, around(shape, steps))
        case Call():
            bound = look_up(node).bind(node)
            for index, (parameter, argument) in enumerate(bound):
                yield from demands(argument, _argument_shape(node, index, parameter.kind, shape))


def _argument_shape(call: Call, index: int, kind: str, result: pl.DataType) -> Any:
    if kind == "alike":
        return pl.List(result) if len(call.arguments) == 1 else result
    if kind == "array":
        return pl.List(ANY)
    if kind == "element":
        return result.inner if isinstance(result, pl.List) else ANY
    if kind == "container":
        # A key that is calculated as a number indexes an array.
        key = call.arguments[1]
        is_number = isinstance(key, Call) and key.name in ("+", "-", "*", "/", "%", "instr")
        return pl.List(result) if is_number else pl.Map(pl.String, result)
    if call.name == "{…}" and index % 2 and isinstance(key := call.arguments[index - 1], Literal):
        if isinstance(result, pl.Map):
            return result.value
        return result.to_schema().get(str(key.value), ANY) if isinstance(result, pl.Struct) else ANY
    return ANY


def around(shape: Any, steps: Steps) -> Any:
    """The shape of a value that has `shape` at `steps`."""
    if not steps:
        return shape
    step, rest = steps[0], steps[1:]
    if step == EACH:
        return pl.List(around(shape.inner if isinstance(shape, pl.List) else ANY, rest))
    if isinstance(step, int):
        return pl.List(around(shape, rest))
    return pl.Struct({step: around(shape, rest)})


def merge(first: Any, second: Any, path: Steps) -> Any:
    """One shape that serves two uses of the same source field."""
    if first == ANY or second == ANY:
        return second if first == ANY else first
    if isinstance(first, pl.Struct) and isinstance(second, pl.Map):
        first, second = second, first
    if isinstance(first, pl.Map) and isinstance(second, pl.Map | pl.Struct):
        value = first.value
        for other in [second.value] if isinstance(second, pl.Map) else second.to_schema().values():
            value = merge(value, other, (*path, EACH))
        return pl.Map(pl.String, value)
    if isinstance(first, pl.Struct) and isinstance(second, pl.Struct):
        members = dict(first.to_schema())
        for name, shape in second.to_schema().items():
            members[name] = merge(members.get(name, ANY), shape, (*path, name))
        return pl.Struct(members)
    if isinstance(first, pl.List) and isinstance(second, pl.List):
        return pl.List(merge(first.inner, second.inner, (*path, EACH)))
    if first != second:
        uses = f"both as {shape_name(first)} and as {shape_name(second)}"
        raise DefinitionError(f'the source "{show_steps(path)}" is read {uses}.')
    return first


def with_text(shape: Any) -> pl.DataType:
    """With text wherever any shape would do."""
    if isinstance(shape, pl.List):
        return pl.List(with_text(shape.inner))
    if isinstance(shape, pl.Map):
        return pl.Map(pl.String, with_text(shape.value))
    if isinstance(shape, pl.Struct):
        return pl.Struct({member.name: with_text(member.dtype) for member in shape.fields})
    return pl.String()


def shape_name(shape: object) -> str:
    if isinstance(shape, pl.List):
        return "an array"
    return "an object" if isinstance(shape, pl.Struct | pl.Map) else "a single value"
