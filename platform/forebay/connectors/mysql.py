"""Tables and views of MySQL and MariaDB. What they call a database is a schema here."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from functools import partial

import pymysql

from forebay.connectors.mysql_dialect import MySQLDialect
from forebay.connectors.mysql_errors import number, translated
from forebay.connectors.mysql_session import Session, open_session
from forebay.connectors.mysql_types import column_of, outputs, read
from forebay.connectors.sql import SqlConnector, account_settings, missing, select, select_highest
from forebay.connectors.tables import (
    Chunk,
    Delta,
    Query,
    Snapshot,
    TableEntry,
    TableInfo,
    split_path,
    table_path,
)
from forebay.engine.sql_types import SqlKind

DIALECT = MySQLDialect()
_SYSTEM = ("mysql", "information_schema", "performance_schema", "sys")
_NEEDS_PRIVILEGE, _TABLE_DENIED = 1227, 1142

_TABLES = """
    SELECT table_schema, table_name, table_type, table_rows, data_length, engine
    FROM information_schema.tables WHERE table_type <> 'SEQUENCE'
"""
_COLUMNS = """
    SELECT column_name, column_type, character_set_name, is_nullable
    FROM information_schema.columns
    WHERE table_schema = %s AND table_name = %s AND privileges LIKE '%%select%%'
    ORDER BY ordinal_position
"""
_INDEXES = """
    SELECT index_name, seq_in_index, column_name, index_type FROM information_schema.statistics
    WHERE table_schema = %s AND table_name = %s ORDER BY seq_in_index
"""
_OLDEST_START = """
    SELECT MIN(UNIX_TIMESTAMP(trx_started)) FROM information_schema.innodb_trx
    WHERE trx_is_read_only = 0
"""


class MySQLConnector(SqlConnector):
    kind = "mysql"
    label = "MySQL / MariaDB"
    settings = account_settings(3306, needs_database=False)

    def tables(self, schema: str | None = None, name: str | None = None) -> list[TableEntry]:
        with open_session(self) as session:
            return [table for table, _ in _tables(session, schema, name)]

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        with open_session(self) as session:
            yield MySQLSnapshot(session)

    def test(self) -> list[str]:
        with open_session(self) as session:
            return [*_advise_on_rights(session), *_advise_on_engines(session)]


class MySQLSnapshot(Snapshot):
    def __init__(self, session: Session) -> None:
        self._session = session
        [(now,)] = session.ask("SELECT UTC_TIMESTAMP(6)")
        self.clock = now.replace(tzinfo=UTC)
        self.oldest_open = _oldest_open(session, self.clock) or timedelta()
        session.ask("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")

    def describe(self, path: str) -> TableInfo:
        with translated(path):
            found = _tables(self._session, *split_path(path))
            if not found:
                raise missing(path)
            table, _ = found[0]
            names = split_path(table.path)
            described = self._session.ask(_COLUMNS, *names)
            indexes = self._session.ask(_INDEXES, *names)
            if not described:
                # The server says why: a broken view, or no right to SELECT.
                self._session.ask(f"SELECT * FROM {DIALECT.quote(*names).text} LIMIT 0")
                raise missing(path)
            has_json = self._session.is_mariadb and any(row[1] == "longtext" for row in described)
            definition = self._definition(names) if has_json and not table.is_view else []
        leading = {name for _, place, name, how in indexes if place == 1 and how != "FULLTEXT"}
        columns = tuple(
            column_of(
                name,
                "json" if _is_checked_json(name, definition) else declared,
                charset,
                is_nullable=nullable == "YES",
                is_indexed=name in leading,
            )
            for name, declared, charset, nullable in described
        )
        key = tuple(name for index, _, name, _ in indexes if index == "PRIMARY")
        if not set(key) <= {column.name for column in columns}:
            key = ()
        return TableInfo(table.path, columns, key, table.is_view, table.rows, table.size)

    def _definition(self, names: tuple[str, str]) -> list[str]:
        """Its lines. A user who may only SELECT sees a table's checks nowhere else."""
        try:
            [(_, text)] = self._session.ask(f"SHOW CREATE TABLE {DIALECT.quote(*names).text}")
        except pymysql.Error as error:
            if number(error) != _TABLE_DENIED:
                raise
            return []
        return [line.strip(" ,") for line in text.split("\n")]

    def scan(self, query: Query, touch: Callable[[], None]) -> Generator[Chunk, None, None]:
        wanted = outputs(query.columns, DIALECT)
        with self._reading(query):
            for rows in self._session.stream(select(query, DIALECT, wanted), len(wanted), touch):
                yield partial(read, rows, query)

    def highest(self, query: Query, touch: Callable[[], None], skip: int = 0) -> Delta | None:
        sql = select_highest(query, DIALECT, skip)
        with self._reading(query):
            found = [rows.cells(1)[0][0].as_py() for rows in self._session.stream(sql, 1, touch)]
        if not found or query.span is None:
            return None
        kind, text = query.span.column.kind, found[0].decode()
        if kind is SqlKind.INTEGER:
            return int(text)
        if kind is SqlKind.DATE:
            return date.fromisoformat(text)
        return datetime.fromisoformat(text).replace(tzinfo=UTC if kind is SqlKind.INSTANT else None)

    @contextmanager
    def _reading(self, query: Query) -> Iterator[None]:
        path = query.table.path
        if not _covers(self._session, split_path(path)[0]):
            raise missing(path)
        with translated(path):
            yield


