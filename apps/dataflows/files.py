"""A dataflow's files: what has become of each, setting one aside, and loading one again."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import overload

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from apps.dataflows.file_history import FileState, History, Kind, chunks, ledger_entry
from apps.dataflows.models import Dataflow, Run
from apps.dataflows.runs import start_run
from apps.datasets.models import BatchInput
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change
from apps.orgs.permissions import Permission
from apps.sources.accounts import source_errors
from apps.sources.listing import list_files
from apps.sources.selections import connector_of
from forebay.connectors.base import Entry
from forebay.engine.errors import Failure

_WAITING = (FileState.PENDING, FileState.CHANGED)
_FAILED_RUNS = 20
# Paging through a large source would list it for every page, so the last such listing is kept.
LARGE_LISTING, KEPT_SECONDS = 5000, 60
_kept: dict[object, tuple[datetime, dict[str, Entry]]] = {}


@dataclass(frozen=True)
class DataflowFile:
    path: str
    state: FileState
    version: str
    size: int | None
    modified: datetime | None
    # The run that it blocked, or else the one that last loaded it.
    run: Run | None = None
    # Of that last load.
    received: int | None = None
    ingested: int | None = None
    failed: int | None = None
    skipped: int | None = None


class FileList(Sequence[DataflowFile]):
    """For a Paginator: only a slice's runs and counts are fetched. Those needing care are first."""

    def __init__(self, dataflow: Dataflow, state: str, search: str) -> None:
        self._history = History(dataflow)
        self._blocked = _blocking_files(dataflow)
        # Why the source could not be listed. The files are then only those that runs have met.
        self.problem = ""
        self.listed_at: datetime | None = None
        try:
            self.listed_at, self._present = _recent_listing(dataflow, self._history)
        except Failure as failure:
            self.problem, self._present = failure.message, {}
        search = search.casefold()
        states = {p: state for p, state in self._states().items() if search in p.casefold()}
        found = Counter(states.values())
        # Of the files that the search finds, whatever state was asked for.
        self.counts = {each: found[each] for each in FileState}
        order = {each: place for place, each in enumerate(FileState)}
        shown = (row for row in states.items() if not state or row[1] == state)
        self._rows = sorted(shown, key=lambda row: (order[row[1]], row[0]))

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> DataflowFile: ...

    @overload
    def __getitem__(self, index: slice) -> list[DataflowFile]: ...

    def __getitem__(self, index: int | slice) -> DataflowFile | list[DataflowFile]:
        if isinstance(index, int):
            return self._described([self._rows[index]])[0]
        return [file for rows in chunks(self._rows[index]) for file in self._described(rows)]

    def __iter__(self) -> Iterator[DataflowFile]:
        return (file for rows in chunks(self._rows) for file in self._described(rows))

    def _states(self) -> dict[str, FileState]:
        history, dataflow = self._history, self._history.dataflow
        states = {path: history.state(entry) for path, entry in self._present.items()}
        if dataflow.is_reload:
            open_ = [self._present[p] for p in states if states[p] is not FileState.SET_ASIDE]
            newest = history.newest(open_)
            older = (e.path for e in open_ if e != newest and states[e.path] in _WAITING)
            states |= dict.fromkeys(older, FileState.LEFT_OUT)
        remembered = dict(history.marks.keys()) | history.latest
        # An upload is not kept once it is loaded.
        is_gone = not (self.problem or dataflow.selection.is_upload)
        if self.problem:
            remembered |= {path: version for path, (version, _) in self._blocked.items()}
        for path, version in remembered.items():
            if path not in states:
                states[path] = FileState.GONE if is_gone else history.state(Entry(path, 0, version))
        for path, (version, _) in self._blocked.items():
            is_same = path not in self._present or self._present[path].version == version
            if is_same and states.get(path) in _WAITING:
                states[path] = FileState.FAILED
        return states

    def _described(self, rows: Sequence[tuple[str, FileState]]) -> list[DataflowFile]:
        history, paths = self._history, [path for path, _ in rows]
        loads = dict(history.loaded.filter(path__in=paths).values_list("path", "input"))
        with_runs = BatchInput.objects.select_related("batch__run_link__run__sandbox__organisation")
        inputs = with_runs.in_bulk(list(loads.values()))
        absent = history.rows.filter(path__in=[p for p in paths if p not in self._present])
        known = {row.path: row for row in absent.exclude(kind=Kind.TRIED).order_by("pk")}
        files = []
        for path, state in rows:
            seen = self._present.get(path) or known.get(path)
            facts = (seen.version, seen.size, seen.modified) if seen else ("", None, None)
            run, counts = None, list[int]()
            if source := inputs.get(loads.get(path)):
                run, good = source.batch.run_link.run, source.received - source.rejected
                counts = [source.received, good - source.skipped, source.rejected, source.skipped]
            if state is FileState.FAILED:
                run = self._blocked[path][1]
            files.append(DataflowFile(path, state, *facts, run, *counts))
        return files


