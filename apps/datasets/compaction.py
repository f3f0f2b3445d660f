"""Merges a keyed dataset's small files, since an upsert may have to look into every one."""

from django.db.models import F, Q, QuerySet

from apps.datasets.installation import get_lake
from apps.datasets.models import DataFile, Dataset, Table
from apps.datasets.rewrites import listed, rewriting
from apps.datasets.tables import Change, apply, staging
from apps.jobs.kinds import JobKind
from apps.jobs.lease import Lease
from apps.jobs.models import Job
from apps.jobs.services import enqueue
from forebay.engine import writer
from forebay.engine.keys import Key
from forebay.engine.table import merge_files

MOST_SMALL_FILES = 16
_MERGED_BYTES = 32 * 2**20


class CompactDataset(JobKind):
    name = "datasets.compact"
    backoff = (60,)
    is_errand = True

    def run(self, lease: Lease) -> None:
        table = Dataset.objects.get(pk=self.subject_id).table

        def version() -> int:
            return Table.objects.get(pk=table.pk).version

        with (
            staging(table, lease) as folder,
            rewriting(table, lease, folder, version, lambda to: _merge(table, to, lease)) as change,
        ):
            apply(change)


def compact_if_due(dataset: Dataset) -> None:
    waiting = Job.objects.filter(
        kind=CompactDataset.name, subject_id=dataset.pk, state=Job.State.QUEUED
    )
    if _small_files(dataset.table).count() > MOST_SMALL_FILES and not waiting.exists():
        enqueue(CompactDataset, dataset.pk, sandbox_id=dataset.sandbox_id)


def _small_files(table: Table) -> QuerySet[DataFile]:
    small = table.live_files.filter(
        rows__lt=writer.KEYED_FILE_ROWS // 2, size__lt=_MERGED_BYTES // 2
    )
    # A replay's rows are known only by their files, for as long as it may be reverted.
    undoable = DataFile.objects.filter(replaced_by__dataset__table=table, is_swept=False)
    return small.filter(
        Q(written_by=F("batch")) | ~Q(written_by__in=undoable.values("replaced_by"))
    )


def _merge(table: Table, folder: str, lease: Lease) -> Change:
    groups: list[list[DataFile]] = [[]]
    for file in _small_files(table):
        group = [*groups[-1], file]
        rows, size = sum(each.rows for each in group), sum(each.size for each in group)
        if rows > writer.KEYED_FILE_ROWS or size > _MERGED_BYTES:
            groups.append([])
        groups[-1].append(file)
    # Read after the files, so that the schema has every field that they have.
    dataset = Dataset.objects.get(table=table)
    root, old, new = dataset.schema.root, [], []
    for number, group in enumerate(each for each in groups if dataset.key and len(each) > 1):
        lease.touch()
        keys, key = [file.key for file in group], Key(dataset.key, root)
        first, last = group[0].batch_id, max(file.last_batch or file.batch_id for file in group)
        old += group
        new.append(
            listed(
                merge_files(get_lake(), keys, root, key, f"{folder}/merged-{number}.parquet"),
                batch_id=first,
                written_by_id=first,
                last_batch=last if last > first else None,
                rank=group[0].rank,
            )
        )
    return Change(table, add=new, retire=old)
