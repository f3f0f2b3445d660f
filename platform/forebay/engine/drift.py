"""Columns that have vanished or changed type, and the wider type that follows such a change."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

from forebay.engine.errors import Code, DefinitionError
from forebay.engine.extension import Node, node_at
from forebay.engine.formats.columns import fold
from forebay.engine.plan import Outcome, Plan
from forebay.engine.prep.rules import parse_rules
from forebay.engine.prep.tree import Reference
from forebay.engine.schema.fields import EACH, INTEGER_BITS, NESTED, Kind, show_path
from forebay.engine.schema.parse import parse_schema
from forebay.engine.transform import Transform

# Below this share of rows, values of the wrong type are mistakes rather than a change of type.
RETYPED_SHARE = 0.1


def retyped_fields(plan: Plan, outcome: Outcome) -> dict[str, str]:
    """The source column of each field that many values no longer fit."""
    often = {
        fault.field
        for fault, rows in outcome.faults.items()
        if fault.code is Code.TYPE and rows >= RETYPED_SHARE * outcome.judged
    }
    if not often:
        return {}
    transform = Transform(plan, outcome.columns)
    return {
        show_path(path): transform.source_column(path)
        for path, field in transform.root.walk()
        if show_path(path) in often and field.kind not in NESTED
    }


def vanished_keys(plan: Plan, outcome: Outcome) -> list[str]:
    """Mapped JSON keys that no record has. In other formats a missing column fails the file."""
    optional = {fold(name) for name in plan.format.optional_columns}
    gone = outcome.unfilled if plan.format.kind == "json" and outcome.unfilled else ()
    return sorted(name for name in gone if fold(name) not in optional)


def widened(definition: Node, plan: Plan, field: str, failed: Iterable[Mapping[str, Any]]) -> Node:
    """`definition` with a field in the narrowest type that also holds the failed rows' values."""
    root = parse_schema(plan.schema)
    path, old = next(((at, each) for at, each in root.walk() if show_path(at) == field), ((), root))
    definition = copy.deepcopy(definition)
    try:
        node = node_at(definition, path)
    except KeyError:
        node = {}
    if not path or "$ref" in node or "allOf" in node or not node:
        raise DefinitionError(f"{field} is defined by a class or field group. Widen it there.")

    numbers: list[Decimal] = []
    if old.kind in INTEGER_BITS or old.kind is Kind.DECIMAL:
        above = [r for r in parse_rules(plan.mapping, root) if r.path == path[: len(r.path)]]
        rule = max(above, key=lambda each: len(each.path), default=None)
        if rule and isinstance(rule.source, Reference):
            steps = (*rule.source.steps, *path[len(rule.path) :])
            values = (value for row in failed for value in _values(row, steps))
            numbers = _numbers(values, plan.format.decimal_mark)
    scale = max((-int(number.normalize().as_tuple().exponent) for number in numbers), default=0)
    scale = max(scale, old.scale)
    wider: Node = {"type": "string"}
    if numbers and old.kind in INTEGER_BITS and not scale and max(map(abs, numbers)) < 2**63:
        wider = {"type": "integer", "meta:xdmType": "long"}
    elif numbers and scale <= 18 and max(map(abs, numbers)) < 10 ** (38 - scale):
        wider = {"type": "number", "meta:xdmType": "decimal", "precision": 38, "scale": scale}
    bounds = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "enum")
    lasting = ("title", "description", *(() if wider["type"] == "string" else bounds))
    wider |= {key: node[key] for key in lasting if key in node}
    node.clear()
    node.update(wider)
    return definition


def _values(value: Any, steps: Sequence[str | int]) -> Iterator[Any]:
    if not steps:
        yield value
    elif isinstance(value, list):
        for element in value:
            yield from _values(element, steps[1:])
    elif isinstance(value, dict):
        for name, member in value.items():
            if steps[0] == EACH or fold(name) == fold(str(steps[0])):
                yield from _values(member, steps[1:])


def _numbers(values: Iterable[Any], mark: str) -> list[Decimal]:
    """None at all, unless every value is a number."""

    def plain(value: Any) -> str:
        if mark and isinstance(value, str):
            return value.replace("." if mark == "," else ",", "").replace(mark, ".")
        return str(value)

    try:
        numbers = [Decimal(plain(value)) for value in values if value is not None]
    except InvalidOperation:
        return []
    return numbers if all(n.is_finite() and abs(n.adjusted()) < 99 for n in numbers) else []
