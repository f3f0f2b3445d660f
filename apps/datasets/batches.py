"""Opens a batch, takes its files through the engine, and commits the result."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from decimal import Decimal

from django.db import transaction
from django.utils import timezone

from apps.datasets.diagnostics import quarantine_key
from apps.datasets.installation import get_lake
from apps.datasets.models import Batch, BatchInput, DataFile, Dataset, Schema
from apps.datasets.tables import Change, apply, commit, staging
from apps.datasets.verdict import error_entry, is_over_threshold, list_errors
from apps.jobs.events import Event
from apps.jobs.lease import Lease
from forebay.connectors.base import Entry
from forebay.engine.errors import Code, DefinitionError, LoadError
from forebay.engine.formats.base import Input
from forebay.engine.load import load
from forebay.engine.plan import Outcome, Plan, StoredFile
from forebay.engine.schema.changes import check_change
from forebay.engine.schema.parse import parse_schema
from forebay.engine.table import rewrite_without

batch_ended: Event[Batch] = Event()

MAX_UNREAD_COLUMNS = 1000


@transaction.atomic
def open_batch(
    dataset: Dataset, plan: Plan, threshold: Decimal | None, entries: Sequence[Entry]
) -> Batch:
    batch = Batch.objects.create(
        sandbox=dataset.sandbox,
        dataset=dataset,
        error_threshold=threshold,
        input_files=len(entries),
        input_bytes=sum(entry.size for entry in entries),
        **asdict(plan),
    )
    BatchInput.objects.bulk_create(
        BatchInput(
            sandbox=batch.sandbox,
            batch=batch,
            number=number,
            path=entry.path,
            version=entry.version,
            size=entry.size,
        )
        for number, entry in enumerate(entries)
    )
    return batch


@contextmanager
def landing(
    batch: Batch,
    inputs: Sequence[Input],
    lease: Lease,
    *,
    replaces: Sequence[BatchInput] = (),
    progress: Callable[[int, int, int], None],
) -> Iterator[None]:
    """Loads and commits a batch. The block runs inside that commit, with the batch ended."""
    dataset, lake = batch.dataset, get_lake()
    with staging(dataset.table, lease) as folder:
        outcome = load(
            batch.plan,
            dict(enumerate(inputs)),
            batch=batch.pk,
            lake=lake,
            folder=folder,
            key=quarantine_key(batch),
            progress=progress,
        )
        succeeded = not is_over_threshold(outcome, batch.error_threshold)
        if not succeeded:
            for file in outcome.files:
                lake.delete(file.key)
            outcome.files, replaces = [], ()
        old, rewritten = _rewrite(batch, replaces, folder, lease)
        with commit(lease):
            if succeeded:
                _check_schema_still_fits(batch)
            added = [*rewritten, *_data_files(batch, outcome.files)]
            apply(Change(dataset.table, add=added, remove=old, replaced_by=batch))
            apply(Change(dataset.quarantine, add=_data_files(batch, outcome.quarantine)))
            for replaced in replaces:
                BatchInput.objects.filter(pk=replaced.pk).update(replaced_by=batch)
            batch.replaced_files = len(old)
            batch.replaced_rows = sum(f.rows for f in old) - sum(f.rows for f in rewritten)
            _record(batch, outcome, succeeded)
            yield


def fail_batch(batch: Batch, code: Code, message: str) -> None:
    """Ends a batch whose files could not be read to the end."""
    batch.errors = [error_entry(code, 0, message)]
    _end(batch, Batch.Status.FAILED)


def _record(batch: Batch, outcome: Outcome, succeeded: bool) -> None:
    inputs = list(batch.inputs.all())
    for source in inputs:
        if count := outcome.inputs.get(source.number):
            source.received, source.rejected = count.received, count.rejected
    BatchInput.objects.bulk_update(inputs, ["received", "rejected"], batch_size=200)
    batch.received, batch.rejected = outcome.received, outcome.rejected
    batch.ingested = sum(file.rows for file in outcome.files)
    batch.failed = batch.rejected if succeeded else batch.received
    if batch.ingested + batch.failed != batch.received:
        raise RuntimeError("The rows written and rejected do not add up to the rows read.")
    batch.output_files = len(outcome.files)
    batch.output_bytes = sum(file.size for file in outcome.files)
    batch.errors = list_errors(outcome, batch.error_threshold, batch.diagnostics)
    batch.unread_columns = sorted(outcome.unread)[:MAX_UNREAD_COLUMNS]
    _end(batch, Batch.Status.SUCCESS if succeeded else Batch.Status.FAILED)


def _end(batch: Batch, status: Batch.Status) -> None:
    batch.status, batch.completed_at = status, timezone.now()
    batch.save()
    batch_ended.publish(batch)


def _check_schema_still_fits(batch: Batch) -> None:
    current = Schema.objects.get(pk=batch.dataset.schema_id)
    if current.document != batch.schema:
        try:
            check_change(parse_schema(batch.schema), current.root)
        except DefinitionError as error:
            message = "The schema changed while the files were loading. Retry the run."
            raise LoadError(Code.INTERRUPTED, message, passing=True) from error


def _data_files(batch: Batch, files: Sequence[StoredFile]) -> list[DataFile]:
    return [
        DataFile(batch=batch, written_by=batch, rank=rank, **asdict(file))
        for rank, file in enumerate(files)
    ]


def _rewrite(
    batch: Batch, replaces: Sequence[BatchInput], folder: str, lease: Lease
) -> tuple[list[DataFile], list[DataFile]]:
    """The files that hold rows of the replaced inputs, and their copies without those rows."""
    numbers: Mapping[int, set[int]] = defaultdict(set)
    for replaced in replaces:
        numbers[replaced.batch_id].add(replaced.number)
    root, old, rewritten = parse_schema(batch.schema), [], []
    for batch_id, gone in numbers.items():
        for file in batch.dataset.table.live_files.filter(batch=batch_id):
            if not any(file.first_input <= number <= file.last_input for number in gone):
                continue
            lease.touch()
            old.append(file)
            to = f"{folder}/kept-{file.pk}.parquet"
            if kept := rewrite_without(get_lake(), file.key, root, gone, to=to):
                rewritten.append(
                    DataFile(batch_id=batch_id, written_by=batch, rank=file.rank, **asdict(kept))
                )
    return old, rewritten
