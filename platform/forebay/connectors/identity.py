"""Which of a table's columns tell one row from another."""

from collections.abc import Sequence

from forebay.connectors.base import SourceError
from forebay.connectors.cursor import Position, spellings
from forebay.connectors.tables import Query, TableInfo
from forebay.engine.formats.columns import distinct_names, fold
from forebay.engine.plan import Plan
from forebay.engine.prep.rules import parse_source
from forebay.engine.prep.tree import references
from forebay.engine.sql_types import SqlColumn


def first_position(query: Query, delta: SqlColumn, plan: Plan, key: Sequence[str]) -> Position:
    """Rows go by the sources of the dataset's key, else the primary key, else the mapped ones."""
    table = query.table
    primary = [column for column in table.columns if column.name in table.primary_key]
    of_key = [
        rule
        for rule in plan.mapping
        if any(f"{field}.".startswith(f"{rule['destination']}.") for field in key)
    ]
    identity = _read_by(of_key, query) or primary or _read_by(plan.mapping, query)
    is_unique = bool(primary) and len(primary) == len(table.primary_key)
    is_unique = is_unique and set(primary) <= set(identity)
    # A key that is calculated may be the same for two rows that differ in it.
    is_copied = all(rule["sourceType"] == "ATTRIBUTE" for rule in of_key)
    return Position(
        delta=spellings([delta]),
        identity=spellings(identity),
        is_unique=is_unique,
        is_ordered=bool(key) and not (is_unique and is_copied),
        hashed=spellings([*query.columns, *identity, delta]),
        key=tuple(key),
    )


def _read_by(rules: Sequence[dict[str, str]], query: Query) -> list[SqlColumn]:
    paths = [found.steps for rule in rules for found in references(parse_source(rule))]
    # A name with dots may be one column, or a path into one.
    read = {
        fold(".".join(map(str, steps[:n]))) for steps in paths for n in range(1, len(steps) + 1)
    }
    names = distinct_names([column.name for column in query.columns])
    return [column for name, column in zip(names, query.columns, strict=True) if fold(name) in read]


def require_same_identity(position: Position, table: TableInfo, delta: SqlColumn) -> None:
    now = spellings(table.columns)
    for name, spelling in (position.delta | position.identity).items():
        is_replaced = name in position.delta and name != delta.name
        if now.get(name) != spelling or is_replaced:
            change = "has changed its type" if name in now else "is gone"
            change = "is no longer the delta column" if is_replaced else change
            raise SourceError(
                f"The column {name} {change}, so the rows that were loaded can no longer be told "
                "from new ones. Resync the dataflow from its source (--resync).",
                path=table.path,
            )
