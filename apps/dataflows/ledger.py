"""Decides which files a run takes, from the versions that its dataflow has already loaded."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from django.utils import timezone

from apps.dataflows.file_history import FileState, History, Kind, Load, chunks, ledger_entry, rank
from apps.dataflows.models import Dataflow, Report, Run
from apps.datasets.models import Batch, BatchInput
from apps.sources.listing import list_files
from forebay.connectors.base import Entry, FileConnector, SourceError
from forebay.engine.errors import Code, LoadError

_DONE = (FileState.LOADED, FileState.REVERTED)


@dataclass
class Intake:
    files: list[Entry] = field(default_factory=list)
    replaces: list[BatchInput] = field(default_factory=list)
    # Whether the files take the place of all the dataflow's rows.
    is_whole: bool = False
    already_loaded: list[Entry] = field(default_factory=list)
    set_aside: list[Entry] = field(default_factory=list)
    # There before a start without backfill, or older than a reload's snapshot.
    left_out: list[Entry] = field(default_factory=list)
    # Written to from one attempt to the next, and so left for a later run.
    postponed: list[Entry] = field(default_factory=list)
    without_data: int = 0
    # Files that changed, in a dataflow that has not said what a change means.
    undecided: list[Entry] = field(default_factory=list)
    # Of the files' content. It fills as they are read.
    digests: Mapping[Entry, str] = field(default_factory=dict)

    def report_to(self, report: Report) -> None:
        report.files_already_loaded = len(self.already_loaded)
        report.files_set_aside = len(self.set_aside)
        report.files_left_out = len(self.left_out)
        report.files_postponed = len(self.postponed)
        report.files_without_data = self.without_data

    def require_decision(self) -> None:
        if self.undecided:
            path = self.undecided[0].path
            raise LoadError(
                Code.CHANGED_FILE,
                f"{path} has changed since it was loaded. It may be a correction or new rows, so "
                'set the dataflow\'s "when a file changes" to replace or add (--on-change).',
                path=path,
            )


def plan_intake(run: Run, connector: FileConnector, touch: Callable[[], None]) -> Intake:
    """The run need not be saved. If it is not, no file is left out for good."""
    if run.is_resync and run.dataflow.selection.is_upload:
        raise SourceError("Uploads are not kept, so they cannot be loaded again.")
    return _Planner(run, connector, touch).plan()


def record_loaded(dataflow: Dataflow, intake: Intake, batch: Batch) -> None:
    marks = dataflow.ledger.filter(input=None)
    marks.filter(kind=Kind.TRIED).delete()
    loaded = {(entry.path, entry.version) for entry in intake.files}
    waiting = marks.filter(kind__in=[Kind.ASKED, Kind.LEFT_OUT])
    answered = [row[0] for row in waiting.values_list("pk", "path", "version") if row[1:] in loaded]
    for chunk in chunks(answered):
        marks.filter(pk__in=chunk).delete()
    dataflow.ledger.bulk_create(
        ledger_entry(dataflow, Kind.LOADED, entry, intake.digests.get(entry, ""), source)
        for entry, source in zip(intake.files, batch.inputs.all(), strict=True)
    )


class _Planner:
    def __init__(self, run: Run, connector: FileConnector, touch: Callable[[], None]) -> None:
        self.run, self.connector, self.touch = run, connector, touch
        self.dataflow = run.dataflow
        self.history = History(run.dataflow)
        self.intake = Intake()
        self.replaced: list[Load] = []
        # A resync of some files would drop the rows of the rest.
        self.only = set() if run.is_resync else set(run.paths)
        self.has_window = not run.is_resync and bool(run.asked_from or run.asked_until)

    def plan(self) -> Intake:
        intake, found = self.intake, self._in_reach(self._listed())
        if self.dataflow.is_reload:
            self._take_snapshot(found)
        elif self.run.is_resync:
            self._take_whole([entry for entry, _ in found])
        else:
            self._take_new(found)
        intake.digests = self.connector.digest_when_read(intake.files)
        inputs = BatchInput.objects.in_bulk([load.input_id for load in self.replaced])
        intake.replaces = list(inputs.values())
        return intake

    def _listed(self) -> list[tuple[Entry, FileState]]:
        selection, missing = self.dataflow.selection, set(self.only)
        listed_at, listed = timezone.now(), []
        for entry in list_files(self.connector, selection.path):
            self.touch()
            if selection.takes(entry):
                listed.append((entry, self.history.state(entry)))
            elif not self.only or entry.path in missing:
                self.intake.without_data += 1
            missing.discard(entry.path)
        if missing:
            raise SourceError(f"{min(missing)} is no longer there. Put it back or upload it again.")
        if self.run.pk:
            left_out = (entry for entry, state in listed if state is FileState.LEFT_OUT)
            self.history.remember_backlog(left_out, listed_at)
        return listed

    def _in_reach(self, listed: list[tuple[Entry, FileState]]) -> list[tuple[Entry, FileState]]:
        """The files that this run may take."""
        takes_backlog = self.has_window or self.run.is_resync or self.only
        found: list[tuple[Entry, FileState]] = []
        for entry, state in listed:
            if (self.only and entry.path not in self.only) or not self._is_in_window(entry):
                continue
            if state is FileState.SET_ASIDE:
                self.intake.set_aside.append(entry)
            elif state is FileState.LEFT_OUT and not takes_backlog:
                self.intake.left_out.append(entry)
            else:
                found.append((entry, state))
        return found

    def _is_in_window(self, entry: Entry) -> bool:
        if not (self.has_window and entry.modified):
            return True
        start, end = self.run.asked_from, self.run.asked_until
        return (not start or start <= entry.modified) and (not end or entry.modified < end)

    def _take_new(self, found: list[tuple[Entry, FileState]]) -> None:
        waiting: list[Entry] = []
        for entry, state in found:
            (self.intake.already_loaded if state in _DONE else waiting).append(entry)
        for entry in self._without_busy(waiting):
            earlier = [load for load in self.history.loads(entry) if load.is_live]
            digest = self._loaded_digest(entry)
            if digest and self._is_done(entry, digest):
                self.intake.already_loaded.append(entry)
                continue
            self.intake.files.append(entry)
            if digest:
                self.replaced += [load for load in earlier if load.digest == digest]
            elif self.dataflow.on_change == Dataflow.OnChange.ADD:
                continue
            elif self.dataflow.on_change or self.history.is_asked(entry):
                self.replaced += earlier
            elif earlier:
                self.intake.undecided.append(entry)

    def _take_snapshot(self, found: list[tuple[Entry, FileState]]) -> None:
        history, intake = self.history, self.intake
        newest, current = history.newest(entry for entry, _ in found), history.snapshot()
        intake.left_out += [entry for entry, _ in found if entry != newest]
        # Then a newer file may well be there, out of this run's sight.
        is_narrow = self.only or self.dataflow.selection.is_upload
        if self.run.is_resync or (newest and history.is_asked(newest)):
            self._take_whole([newest] if newest else [])
        elif current and not (newest and rank(newest, current) >= rank(current)):
            if not (is_narrow or any(entry.path == current.path for entry in intake.set_aside)):
                self._lose_snapshot(current, newest)
            elif newest:
                intake.left_out.append(newest)
        elif newest:
            digest = self._loaded_digest(newest)
            # More than one file has rows if the dataflow used to load what was new.
            if digest and self._is_done(newest, digest) and len(history.live()) <= 1:
                intake.already_loaded.append(newest)
            else:
                self._take_whole([newest])

    def _lose_snapshot(self, current: Entry, older: Entry | None) -> None:
        if older:
            raise SourceError(
                f"{current.path}, whose rows the dataset has, is gone or empty, and the newest "
                f"file now is an older one: {older.path}. The rows were kept. To go back to that "
                "file, resync the dataflow."
            )
        self._take_whole([])

    def _take_whole(self, entries: list[Entry]) -> None:
        self.intake.files, self.replaced = entries, self.history.live()
        self.intake.is_whole = bool(entries or self.replaced)

    def _loaded_digest(self, entry: Entry) -> str:
        """Its digest, if that content has been loaded. A new path's is not worth a read."""
        settled = self.history.settled(entry)[::-1]
        if not settled:
            return ""
        if same := next((load for load in settled if load.version == entry.version), None):
            return same.digest
        self.touch()
        digest = self.connector.digest(entry)
        if same := next((load for load in settled if load.digest == digest), None):
            # Only its time has changed. The next run then need not read it to know that.
            self.history.rows.filter(pk=same.pk).update(version=entry.version)
        return digest if same else ""

    def _is_done(self, entry: Entry, digest: str) -> bool:
        is_asked = self.history.is_asked(entry)
        return not is_asked and self.history.state_of_content(entry, digest) in _DONE

    def _without_busy(self, waiting: list[Entry]) -> list[Entry]:
        """The second attempt takes new versions. Later ones go on without files that never rest."""
        if not self.run.job or self.run.job.attempts < 2:
            return waiting
        rows, name = self.history.rows.filter(kind=Kind.TRIED), self.run.public_id
        tried = set(rows.filter(digest=name).values_list("path", "version"))
        rows.delete()
        self.history.note(Kind.TRIED, waiting, name)
        still = [entry for entry in waiting if (entry.path, entry.version) in tried]
        if not still:
            return waiting  # With nothing else to load, failing says more than an empty success.
        self.intake.postponed = [e for e in waiting if (e.path, e.version) not in tried]
        return still
