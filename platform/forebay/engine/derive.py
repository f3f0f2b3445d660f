"""The schema that a mapping implies, for a dataset that is given a mapping and no schema."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from forebay.engine.dynamic import DYNAMIC
from forebay.engine.extension import Node, around, merged
from forebay.engine.formats.base import FormatKind
from forebay.engine.formats.columns import match_names
from forebay.engine.prep.compiler import Compiler
from forebay.engine.prep.mapping import normalise
from forebay.engine.prep.rules import blaming, parse_source
from forebay.engine.prep.sources import readings
from forebay.engine.prep.syntax import parse_path
from forebay.engine.prep.tree import Reference, Steps, references
from forebay.engine.prep.values import NUMBER, ZONED
from forebay.engine.schema.fields import EACH

_TEXT = {"type": "string"}


def derive_schema(mapping: object, source: Node, kind: FormatKind) -> Node:
    """A field for each destination. `source` is the schema that was inferred from the source."""
    schema: Node = {}
    read = readings(kind, source["properties"])
    for rule in normalise(mapping):
        with blaming(f"The mapping to {rule['destination']}"):
            node, steps = parse_source(rule), parse_path(rule["destination"])
            if isinstance(node, Reference):
                name, below = read(node)[0]
                column = match_names([name], source["properties"]).get(name)
                field = _below(source["properties"].get(column, _TEXT), below)
            else:
                columns = {name: DYNAMIC for each in references(node) for name, _ in read(each)}
                field = _node_of(Compiler(columns, read).type_of(node))
        path = tuple(
            step if isinstance(step, str) else EACH for step in steps or [rule["destination"]]
        )
        for _ in range((steps or ()).count(EACH)):
            field = field.get("items", field)
        schema = merged(schema, around(field, path))
    return schema


def _below(field: Mapping[str, Any], steps: Steps) -> Node:
    if not steps:
        return dict(field)
    values = field.get("items") or field.get("additionalProperties") or _TEXT
    inner = _below(field.get("properties", {}).get(steps[0], values), steps[1:])
    return {"type": "array", "items": inner} if steps[0] == EACH else inner


def _node_of(dtype: Any) -> Node:
    if dtype == NUMBER or dtype.is_float():
        return {"type": "number"}
    if dtype in (ZONED, pl.Datetime):
        return {"type": "string", "format": "date-time"}
    if dtype.is_integer() or dtype == pl.Boolean:
        return {"type": "integer" if dtype.is_integer() else "boolean"}
    if isinstance(dtype, pl.List):
        return {"type": "array", "items": _node_of(dtype.inner)}
    if isinstance(dtype, pl.Map):
        return {"type": "object", "additionalProperties": _node_of(dtype.value)}
    if isinstance(dtype, pl.Struct) and dtype != DYNAMIC:
        return {"type": "object", "properties": {f.name: _node_of(f.dtype) for f in dtype.fields}}
    return dict(_TEXT)
