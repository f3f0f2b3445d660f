"""Works out which source columns a mapping reads, and the shape that it expects of each."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from forebay.engine.dynamic import DYNAMIC, with_leaves
from forebay.engine.errors import DefinitionError
from forebay.engine.formats.base import FormatKind
from forebay.engine.prep.registry import look_up
from forebay.engine.prep.tree import Access, Call, Literal, Node, Reference, Steps, show_steps
from forebay.engine.schema.fields import EACH

# In a shape, DYNAMIC stands for a part that is read whole, in whatever type the source has. These
# two stand for a part of which less is asked: whether it is there, and how many members it has.
PRESENCE, LENGTH = pl.Null(), pl.UInt32()


def fold(name: str) -> str:
    """Columns match by name, whatever their letter case or surrounding spaces."""
    return name.strip().casefold()


@dataclass(frozen=True)
class Readings:
    """Settles whether `${a.b}` is the column `a.b`, or the field `b` of the column `a`."""

    kind: FormatKind
    known: frozenset[str] | None

    @property
    def is_flat(self) -> bool:
        return self.kind not in ("json", "parquet", "table")

    def __call__(self, reference: Reference) -> list[tuple[str, Steps]]:
        """Columns, each with the steps below it. The first that holds a value is taken."""
        steps = reference.steps
        nested = (str(steps[0]), steps[1:])
        # A table has nothing to descend into, so there the braces are not needed.
        flat = self.is_flat and all(isinstance(s, str) and s != EACH for s in steps)
        length = len(steps) if flat else reference.braced
        if length < 2:
            return [nested]
        dotted = (".".join(map(str, steps[:length])), steps[length:])
        if self.known is not None:
            return [dotted if fold(dotted[0]) in self.known else nested]
        return [dotted] if flat else [dotted, nested]


def readings(kind: FormatKind, columns: Collection[str] | None = None) -> Readings:
    return Readings(kind, None if columns is None else frozenset(map(fold, columns)))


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


def _argument_shape(call: Call, index: int, kind: str, result: Any) -> Any:
    """No more is read than the result needs, so that what it drops is not stored."""
    if kind == "alike" and len(call.arguments) == 1:
        return pl.List(result) if _is_container(result) else DYNAMIC
    if kind == "equatable" and Literal(None) in call.arguments:
        return PRESENCE
    if kind == "member":
        return _member(result, call.arguments[index - 1])
    if kind == "members":
        return pl.List(_member(_item(result), call.arguments[index - 1]))
    if kind == "keyed":
        field, whole = call.arguments[1], _member(result, call)
        if isinstance(field, Literal) and isinstance(whole, pl.Struct):
            return pl.List(merge(whole, pl.Struct({str(field.value): DYNAMIC}), ()))
        return pl.List(DYNAMIC)
    shapes = {
        "alike": result,
        "element": _item(result),
        "array": pl.List(_item(result)),
        "texts": pl.List(DYNAMIC),
        "map": pl.Map(pl.String, DYNAMIC),
        "present": PRESENCE,
        "measured": LENGTH,
    }
    return shapes.get(kind, DYNAMIC)


def _is_container(shape: Any) -> bool:
    return bool(shape.is_nested()) and shape != DYNAMIC


def _item(shape: Any) -> Any:
    return shape.inner if isinstance(shape, pl.List) else DYNAMIC


def _member(shape: Any, key: Node) -> Any:
    if isinstance(shape, pl.Map):
        return shape.value
    if isinstance(shape, pl.Struct) and isinstance(key, Literal):
        return shape.to_schema().get(str(key.value), DYNAMIC)
    return DYNAMIC


def around(shape: Any, steps: Steps) -> Any:
    """The shape of a value that has `shape` at `steps`."""
    if not steps:
        return shape
    step, rest = steps[0], steps[1:]
    if step == EACH:
        return pl.List(around(_item(shape), rest))
    if isinstance(step, int):
        return pl.List(around(shape, rest))
    return pl.Struct({step: around(shape, rest)})


def merge(first: Any, second: Any, path: Steps) -> Any:
    """One shape that serves two uses of the same source field."""
    if DYNAMIC in (first, second):
        return DYNAMIC
    for weak in (PRESENCE, LENGTH):
        if weak in (first, second):
            other = second if first == weak else first
            # To count an object's members, all of them must be read.
            counted = weak == LENGTH and isinstance(other, pl.Struct)
            return pl.Map(pl.String, DYNAMIC) if counted else other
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
            members[name] = merge(members.get(name, PRESENCE), shape, (*path, name))
        return pl.Struct(members)
    if isinstance(first, pl.List) and isinstance(second, pl.List):
        return pl.List(merge(first.inner, second.inner, (*path, EACH)))
    if first != second:
        uses = f"both as {shape_name(first)} and as {shape_name(second)}"
        raise DefinitionError(f'the source "{show_steps(path)}" is read {uses}.')
    return first


def for_reader(shape: Any, read: Readings) -> pl.DataType:
    """The cells of a delimited file or a sheet are all text."""
    return with_leaves(
        shape, lambda leaf: pl.String() if read.is_flat or leaf == pl.String else DYNAMIC
    )


def shape_name(shape: object) -> str:
    if isinstance(shape, pl.List):
        return "an array"
    return "an object" if isinstance(shape, pl.Struct | pl.Map) else "a single value"
