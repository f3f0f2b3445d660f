"""Adds `meta:xdmType` to a schema's fields for display, and takes annotations away again."""

from collections.abc import Callable, Iterator
from typing import Any

from forebay.engine.errors import DefinitionError
from forebay.engine.schema.fields import Kind
from forebay.engine.schema.parse import kind_of

Node = dict[str, Any]
Place = tuple[str | int, ...]

XDM_TYPE = "meta:xdmType"


def with_types(document: Node) -> Node:
    def typed(node: Node, _: Place) -> Node:
        return node | {XDM_TYPE: name} if (name := _xdm_type(node)) else node

    return _rebuilt(document, typed)


def without_echoed_types(document: Node, stored: Node) -> Node:
    """Without those that `with_types` added to `stored`, which would pin an integer's size."""
    added: dict[Place, str] = {}

    def note(node: Node, place: Place) -> Node:
        if node.get(XDM_TYPE) != (name := _xdm_type(node)):
            added[place] = name
        return node

    def strip(node: Node, place: Place) -> Node:
        is_echo = place in added and node.get(XDM_TYPE) == added[place]
        return _without(node, XDM_TYPE) if is_echo else node

    _rebuilt(stored, note)
    return _rebuilt(document, strip)


def without_text(document: Node) -> Node:
    return _rebuilt(document, lambda node, _: _without(node, "title", "description"))


def _without(node: Node, *keys: str) -> Node:
    return {key: value for key, value in node.items() if key not in keys}


def _xdm_type(node: Node) -> str:
    """Empty where the node alone does not tell."""
    try:
        kind = kind_of(node, ())
    except DefinitionError:
        reference = node.get("$ref")
        is_shared = isinstance(reference, str) and "#" not in reference
        return "object" if is_shared or node.get("type") == "object" else ""
    return "number" if kind is Kind.DOUBLE else kind.value


def _rebuilt(node: Node, change: Callable[[Node, Place], Node], place: Place = ()) -> Node:
    """A copy in which `change` has been applied to every subschema."""

    def below(child: Any, *steps: str | int) -> Any:
        return _rebuilt(child, change, (*place, *steps)) if isinstance(child, dict) else child

    def members() -> Iterator[tuple[str, Any]]:
        for key, value in node.items():
            if key in ("properties", "definitions", "$defs") and isinstance(value, dict):
                yield key, {name: below(child, key, name) for name, child in value.items()}
            elif key in ("allOf", "anyOf", "oneOf") and isinstance(value, list):
                yield key, [below(part, key, index) for index, part in enumerate(value)]
            else:
                yield key, below(value, key) if key in ("items", "additionalProperties") else value

    return change(dict(members()), place)
