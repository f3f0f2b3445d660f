"""The syntax tree. Operators and methods are calls; `at` is an offset into the source text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches

from forebay.engine.errors import DefinitionError
from forebay.engine.schema.fields import EACH

# A field's name, an array's index, or EACH.
Step = str | int
Steps = tuple[Step, ...]


@dataclass(frozen=True)
class Literal:
    value: str | int | float | bool | None


@dataclass(frozen=True)
class Reference:
    """A path into the source row."""

    steps: Steps
    # How many leading steps were written in one `${…}`, and so may be one column's dotted name.
    braced: int = 0
    at: int = field(default=0, compare=False, repr=False)


@dataclass(frozen=True)
class Access:
    """Steps into a calculated value."""

    subject: "Node"
    steps: Steps


@dataclass(frozen=True)
class Call:
    name: str
    arguments: tuple["Node", ...]
    method: bool = False
    at: int = field(default=0, compare=False, repr=False)


Node = Literal | Reference | Access | Call


def branches(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Access):
        return (node.subject,)
    return node.arguments if isinstance(node, Call) else ()


def walk(node: Node) -> Iterator[Node]:
    yield node
    for branch in branches(node):
        yield from walk(branch)


def references(node: Node) -> list[Reference]:
    return [found for found in walk(node) if isinstance(found, Reference)]


def show_steps(steps: Steps) -> str:
    shown = ""
    for step in steps:
        if isinstance(step, int):
            shown += f"[{step}]"
        else:
            shown += step if step == EACH else "." + step.replace(".", "\\.")
    return shown.removeprefix(".")


def mistake(at: int, reason: str) -> DefinitionError:
    return DefinitionError(f"at character {at + 1}, {reason}")


def suggestion(name: str, names: Iterable[str]) -> str:
    """The end of a sentence about an unknown name: the nearest right one, or a full stop."""
    known = {known.casefold(): known for known in names}
    nearest = get_close_matches(name.casefold(), known, n=1)
    return f'. Did you mean "{known[nearest[0]]}"?' if nearest else "."
