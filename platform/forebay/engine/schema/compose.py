"""Resolves `$ref` and `allOf`, so that a class and its field groups become one tree."""

from collections.abc import Mapping
from typing import Any

from forebay.engine.errors import DefinitionError
from forebay.engine.schema.fields import EACH, MAX_DEPTH, MAX_FIELDS, Path, show_path
from forebay.engine.schema.standard import STANDARD

Node = dict[str, Any]

_ANNOTATIONS = (
    *("title", "description", "$id", "$schema", "$comment", "examples", "default"),
    "meta:intendedToExtend",
)


def flatten(document: object, library: Mapping[str, Node] | None = None) -> Node:
    """`document` with every reference resolved, from itself, `library` or the standard set."""
    if not isinstance(document, dict):
        raise DefinitionError("A schema must be a JSON object.")
    return _Resolver({**(library or {}), **STANDARD}).resolve(document, document, (), 0)


def extended(definition: Node, library: Mapping[str, Node]) -> list[str]:
    """The class, behaviour and field groups of a definition that `flatten` accepts."""
    found = []
    reference = str(definition.get("$ref"))
    if shared := STANDARD.get(reference) or library.get(reference):
        found += [reference, *extended(shared, library)]
    for part in definition.get("allOf", []):
        found += extended(part, library)
    return list(dict.fromkeys(found))


class _Resolver:
    def __init__(self, library: Mapping[str, Node]) -> None:
        self.library = library
        # References can multiply a small document without bound.
        self.budget = 5 * MAX_FIELDS

    def resolve(self, node: object, document: Node, path: Path, hops: int) -> Node:
        where = f"Field {show_path(path)}" if path else "The schema"
        self.budget -= 1
        if self.budget < 0:
            raise DefinitionError(f"A schema may have at most {MAX_FIELDS:,} fields.")
        if len(path) > MAX_DEPTH or hops > 3 * MAX_DEPTH:
            raise DefinitionError(f"{where} refers to itself or nests over {MAX_DEPTH} levels.")
        if not isinstance(node, dict):
            raise DefinitionError(f"{where} must be described by a JSON object.")
        for key, shape in (("properties", dict), ("allOf", list), ("required", list)):
            if not isinstance(node.get(key, shape()), shape):
                noun = "an object" if shape is dict else "a list"
                raise DefinitionError(f'{where}: "{key}" must be {noun}.')
        if not all(isinstance(name, str) for name in node.get("required", [])):
            raise DefinitionError(f'{where}: "required" must list field names.')

        node = _without_null(node)
        own = {k: v for k, v in node.items() if k not in ("$ref", "allOf", "definitions", "$defs")}
        if "properties" in own:
            own["properties"] = {
                name: self.resolve(child, document, (*path, name), hops)
                for name, child in own["properties"].items()
            }
        for key in ("items", "additionalProperties"):
            if isinstance(own.get(key), dict):
                own[key] = self.resolve(own[key], document, (*path, EACH), hops)

        parts = [self.resolve(part, document, path, hops + 1) for part in node.get("allOf", [])]
        if "$ref" in node:
            parts.insert(0, self.resolve(*self.follow(node["$ref"], document), path, hops + 1))
        merged: Node = {}
        for part in parts:
            merged = _merge(merged, {k: v for k, v in part.items() if k not in _ANNOTATIONS}, path)
        return _merge(merged, own, path)

    def follow(self, reference: object, document: Node) -> tuple[object, Node]:
        """What a reference names, and the document that it is in. Nothing is ever fetched."""
        address, _, pointer = str(reference).partition("#")
        try:
            document = self.library[address] if address else document
            target: Any = document
            for step in pointer.split("/")[1:]:
                target = target[step.replace("~1", "/").replace("~0", "~")]
        except (KeyError, TypeError):
            message = f"{reference} is not a known class, field group or definition."
            raise DefinitionError(message) from None
        return target, document


def _without_null(node: Node) -> Node:
    """Null equals absent, so "this or null", as schema generators write an option, is this."""
    for key in ("anyOf", "oneOf"):
        if isinstance(node.get(key), list):
            options = [option for option in node[key] if option != {"type": "null"}]
            if len(options) == 1:
                rest = {name: value for name, value in node.items() if name != key}
                return rest | {"allOf": [*node.get("allOf", []), *options]}
    return node


def _merge(first: Node, second: Node, path: Path) -> Node:
    merged = first | second
    for key in first.keys() & second.keys():
        if key == "properties":
            merged[key] = first[key] | {
                name: _merge(first[key].get(name, {}), child, (*path, name))
                for name, child in second[key].items()
            }
        elif key == "required":
            merged[key] = list(dict.fromkeys(first[key] + second[key]))
        elif isinstance(first[key], dict) and isinstance(second[key], dict):
            merged[key] = _merge(first[key], second[key], (*path, EACH))
        elif first[key] != second[key] and path and key not in _ANNOTATIONS:
            raise DefinitionError(
                f'Field {show_path(path)} is defined twice, with a different "{key}".'
            )
    return merged