def list_dataflow_files(
    dataflow: Dataflow, *, state: str = "", search: str = "", actor: Actor
) -> FileList:
    """It reads no file, so one that was only touched shows as changed until the next run."""
    actor.require(Permission.VIEW_SOURCES, dataflow.sandbox)
    _require_files(dataflow)
    if state and state not in FileState.values:
        raise ValidationError(f"A file's state is one of {', '.join(FileState.values)}.")
    return FileList(dataflow, state, search)


def set_file_aside(dataflow: Dataflow, path: str, *, actor: Actor) -> None:
    """Runs skip the file's present version. Rows of earlier versions stay."""
    entry, _ = _chosen(dataflow, path, actor)
    state = History(dataflow).state(entry)
    if state is FileState.LOADED:
        raise ValidationError(f"{path} is already loaded. To remove its rows, revert its batch.")
    if state is not FileState.SET_ASIDE:
        _mark(dataflow, entry, Kind.SET_ASIDE, "Set aside", actor)


def load_file_again(dataflow: Dataflow, path: str, *, actor: Actor) -> Run:
    """Starts a run that loads it in place of its rows, even if it was set aside or left out."""
    entry, present = _chosen(dataflow, path, actor)
    if dataflow.is_reload:
        history = History(dataflow)
        rivals = (each for each in present if history.state(each) is not FileState.SET_ASIDE)
        if (newest := history.newest([entry, *rivals])) and newest != entry:
            raise ValidationError(f"This dataflow loads only its newest file, {newest.path}.")
    with transaction.atomic():
        _mark(dataflow, entry, Kind.ASKED, "Load again", actor)
        return start_run(dataflow, paths=[path], actor=actor)


def _require_files(dataflow: Dataflow) -> None:
    if dataflow.selection.is_table:
        raise ValidationError("This dataflow reads a table, so it has no files.")


def _chosen(dataflow: Dataflow, path: str, actor: Actor) -> tuple[Entry, list[Entry]]:
    """A file as it is now, and all the dataflow's files."""
    actor.require(Permission.MANAGE_SOURCES, dataflow.sandbox)
    _require_files(dataflow)
    with source_errors():
        present = _listing(dataflow)
    if path in present:
        return present[path], list(present.values())
    if dataflow.selection.is_upload:
        raise ValidationError("That upload is no longer kept. Upload it again.")
    raise ValidationError("That is not one of this dataflow's files at the source.")


@transaction.atomic
def _mark(dataflow: Dataflow, entry: Entry, kind: Kind, action: str, actor: Actor) -> None:
    dataflow.ledger.filter(path=entry.path, kind__in=[Kind.SET_ASIDE, Kind.ASKED]).delete()
    ledger_entry(dataflow, kind, entry).save()
    log_change(actor, action, dataflow, entry.path)


def _listing(dataflow: Dataflow) -> dict[str, Entry]:
    selection = dataflow.selection
    found = list_files(connector_of(selection), selection.path)
    return {entry.path: entry for entry in found if selection.takes(entry)}


def _recent_listing(dataflow: Dataflow, history: History) -> tuple[datetime, dict[str, Entry]]:
    # It must be newer than the ledger, or a file that was just loaded would seem gone.
    key = (
        dataflow.public_id,
        dataflow.selection.path,
        history.rows.aggregate(last=Max("pk"))["last"],
    )
    now = timezone.now()
    if (kept := _kept.get(key)) and (now - kept[0]).total_seconds() < KEPT_SECONDS:
        return kept
    listing = _listing(dataflow)
    if len(listing) >= LARGE_LISTING:
        _kept.clear()
        _kept[key] = timezone.now(), listing
    return now, listing


def _blocking_files(dataflow: Dataflow) -> dict[str, tuple[str, Run]]:
    """By path, the version that last made a run fail, and that run."""
    failed = dataflow.runs.filter(status=Run.Status.FAILED).select_related("sandbox__organisation")
    runs = list(failed.order_by("-created_at")[:_FAILED_RUNS])[::-1]
    return {path: (version, run) for run in runs for path, version in run.blocked_by.items()}
