"""Where an incremental load of a table stands, and how far it may safely move on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Self
from zoneinfo import ZoneInfo

import msgspec

from forebay.connectors.base import SourceError
from forebay.connectors.tables import Delta, Query, Snapshot, Span, TableInfo
from forebay.engine.sql_types import SqlColumn, SqlKind

# An integer has no clock to be checked against. The floor stays this many rows below the highest,
# so that a few outliers cannot carry it past the rows still to come.
MARGIN_ROWS = 10_000
_DAY = timedelta(days=1)

# Columns by name, each with what decides the spelling of its values.
Spellings = dict[str, str]


@dataclass(frozen=True)
class Position:
    delta: Spellings
    # The columns that tell a row from others, and whether no two rows can share them.
    identity: Spellings
    is_unique: bool
    # Whether rows may contend for a key, and so are kept with their delta.
    is_ordered: bool
    hashed: Spellings  # The columns behind the hashes of the look-back.
    key: tuple[str, ...] = ()  # The dataset's, from which the identity follows.
    # Every run reads the rows from here on, and those with no delta. None: all rows.
    floor: Delta | None = None
    since: Delta | None = None  # With backfill off, earlier rows are not wanted.
    # Of an integer column: where the floor could be, as of each recent run.
    marks: tuple[tuple[datetime, int], ...] = ()
    condition: str = ""  # The filter that the rows below the floor were read with.
    resynced_by: int | None = None  # The batch that replaced everything before it.
    reloaded: tuple[int, ...] = ()  # Reverted batches whose rows have been loaded again.

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Self:
        bounds = {name: _parse_delta(stored[name]) for name in ("floor", "since")}
        marks = tuple((datetime.fromisoformat(at), value) for at, value in stored["marks"])
        lists = {name: tuple(each) for name, each in stored.items() if isinstance(each, list)}
        parsed: dict[str, Any] = {**stored, **bounds, **lists, "marks": marks}
        return cls(**parsed)

    def as_json(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))


def _parse_delta(stored: int | str | None) -> Delta | None:
    if not isinstance(stored, str):
        return stored
    return (datetime if "T" in stored else date).fromisoformat(stored)


def spellings(columns: Iterable[SqlColumn]) -> Spellings:
    widens = (SqlKind.INTEGER, SqlKind.TEXT)
    return {
        column.name: column.kind.value
        if column.kind in widens and not column.is_array
        else column.declared
        for column in columns
    }


def delta_of(table: TableInfo, name: str) -> SqlColumn:
    usable = [column for column in table.columns if column.can_be_delta]
    alike = [column for column in usable if column.name.casefold() == name.casefold()]
    if found := [column for column in alike if column.name == name] or alike:
        return found[0]
    choices = ", ".join(column.name for column in usable[:20])
    raise SourceError(
        f"{table.path} has no date, time or integer column {name} to be the delta column. "
        + (f"It has {choices}." if choices else "It has none, so it can only be reloaded whole.")
    )


def as_delta(moment: datetime, column: SqlColumn, zone: str, *, up: bool = False) -> Delta:
    """A moment as the column would hold it. With `up`, part of a day counts as a day."""
    if column.kind is SqlKind.INSTANT:
        return moment.astimezone(UTC)
    wall = moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None, fold=0)
    if column.kind is SqlKind.LOCAL_TIME:
        return wall
    return wall.date() + _DAY if up and wall.time() != time() else wall.date()


def later(*bounds: Delta | None) -> Delta | None:
    known: list[Any] = [bound for bound in bounds if bound is not None]
    return max(known, default=None)


def earlier(*bounds: Delta | None) -> Delta | None:
    known: list[Any] = [bound for bound in bounds if bound is not None]
    return min(known, default=None)


@dataclass(frozen=True)
class Gauge:
    """Asks one snapshot how far a table has got."""

    snapshot: Snapshot
    query: Query
    column: SqlColumn
    touch: Callable[[], None]

    def start_at(self, moment: datetime) -> Delta | None:
        """Where to begin with backfill off. An integer can only begin after today's rows."""
        if self.column.kind is not SqlKind.INTEGER:
            return as_delta(moment, self.column, self.query.time_zone)
        highest = self._highest(None, None)
        return highest + 1 if isinstance(highest, int) else None

    def advance(self, position: Position, look_back: timedelta, *, is_first: bool) -> Position:
        """Moves the floor up to where no row can still appear below it."""
        margin = look_back + self.snapshot.oldest_open
        if self.column.kind is SqlKind.INTEGER:
            return self._advance_integer(position, margin, is_first)
        return replace(position, floor=later(position.floor, self._safe_time(position, margin)))

    def _safe_time(self, position: Position, margin: timedelta) -> Delta | None:
        clock, zone = self.snapshot.clock, self.query.time_zone
        # Counted back from the newest row rather than from the clock, the margin also holds for
        # stamps that lag. Rows from the future do not count.
        highest = self._highest(position.floor, as_delta(clock, self.column, zone, up=True))
        if not isinstance(highest, date):
            return None
        if self.column.kind is not SqlKind.INSTANT:
            # Around a change of the clocks, local time jumps or repeats.
            before, after = (
                at.astimezone(ZoneInfo(zone)).utcoffset() or timedelta()
                for at in (clock - margin - _DAY, clock + _DAY)
            )
            margin += abs(after - before)
        try:
            if isinstance(highest, datetime):
                return highest - margin
            return (datetime.combine(highest, time()) - margin).date()
        except OverflowError:
            return None

    def _advance_integer(self, position: Position, margin: timedelta, is_first: bool) -> Position:
        clock, marks = self.snapshot.clock, list(position.marks)
        value = self._highest(position.floor, None, MARGIN_ROWS)
        if isinstance(value, int) and not (marks and marks[-1][1] == value):
            marks.append((clock, value))
        # A first run has no earlier mark. With no transaction in sight, the rows are its margin.
        horizon = clock if is_first and not self.snapshot.oldest_open else clock - margin
        return replace(
            position,
            floor=later(position.floor, *(mark for at, mark in marks if at <= horizon)),
            marks=tuple((at, mark) for at, mark in marks if at > horizon),
        )

    def _highest(self, start: Delta | None, end: Delta | None, skip: int = 0) -> Delta | None:
        query = replace(self.query, span=Span(self.column, start, end))
        return self.snapshot.highest(query, self.touch, skip)
