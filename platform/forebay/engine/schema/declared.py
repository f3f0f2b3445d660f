"""The schema that a table's declared types give, with no row read."""

from collections.abc import Sequence
from typing import Any

from forebay.engine.convert.sql import decimal_type, fits_long
from forebay.engine.formats.columns import distinct_names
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