def _covers(session: Session, schema: str) -> bool:
    return schema == session.database if session.database else schema.lower() not in _SYSTEM


def _tables(
    session: Session, schema: str | None = None, name: str | None = None
) -> list[tuple[TableEntry, str | None]]:
    """Each with its storage engine."""
    wanted = {"table_schema": session.database if schema is None else schema, "table_name": name}
    given = {column: value for column, value in wanted.items() if value is not None}
    if "" in given.values():
        return []
    found = session.ask(_TABLES + "".join(f" AND {each} = %s" for each in given), *given.values())
    return [
        (TableEntry(table_path(db, table), size or 0, is_view="VIEW" in kind, rows=rows or 0), how)
        for db, table, kind, rows, size, how in found
        if _covers(session, db)
    ]


def _is_checked_json(name: str, definition: list[str]) -> bool:
    """MariaDB keeps JSON as LONGTEXT with a check."""
    quoted = DIALECT.quote(name).text % ()
    start, end = f"{quoted} longtext ", f" CHECK (json_valid({quoted}))"
    return any(line.startswith(start) and line.endswith(end) for line in definition)


def _oldest_open(session: Session, clock: datetime) -> timedelta | None:
    """None if the user may not see other sessions."""
    # The server gives each start in its machine's time zone, whatever the session's.
    session.ask("SET time_zone = 'SYSTEM'")
    try:
        [(started,)] = session.ask(_OLDEST_START)
        seconds = clock.timestamp() - float(started) if started else 0
        age = timedelta(seconds=max(seconds, 0))
    except pymysql.Error as error:
        if number(error) != _NEEDS_PRIVILEGE:
            raise
        age = None
    session.ask("SET time_zone = '+00:00'")
    return age


def _advise_on_rights(session: Session) -> Iterator[str]:
    if _oldest_open(session, datetime.now(UTC)) is None:
        [(account,)] = session.ask("SELECT CURRENT_USER()")
        user, _, host = (DIALECT.quote(part).text % () for part in account.rpartition("@"))
        yield (
            "This user cannot see other sessions' open transactions, so an incremental load "
            "misses a row that is committed later than its look-back. To let it see them, run: "
            f"GRANT PROCESS ON *.* TO {user}@{host};"
        )


def _advise_on_engines(session: Session) -> Iterator[str]:
    engines = session.ask("SELECT engine FROM information_schema.engines WHERE transactions = 'NO'")
    loose = sorted(table.name for table, engine in _tables(session) if (engine,) in engines)
    if loose:
        more = f" and {len(loose) - 5} more" if len(loose) > 5 else ""
        yield (
            f"These tables' storage engine has no transactions: {', '.join(loose[:5])}{more}. "
            "Writers wait while Forebay reads one, and a load may see half of a change that takes "
            "several statements. ALTER TABLE … ENGINE=InnoDB mends both."
        )
