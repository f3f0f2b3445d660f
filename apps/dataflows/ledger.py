"""Decides which files a run takes, from the versions that its dataflow has already loaded."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from apps.dataflows.models import Dataflow, LedgerEntry, Report, Run
from apps.datasets.models import Batch, BatchInput
from apps.sources.listing import list_files
from forebay.connectors.base import Entry, FileConnector, SourceError
from forebay.engine.errors import Code, LoadError


@dataclass
class Intake:
    # The files to load, each with the digest of its content.
    files: dict[Entry, str] = field(default_factory=dict)
    replaces: list[BatchInput] = field(default_factory=list)
    already_loaded: list[Entry] = field(default_factory=list)
    set_aside: list[Entry] = field(default_factory=list)
    without_data: int = 0
    # Files that changed, in a dataflow that has not said what a change means.
    undecided: list[Entry] = field(default_factory=list)

    def report_to(self, report: Report) -> None:
        report.files_already_loaded = len(self.already_loaded)
        report.files_set_aside = len(self.set_aside)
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
    """The run need not be saved."""
    dataflow, only = run.dataflow, run.paths
    history = defaultdict(list)
    if dataflow.pk is not None:
        current = dataflow.ledger.filter(input__replaced_by=None)
        for known in current.exclude(input__batch__reload_source=True).order_by("pk"):
            history[known.path].append(known)
    replacing = dataflow.on_change == Dataflow.OnChange.REPLACE
    intake, missing = Intake(), set(only)
    for entry in list_files(connector, dataflow.selection.path):
        touch()
        if only and entry.path not in missing:
            continue
        missing.discard(entry.path)
        if not dataflow.selection.takes(entry):
            intake.without_data += 1
            continue
        loaded = [known for known in history[entry.path] if known.input_id]
        aside = [known.version for known in history[entry.path] if not known.input_id]
        if entry.version in aside:
            intake.set_aside.append(entry)
            continue
        # A file that goes back to an earlier content is a correction too, but not new rows.
        settled = loaded[-1:] if replacing else loaded
        same = [known for known in settled if known.version == entry.version]
        digest = same[-1].digest if same else connector.digest(entry)
        if not same and (same := [known for known in settled if known.digest == digest]):
            # Only its time has changed. The next run then need not read it to know that.
            LedgerEntry.objects.filter(pk=same[-1].pk).update(version=entry.version)
        if same:
            same = [known for known in loaded if known.digest == digest]
            if same[-1].is_stale and (live := _with_live_rows(same)):
                intake.files[entry] = digest
                intake.replaces += live
            else:
                intake.already_loaded.append(entry)
            continue
        intake.files[entry] = digest
        earlier = _with_live_rows(loaded)
        if earlier and replacing:
            intake.replaces += earlier
        elif earlier and not dataflow.on_change:
            intake.undecided.append(entry)
    if missing:
        raise SourceError(f"{min(missing)} is no longer there. Put it back or upload it again.")
    return intake


def record_loaded(dataflow: Dataflow, intake: Intake, batch: Batch) -> None:
    LedgerEntry.objects.bulk_create(
        LedgerEntry(
            sandbox=dataflow.sandbox,
            dataflow=dataflow,
            path=entry.path,
            version=entry.version,
            digest=digest,
            input=source,
        )
        for (entry, digest), source in zip(intake.files.items(), batch.inputs.all(), strict=True)
    )


def _with_live_rows(loaded: list[LedgerEntry]) -> list[BatchInput]:
    if not loaded:
        return []  # As for every new file, where even building a query would show.
    inputs = BatchInput.objects.filter(
        pk__in=[known.input_id for known in loaded if known.input_id]
    )
    return list(inputs.filter(batch__status=Batch.Status.SUCCESS))
