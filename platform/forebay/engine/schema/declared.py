"""The schema that a table's declared types give, with no row read."""

from collections.abc import Mapping, Sequence
from typing import Any

from forebay.engine.convert.sql import decimal_type, fits_long
from forebay.engine.formats.columns import distinct_names, match_names
from forebay.engine.prep.mapping import normalise
from forebay.engine.prep.rules import parse_rules
from forebay.engine.prep.sources import readings
from forebay.engine.prep.tree import Reference
from forebay.engine.schema.fields import EACH, NESTED, NUMERIC, Field, Kind, show_path
from forebay.engine.schema.parse import parse_schema
from forebay.engine.sql_text import element_of
from forebay.engine.sql_types import SqlColumn, SqlKind

Node = dict[str, Any]

_NODES: dict[SqlKind, Node] = {
    SqlKind.INTEGER: {"type": "integer"},
    SqlKind.FLOAT: {"type": "number"},
    SqlKind.BOOLEAN: {"type": "boolean"},
    SqlKind.DATE: {"type": "string", "format": "date"},
    SqlKind.LOCAL_TIME: {"type": "string", "format": "date-time"},
    SqlKind.INSTANT: {"type": "string", "format": "date-time"},
}


def schema_of(columns: Sequence[SqlColumn]) -> Node:
    """Every ordinary value fits. Every integer is a long, so that its column may be widened."""
    names = distinct_names([column.name for column in columns])
    return {"type": "object", "properties": dict(zip(names, map(_node, columns), strict=True))}


def exact_copies(
    columns: Sequence[SqlColumn], mapping: Sequence[Mapping[str, str]], root: Field
) -> dict[SqlColumn, str]:
    """For each column, a single-valued field in which values that differ still do."""
    named = dict(zip(distinct_names([column.name for column in columns]), columns, strict=True))
    read, copies = readings("table", named), dict[SqlColumn, str]()
    for rule in parse_rules(normalise(mapping), root):
        if isinstance(rule.source, Reference) and EACH not in rule.path:
            [(name, steps)] = read(rule.source)
            column = named.get(match_names([name], named).get(name, ""))
            if column and not steps and _keeps_apart(column, rule.target.kind):
                copies.setdefault(column, show_path(rule.path))
    return copies


def _keeps_apart(column: SqlColumn, kind: Kind) -> bool:
    """A date would merge the times of one day, and a number the texts 7 and 007."""
    [own] = parse_schema(schema_of([column])).children
    if column.kind in (SqlKind.INTEGER, SqlKind.DECIMAL) and kind in NUMERIC:
        return True
    return kind not in NESTED and kind in (own.kind, Kind.STRING)


def _node(column: SqlColumn) -> Node:
    if column.is_array:
        return {"type": "array", "items": _node(element_of(column))}
    if column.kind is SqlKind.INTEGER and not fits_long(column):
        return _decimal(column.precision, 0)
    if column.kind is SqlKind.DECIMAL and (dtype := decimal_type(column)):
        return _decimal(dtype.precision, dtype.scale)
    return dict(_NODES.get(column.kind, {"type": "string"}))


def _decimal(precision: int | None, scale: int) -> Node:
    return {"type": "number", "meta:xdmType": "decimal", "precision": precision, "scale": scale}
