"""Opens a batch, takes its files through the engine, and commits the result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from decimal import Decimal

import polars as pl
from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from apps.datasets.diagnostics import quarantine_key
from apps.datasets.installation import get_lake
from apps.datasets.models import Batch, BatchInput, DataFile, Dataset, Schema
from apps.datasets.rewrites import without_inputs
from apps.datasets.tables import Change, apply, commit, conflict, staging
from apps.datasets.verdict import account_for, error_entry, is_over_threshold
from apps.jobs.events import Event
from apps.jobs.lease import Lease
from forebay.connectors.base import Entry
from forebay.engine.errors import Code, DefinitionError, LoadError
from forebay.engine.formats.base import Input
from forebay.engine.load import load
from forebay.engine.pipeline import Progress
from forebay.engine.plan import Outcome, Plan, StoredFile
from forebay.engine.schema.changes import check_change
from forebay.engine.schema.parse import parse_schema
from forebay.engine.upsert import Order

batch_ended: Event[Batch] = Event()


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
    progress: Progress,
    prepare: Callable[[], None] = lambda: None,
    removes: pl.DataFrame | None = None,
    order: Order | None = None,
    beside: Callable[[str], None] | None = None,
) -> Iterator[Outcome]:
    """Loads and commits a batch. The block runs inside that commit, with the batch ended.

    `prepare` runs first in the commit, and only if the batch is to land.
    """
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
        elif beside:
            beside(folder)
        rows, failed_rows = without_inputs(batch, replaces, folder, lease)
        with commit(lease):
            if succeeded:
                prepare()
                check_schema_still_fits(batch)
            apply(rows)
            apply(failed_rows)
            _mark_replaced(replaces, batch)
            batch.replaced_files = len(rows.remove or failed_rows.remove)
            batch.replaced_rows = sum(f.rows for f in rows.remove) - sum(f.rows for f in rows.add)
            _count_inputs(batch, outcome)
            store(batch, outcome)
            yield outcome


def store(batch: Batch, outcome: Outcome) -> None:
    """Adds an outcome's files to the dataset, and ends its batch. Call it inside `commit`."""
    dataset, owner = batch.dataset, batch.origin
    # After the origin's own, for a replay.
    first = DataFile.objects.filter(batch=owner).aggregate(rank=Max("rank", default=-1))["rank"] + 1

    def listed(files: Sequence[StoredFile]) -> list[DataFile]:
        return [
            DataFile(batch=owner, written_by=batch, rank=rank, **asdict(file))
            for rank, file in enumerate(files, first)
        ]

    apply(Change(dataset.table, add=listed(outcome.files)))
    apply(Change(dataset.quarantine, add=listed(outcome.quarantine)))
    apply(Change(dataset.warned, add=listed(outcome.warning_files)))
    succeeded = account_for(batch, outcome, batch.error_threshold, batch.diagnostics)
    if batch.ingested != sum(file.rows for file in outcome.files):
        raise RuntimeError("The rows written, rejected and skipped are not the rows read.")
    batch.output_files = len(outcome.files)
    batch.output_bytes = sum(file.size for file in outcome.files)
    batch.unread_columns = sorted(outcome.unread)
    _end(batch, Batch.Status.SUCCESS if succeeded else Batch.Status.FAILED)


def fail_batch(batch: Batch, code: Code, message: str) -> None:
    """Ends a batch whose files could not be read to the end."""
    batch.errors = [error_entry(code, 0, message)]
    _end(batch, Batch.Status.FAILED)


def check_schema_still_fits(batch: Batch) -> None:
    current = Schema.objects.get(pk=batch.dataset.schema_id)
    if current.document != batch.schema:
        try:
            check_change(parse_schema(batch.schema), current.root)
        except DefinitionError as error:
            message = "The schema changed while the files were loading. Retry the run."
            raise LoadError(Code.INTERRUPTED, message, passing=True) from error


def _mark_replaced(inputs: Sequence[BatchInput], batch: Batch) -> None:
    # A revert during the load may have brought back an earlier version, which must go instead.
    live = BatchInput.objects.filter(batch__status=Batch.Status.SUCCESS, replaced_by=None)
    if live.filter(pk__in=[each.pk for each in inputs]).update(replaced_by=batch) < len(inputs):
        raise conflict()


def _count_inputs(batch: Batch, outcome: Outcome) -> None:
    inputs = list(batch.inputs.all())
    for source in inputs:
        vars(source).update(asdict(outcome.inputs[source.number]))
    # As an upsert, which is ten times as fast as bulk_update.
    counts = ["received", "rejected", "skipped", "superseded"]
    BatchInput.objects.bulk_create(
        inputs, update_conflicts=True, unique_fields=["pk"], update_fields=counts
    )


def _end(batch: Batch, status: Batch.Status) -> None:
    batch.status, batch.completed_at = status, timezone.now()
    batch.save()
    batch_ended.publish(batch)
