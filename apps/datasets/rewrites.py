"""Writes files again without some of their rows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict

from apps.datasets.diagnostics import quarantine_key
from apps.datasets.installation import get_lake
from apps.datasets.models import Batch, BatchInput, DataFile, Table
from apps.datasets.tables import Change
from apps.jobs.lease import Lease
from forebay.engine.plan import StoredFile
from forebay.engine.quarantine import rewrite_rejected
from forebay.engine.schema.parse import parse_schema
from forebay.engine.table import rewrite_without

# Takes a file's key, the inputs to leave out, and the start of the copies' keys.
Copier = Callable[[str, set[int], str], list[StoredFile]]


def without_inputs(
    batch: Batch, replaced: Sequence[BatchInput], folder: str, lease: Lease
) -> tuple[Change, Change]:
    """The changes by which `batch` removes those inputs' rows, and closes their failed rows."""
    numbers = defaultdict(set)
    for source in replaced:
        numbers[source.batch_id].add(source.number)

    def copy_rows(key: str, gone: set[int], stem: str) -> list[StoredFile]:
        kept = rewrite_without(
            get_lake(), key, parse_schema(batch.schema), gone, to=f"{stem}.parquet"
        )
        return [kept] if kept else []

    def copy_failed_rows(key: str, gone: set[int], stem: str) -> list[StoredFile]:
        return rewrite_rejected(get_lake(), key, quarantine_key(batch), gone, stem=stem)

    def change(table: Table, copy: Copier) -> Change:
        old, new = [], []
        for file in table.live_files.filter(batch__in=list(numbers)):
            gone = numbers[file.batch_id]
            if any(file.first_input <= number <= file.last_input for number in gone):
                lease.touch()
                old.append(file)
                new += [
                    DataFile(
                        batch_id=file.batch_id, written_by=batch, rank=file.rank, **asdict(kept)
                    )
                    for kept in copy(file.key, gone, f"{folder}/kept-{file.pk}")
                ]
        return Change(table, add=new, remove=old, replaced_by=batch)

    dataset = batch.dataset
    return change(dataset.table, copy_rows), change(dataset.quarantine, copy_failed_rows)
