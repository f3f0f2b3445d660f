"""Writes a field back as JSON Schema."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

from forebay.engine.errors import DefinitionError
from forebay.engine.schema.fields import INTEGER_BITS, Field, Kind

Node = dict[str, Any]

_TYPES: dict[Kind, Node] = {
    **{kind: {"type": "integer", "meta:xdmType": kind.value} for kind in INTEGER_BITS},
    **{kind: {"type": "string", "format": kind.value} for kind in (Kind.DATE, Kind.DATETIME)},
    Kind.DOUBLE: {"type": "number"},
    Kind.DECIMAL: {"type": "number", "meta:xdmType": "decimal"},
    Kind.MAP: {"type": "object"},
}
_BOUNDS = {
    "minimum": "minimum",
    "maximum": "maximum",
    "exclusive_minimum": "exclusiveMinimum",
    "exclusive_maximum": "exclusiveMaximum",
}
_HOLDERS = {Kind.OBJECT: "properties", Kind.ARRAY: "items", Kind.MAP: "additionalProperties"}
# What a Field says. Any other keyword, such as a title or an enum's labels, is left as it is.
_SPELT = {
    *("type", "meta:xdmType", "format", "enum", "const", "pattern", "precision", "scale"),
    *("minLength", "maxLength", "minItems", "maxItems", *_BOUNDS.values()),
}


def holder(kind: Kind) -> str:
    """The keyword under which a field of that kind has its members."""
    return _HOLDERS.get(kind, "")


def respelt(node: Node, old: Field | None, new: Field, description: str) -> Node:
    """`node`, which said `old`, saying `new`. Its members stay unless its kind changes."""
    if old and _bare(old) == _bare(new):
        node = dict(node)
    elif old and old.kind is new.kind:
        node = _own(new) | {key: node[key] for key in node if key not in _SPELT}
    else:
        gone = {*_SPELT, *_HOLDERS.values(), "required"}
        node = _spell(new) | {key: node[key] for key in node if key not in gone}
    node.pop("description", None)
    return node | ({"description": description} if description else {})


def exact_number(value: Decimal) -> int | float:
    if value == value.to_integral_value():
        return int(value)
    if Decimal(str(float(value))) != value:
        raise DefinitionError(f"{value} has more digits than a schema can hold. Use at most 15.")
    return float(value)


def _bare(field: Field) -> Field:
    return replace(field, name="", required=False, children=(), item=None)


def _spell(field: Field) -> Node:
    node = _own(field)
    if field.item:
        node[holder(field.kind)] = _spell(field.item)
    if field.children:
        node["properties"] = {child.name: _spell(child) for child in field.children}
    return node


def _own(field: Field) -> Node:
    length = "Items" if field.kind is Kind.ARRAY else "Length"
    said = {
        "format": field.format,
        "enum": field.enum and list(field.enum),
        "pattern": field.pattern,
        f"min{length}": field.min_length,
        f"max{length}": field.max_length,
    }
    if field.kind is Kind.DECIMAL:
        said |= {"precision": field.precision, "scale": field.scale}
    node = dict(_TYPES.get(field.kind, {"type": field.kind.value}))
    for name, keyword in _BOUNDS.items():
        if (bound := getattr(field, name)) is not None:
            node[keyword] = exact_number(bound)
    return node | {key: value for key, value in said.items() if value is not None}
