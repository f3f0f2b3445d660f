"""Reads a JSON Schema document into fields, refusing whatever would not be enforced."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

import polars as pl

from forebay.engine.errors import DefinitionError
from forebay.engine.schema.compose import flatten
from forebay.engine.schema.fields import (
    EACH,
    HIDDEN_PREFIX,
    INTEGER_BITS,
    MAX_FIELDS,
    NESTED,
    NUMERIC,
    Field,
    Kind,
    Path,
    show_path,
)

Node = dict[str, Any]

_TEMPORAL = (Kind.DATE, Kind.DATETIME)
FORMATS = ("uri", "uri-reference", "email", "uuid")
# Ignoring one of these would let through rows that the schema's author meant to stop.
_UNENFORCED = (
    *("oneOf", "anyOf", "not", "if", "multipleOf", "patternProperties", "propertyNames"),
    *("dependencies", "dependentRequired", "dependentSchemas", "contains", "prefixItems"),
    *("uniqueItems", "minProperties", "maxProperties"),
)


def parse_schema(document: object) -> Field:
    """The root of a schema. Raises DefinitionError, naming the field at fault."""
    node = flatten(document)
    if not node.get("properties"):
        raise DefinitionError('A schema needs at least one field under "properties".')
    root = _field(node, ())
    if root.kind is not Kind.OBJECT:
        raise DefinitionError('A schema must have "type": "object" at its top.')
    if sum(1 for _ in root.walk()) > MAX_FIELDS:
        raise DefinitionError(f"A schema may have at most {MAX_FIELDS:,} fields.")
    for child in root.children:
        if child.name.startswith(HIDDEN_PREFIX):
            raise _refusal((child.name,), f"names that start with {HIDDEN_PREFIX} are reserved")
    return root


def _refusal(path: Path, reason: str) -> DefinitionError:
    return DefinitionError(f"{f'Field {show_path(path)}' if path else 'Schema'}: {reason}.")


def _field(node: Node, path: Path) -> Field:
    for keyword in _UNENFORCED:
        if node.get(keyword):
            raise _refusal(path, f'Forebay cannot enforce "{keyword}"; remove it')
    field = Field(path[-1] if path else "", kind_of(node, path))
    if field.kind is Kind.OBJECT:
        return replace(field, children=_children(node, path))
    if field.kind is Kind.MAP:
        return replace(field, item=_field(node["additionalProperties"], (*path, EACH)))
    if field.kind is Kind.ARRAY:
        if not isinstance(node.get("items"), dict):
            raise _refusal(path, 'an array needs one element type under "items"')
        field = replace(field, item=_field(node["items"], (*path, EACH)))
        return _with_lengths(field, node, path, "minItems", "maxItems")
    if field.kind is Kind.STRING:
        field = _with_lengths(_with_text_rules(field, node, path), node, path)
    if field.kind is Kind.DECIMAL:
        precision, scale = _count(node, "precision", path), _count(node, "scale", path) or 0
        if not precision or precision > 38 or scale > precision:
            raise _refusal(path, 'a decimal needs a "precision" of 1 to 38, at least its "scale"')
        field = replace(field, precision=precision, scale=scale)
    if field.kind in NUMERIC:
        field = _with_bounds(field, node, path)
    return replace(field, enum=_enum(field.kind, node, path))


def kind_of(node: Node, path: Path) -> Kind:
    declared = node.get("type") or _implied_type(node)
    if isinstance(declared, list):
        # Null equals absent, so ["string", "null"] is a string.
        types = [name for name in declared if name != "null"]
        declared = types[0] if len(types) == 1 else None
    named = node.get("meta:xdmType")
    if named == "decimal":
        return Kind.DECIMAL
    match declared:
        case "string":
            return Kind(node["format"]) if node.get("format") in _TEMPORAL else Kind.STRING
        case "number":
            return Kind.DOUBLE
        case "integer":
            return Kind(named) if named in list(INTEGER_BITS) else _integer_kind(node, path)
        case "boolean" | "array":
            return Kind(declared)
        case "object" if node.get("properties"):
            return Kind.OBJECT
        case "object" if isinstance(node.get("additionalProperties"), dict):
            return Kind.MAP
        case "object":
            raise _refusal(path, 'an object needs "properties" or typed "additionalProperties"')
    raise _refusal(path, '"type" must be one of string, number, integer, boolean, array, object')


def _implied_type(node: Node) -> str | None:
    if "properties" in node:
        return "object"
    values = node.get("enum", [node.get("const")])
    types = {type(value) for value in values} - {type(None)} if isinstance(values, list) else set()
    return {str: "string", int: "integer"}.get(types.pop()) if len(types) == 1 else None


def _integer_kind(node: Node, path: Path) -> Kind:
    low, high = _number(node, "minimum", path), _number(node, "maximum", path)
    if low is not None and high is not None:
        for kind, bits in INTEGER_BITS.items():
            # Adobe writes a byte's maximum as 128, one past what it holds.
            if low >= -(2 ** (bits - 1)) and high <= 2 ** (bits - 1):
                return kind
    return Kind.LONG


def _children(node: Node, path: Path) -> tuple[Field, ...]:
    required = node.get("required", [])
    for name in required:
        if name not in node["properties"]:
            raise _refusal((*path, name), "it is required but not defined")
    for name in node["properties"]:
        if not name.strip() or name == EACH or "\0" in name:
            raise _refusal(path, f"{name!r} cannot be a field's name")
    return tuple(
        replace(_field(child, (*path, name)), required=name in required)
        for name, child in node["properties"].items()
    )


def _with_text_rules(field: Field, node: Node, path: Path) -> Field:
    pattern, text_format = node.get("pattern"), node.get("format")
    if text_format is not None and text_format not in FORMATS:
        known = ", ".join((*_TEMPORAL, *FORMATS))
        raise _refusal(path, f'the "format" {text_format!r} is unknown; use one of {known}')
    if pattern is not None:
        if not isinstance(pattern, str):
            raise _refusal(path, '"pattern" must be text')
        try:
            pl.Series([""]).str.contains(pattern)
        except pl.exceptions.ComputeError:
            reason = "is not a regular expression (look-around and back-references are not allowed)"
            raise _refusal(path, f'"pattern" {reason}') from None
    return replace(field, pattern=pattern, format=text_format)


def _with_lengths(
    field: Field, node: Node, path: Path, low_key: str = "minLength", high_key: str = "maxLength"
) -> Field:
    low, high = _count(node, low_key, path), _count(node, high_key, path)
    if low is not None and high is not None and low > high:
        raise _refusal(path, f'"{low_key}" is above "{high_key}"')
    return replace(field, min_length=low, max_length=high)


def _with_bounds(field: Field, node: Node, path: Path) -> Field:
    low, high = _number(node, "minimum", path), _number(node, "maximum", path)
    if low is not None and high is not None and low > high:
        raise _refusal(path, '"minimum" is above "maximum"')
    return replace(
        field,
        minimum=low,
        maximum=high,
        exclusive_minimum=_number(node, "exclusiveMinimum", path),
        exclusive_maximum=_number(node, "exclusiveMaximum", path),
    )


def _enum(kind: Kind, node: Node, path: Path) -> tuple[Any, ...] | None:
    values = [node["const"]] if "const" in node else node.get("enum")
    if values is None:
        return None
    allowed: tuple[type, ...] = (str,)
    if kind is Kind.BOOLEAN:
        allowed = (bool,)
    elif kind in NUMERIC:
        allowed = (int,) if kind in INTEGER_BITS else (int, float)
    given = [value for value in values if value is not None] if isinstance(values, list) else []
    if kind in NESTED or not given or any(type(value) not in allowed for value in given):
        raise _refusal(path, f'"enum" must list values of type {kind}')
    return tuple(given)


def _number(node: Node, key: str, path: Path) -> Decimal | None:
    value = node.get(key)
    if value is None:
        return None
    if type(value) not in (int, float) or not Decimal(str(value)).is_finite():
        raise _refusal(path, f'"{key}" must be a number')
    return Decimal(str(value))


def _count(node: Node, key: str, path: Path) -> int | None:
    value = node.get(key)
    if value is not None and (type(value) is not int or not 0 <= value < 2**31):
        raise _refusal(path, f'"{key}" must be a whole number, 0 or more')
    return value
