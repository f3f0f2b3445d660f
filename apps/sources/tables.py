"""A selection of a database's table: its columns, and which of its rows to read."""

import re
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace

from django.core.exceptions import ValidationError

from apps.orgs.actors import Actor
from apps.orgs.audit import save_change
from apps.orgs.permissions import Permission
from apps.sources.accounts import connect, source_errors
from apps.sources.models import Account, Selection
from forebay.connectors.base import SourceError
from forebay.connectors.tables import Chunk, Query, TableConnector, TableInfo
from forebay.engine.formats.base import Input
from forebay.engine.formats.columns import listed, match_names
from forebay.engine.formats.tables import table_input
from forebay.engine.schema.declared import exact_copies
from forebay.engine.schema.fields import Field
from forebay.engine.sql_types import SqlKind

# The row's own change, as in updated_at, and not one field's, as in password_changed_at.
_CHANGED = re.compile(
    "(row|sys|date)?(last)?(updated?|modified|modification|changed?|edited)"
    "(at|on|date)?(time|timestamp|ts)?(utc)?",
    re.IGNORECASE,
)


def describe(selection: Selection, *, actor: Actor) -> TableInfo:
    """The table as it is now, with all its columns. The selection need not be saved."""
    actor.require(Permission.MANAGE_SOURCES, selection.sandbox)
    if not selection.is_table:
        raise ValidationError(f"{selection} is not a table.")
    with source_errors():
        return _describe(selection)


def describe_all(account: Account, paths: Sequence[str], *, actor: Actor) -> list[TableInfo]:
    """Several tables, over one connection."""
    actor.require(Permission.MANAGE_SOURCES, account.sandbox)
    if not account.is_database:
        raise ValidationError(f"{account} holds files, not tables.")
    with source_errors(), database_of(Selection(account=account)).snapshot() as snapshot:
        return [snapshot.describe(path) for path in paths]


def propose_delta(info: TableInfo) -> str:
    """A time that is named as the row's last change. An id or a creation time misses updates."""
    timed = [each for each in info.columns if each.can_be_delta and each.kind != SqlKind.INTEGER]
    named = [each for each in timed if _CHANGED.fullmatch(re.sub("[_ ]", "", each.name))]
    return min(named, key=lambda each: not each.is_indexed).name if named else ""


def query_of(selection: Selection, info: TableInfo) -> Query:
    """A chosen column that has gone is left out, for the mapping to report."""
    present = [column.name for column in info.columns]
    chosen = set(match_names(selection.columns or present, present).values())
    columns = tuple(column for column in info.columns if column.name in chosen)
    if not columns:
        message = f"{info.path} has no column to read. Choose its columns again."
        raise SourceError(message, path=info.path)
    return Query(info, columns, selection.condition, selection.format.time_zone)


def input_of(
    selection: Selection,
    limit: int | None = None,
    touch: Callable[[], None] = lambda: None,
    info: TableInfo | None = None,
) -> Input:
    """The chosen rows. Each reading takes a snapshot of its own, so it may stop early."""
    connector = database_of(selection)
    query = replace(query_of(selection, info or _describe(selection)), limit=limit)

    def chunks() -> Generator[Chunk, None, None]:
        with connector.snapshot() as snapshot:
            yield from snapshot.scan(query, touch)

    return table_input(selection.path, query.table.size, query.columns, chunks)


def database_of(selection: Selection) -> TableConnector:
    connector = connect(selection.account)
    assert isinstance(connector, TableConnector)
    return connector


def try_rows(selection: Selection, columns: Sequence[str], condition: str, *, actor: Actor) -> None:
    """Gives a selection columns and a condition that the database accepts, and saves nothing."""
    info = describe(selection, actor=actor)
    present = [column.name for column in info.columns]
    found = match_names(columns, present)
    if unknown := [name for name in columns if name not in found]:
        message = f"The table has no column {listed(unknown)}. It has {', '.join(present)}."
        raise ValidationError({"columns": message})
    query = Query(info, info.columns[:1], condition.strip(), selection.format.time_zone, limit=0)
    if query.condition:
        try:
            with database_of(selection).snapshot() as snapshot:
                list(snapshot.scan(query, lambda: None))
        except SourceError as error:
            raise ValidationError({"condition": error.message}) from error
    selection.columns = [name for name in present if name in found.values()]
    selection.condition = query.condition


def choose_rows(
    selection: Selection, columns: Sequence[str], condition: str, *, actor: Actor
) -> None:
    """No columns means all, and any that the table gains. `condition` is an expression."""
    before = (selection.columns, selection.condition)
    try_rows(selection, columns, condition, actor=actor)
    if selection.pk is None or (selection.columns, selection.condition) != before:
        save_change(actor, selection, detail="Chose its columns and rows")


def key_of(info: TableInfo, rules: Sequence[Mapping[str, str]], root: Field) -> list[str]:
    """The fields that hold the primary key. Empty unless each of its columns is kept exactly."""
    columns = {column.name: column for column in info.columns}
    with source_errors():
        fields = exact_copies(info.columns, rules, root)
    found = [fields.get(columns[name]) for name in info.primary_key]
    return [field for field in found if field] if all(found) else []


def _describe(selection: Selection) -> TableInfo:
    with database_of(selection).snapshot() as snapshot:
        return snapshot.describe(selection.path)
