"""A dataflow's ledger in memory, and what it says of each file at the source."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple, TypeVar

from django.db import models

from apps.dataflows.models import Dataflow, LedgerEntry
from apps.dataflows.selectors import loads_from
from apps.datasets.models import Batch, BatchInput
from forebay.connectors.base import Entry

T = TypeVar("T")
Kind = LedgerEntry.Kind
# The versions of a backlog's entry.
_OPEN, _CLOSED = "open", "closed"
_CHUNK = 900  # Fewer than any database takes in one list.


class FileState(models.TextChoices):
    FAILED = "failed"
    CHANGED = "changed", "Changed since loaded"
    PENDING = "pending"
    SET_ASIDE = "set_aside", "Set aside"
    LOADED = "loaded"
    REVERTED = "reverted"
    LEFT_OUT = "left_out", "Left out"
    GONE = "gone", "No longer at the source"


class Load(NamedTuple):
    """One loading of a file whose rows have not been replaced."""

    path: str
    version: str
    digest: str
    is_stale: bool
    pk: int
    input_id: int
    batch_status: str

    @property
    def is_live(self) -> bool:
        return self.batch_status == Batch.Status.SUCCESS


class History:
    """Plain tuples from a fixed number of queries, since there may be 100,000 files."""

    def __init__(self, dataflow: Dataflow) -> None:
        self.dataflow = dataflow
        self.rows = LedgerEntry.objects.filter(dataflow=dataflow.pk or 0)
        loaded = self.rows.filter(input__replaced_by=None, input__batch__reload_source=False)
        self.loaded = loaded.order_by("pk")
        # Each path's last version. It settles most files, so a run seldom needs `loads`.
        self.latest = dict(self.loaded.values_list("path", "version"))
        unusual = loaded.exclude(is_stale=False, input__batch__status=Batch.Status.SUCCESS)
        self._unusual = set(unusual.values_list("path", flat=True))
        others = self.rows.filter(input=None).exclude(kind=Kind.TRIED).order_by("pk")
        # The latest word on each path and version.
        self.marks = {
            (path, version): kind
            for path, version, kind in others.values_list("path", "version", "kind")
        }
        self.start = None if dataflow.selection.is_upload else loads_from(dataflow)
        has_begun = self.marks.pop(("", _OPEN), None)
        has_ended = self.marks.pop(("", _CLOSED), None)
        # Once it is known what was there before the start, times decide nothing.
        self.is_backlog_open = bool(self.start and not has_ended and (has_begun or not self.latest))
        # A file that goes back to an earlier content is a correction too, but not new rows.
        self.is_replacing = dataflow.on_change == Dataflow.OnChange.REPLACE or dataflow.is_reload

    @cached_property
    def _loads(self) -> dict[str, list[Load]]:
        loads: dict[str, list[Load]] = {}
        rows = self.loaded.values_list(*Load._fields[:-1], "input__batch__status")
        for load in map(Load._make, rows):
            loads.setdefault(load.path, []).append(load)
        return loads

    def loads(self, entry: Entry) -> list[Load]:
        """Of any version of the file, oldest first."""
        return self._loads.get(entry.path, []) if entry.path in self.latest else []

    def state(self, entry: Entry) -> FileState:
        """Judged by its version. Only its digest can show that a changed file has not changed."""
        mark = self.marks.get((entry.path, entry.version))
        if mark and mark != Kind.LEFT_OUT:
            return FileState.PENDING if mark == Kind.ASKED else FileState.SET_ASIDE
        latest = self.latest.get(entry.path)
        if latest == entry.version and entry.path not in self._unusual:
            return FileState.LOADED
        if latest is None:
            is_left_out = self.start and (mark or self.is_backlog(entry))
            return FileState.LEFT_OUT if is_left_out else FileState.PENDING
        for load in reversed(self.settled(entry)):
            if load.version == entry.version:
                return self.state_of_content(entry, load.digest)
        return FileState.CHANGED

    def state_of_content(self, entry: Entry, digest: str) -> FileState:
        """Of a file whose content has been loaded."""
        copies = [load for load in self.loads(entry) if load.digest == digest]
        for copy in copies:
            if copy.is_live:
                return FileState.PENDING if copies[-1].is_stale else FileState.LOADED
        return FileState.REVERTED

    def settled(self, entry: Entry) -> list[Load]:
        """The loads whose content would be nothing new."""
        loads = self.loads(entry)
        return loads[-1:] if self.is_replacing else loads

    def live(self) -> list[Load]:
        return [load for loads in self._loads.values() for load in loads if load.is_live]

    def is_asked(self, entry: Entry) -> bool:
        return self.marks.get((entry.path, entry.version)) == Kind.ASKED

    def is_backlog(self, entry: Entry) -> bool:
        if not (self.is_backlog_open and self.start and entry.modified):
            return False
        # A time in whole seconds may stand for any moment of that second.
        start = self.start if entry.modified.microsecond else self.start.replace(microsecond=0)
        return entry.modified < start

    def remember_backlog(self, left_out: Iterable[Entry], listed_at: datetime) -> None:
        if self.is_backlog_open and self.start:
            new = [entry for entry in left_out if (entry.path, entry.version) not in self.marks]
            self.note(Kind.LEFT_OUT, new)
            self.rows.get_or_create(
                sandbox=self.dataflow.sandbox,
                dataflow=self.dataflow,
                kind=Kind.BACKLOG,
                version=_CLOSED if listed_at >= self.start else _OPEN,
            )

    def note(self, kind: LedgerEntry.Kind, entries: Sequence[Entry], digest: str = "") -> None:
        # In short transactions, so that other writers are not kept waiting.
        for chunk in chunks(entries):
            self.rows.bulk_create(ledger_entry(self.dataflow, kind, e, digest) for e in chunk)

    def newest(self, entries: Iterable[Entry]) -> Entry | None:
        """The snapshot among them. The loaded one keeps its place if it gets an older time."""
        current = self.snapshot()
        return max(entries, key=lambda entry: rank(entry, current), default=None)

    def snapshot(self) -> Entry | None:
        """The file that was last loaded and still has its rows."""
        if not (live := self.live()):
            return None
        row = self.rows.get(pk=max(load.pk for load in live))
        return Entry(row.path, row.size or 0, row.version, row.modified)


def rank(entry: Entry, current: Entry | None = None) -> tuple[datetime, str]:
    """Orders snapshots by time, and then by name."""
    own = (entry.modified or datetime.min.replace(tzinfo=UTC), entry.path)
    return max(own, rank(current)) if current and current.path == entry.path else own


def ledger_entry(
    dataflow: Dataflow,
    kind: LedgerEntry.Kind,
    entry: Entry,
    digest: str = "",
    input: BatchInput | None = None,
) -> LedgerEntry:
    return LedgerEntry(
        sandbox=dataflow.sandbox,
        dataflow=dataflow,
        kind=kind,
        path=entry.path,
        version=entry.version,
        digest=digest or entry.version,
        size=entry.size,
        modified=entry.modified,
        input=input,
    )


def chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _CHUNK] for start in range(0, len(items), _CHUNK))
