"""What every source of tables offers. A path is /schema/table, with % and / percent-encoded."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import polars as pl

from forebay.connectors.base import Connector
from forebay.engine.sql_types import SqlColumn

# A value of a delta column. Only that of an instant has a time zone.
Delta = int | date | datetime
# Gives some rows as text, spelled as SqlKind says, so that a row reads the same on every run.
# Parsing happens on whichever thread calls it.
Chunk = Callable[[], pl.DataFrame]


@dataclass(frozen=True)
class TableInfo:
    path: str
    columns: tuple[SqlColumn, ...]
    primary_key: tuple[str, ...] = ()
    is_view: bool = False
    # The database's own estimates, or 0.
    rows: int = 0
    size: int = 0


@dataclass(frozen=True)
class Span:
    """The rows whose delta is from `start` and before `end`. None leaves that side open."""

    column: SqlColumn
    start: Delta | None = None
    end: Delta | None = None
    # Whether it also has the rows with no usable delta: null, a zero date or -infinity.
    with_blanks: bool = False


@dataclass(frozen=True)
class Query:
    table: TableInfo
    columns: tuple[SqlColumn, ...]
    condition: str = ""  # In the mapping language.
    time_zone: str = "UTC"  # In which the condition reads times that name none.
    span: Span | None = None
    limit: int | None = None


class Snapshot(ABC):
    """One read-only transaction. Every query in it sees the same rows."""

    # The database's time just before the snapshot was taken.
    clock: datetime
    # How long the oldest other transaction had then been open. Zero if none could be seen.
    oldest_open: timedelta

    @abstractmethod
    def describe(self, path: str) -> TableInfo: ...

    @abstractmethod
    def scan(self, query: Query, touch: Callable[[], None]) -> Generator[Chunk, None, None]:
        """In a few megabytes at a time. Closing it early leaves the snapshot unusable.

        `touch` is called every few seconds while the database works, and may raise to stop it.
        """

    @abstractmethod
    def highest(self, query: Query, touch: Callable[[], None], skip: int = 0) -> Delta | None:
        """The highest usable delta in the query's span, after `skip` rows, if there is one."""


class TableConnector(Connector):
    """Its folders are schemas, and its other entries tables and views."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[Snapshot]: ...
