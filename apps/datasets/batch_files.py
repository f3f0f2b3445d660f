"""A batch's live rows as Parquet files, which are made from the stored ones as they are read.

A stored file has hidden columns, may be of an older schema, and may hold other batches' rows.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from django.core.cache import caches
from django.db.models import BigIntegerField, Q
from django.db.models.functions import Coalesce

from apps.datasets.installation import get_lake
from apps.datasets.models import Batch, DataFile, Dataset
from apps.orgs.actors import Actor
from apps.orgs.permissions import Permission
from forebay.engine.export import export_chunks, records
from forebay.engine.plan import BATCH
from forebay.engine.table import HIDDEN, read_places, read_table

_HIDDEN = [field.name for field in HIDDEN]


@dataclass(frozen=True)
class BatchFile:
    batch: Batch
    stored: DataFile

    @property
    def public_id(self) -> str:
        return f"{self.batch.public_id}-{_digest(self.stored.key)}"

    @cached_property
    def name(self) -> str:
        """It changes with the content, so ranges of two versions cannot be joined by mistake."""
        made_with = (self.public_id, self.batch.dataset.schema.root.arrow_type, pa.__version__)
        return f"part-{_digest(made_with)}.parquet"

    @cached_property
    def rows(self) -> int:
        if not self.stored.last_batch:
            return self.stored.rows
        return int((read_places(get_lake(), self.stored.key)[BATCH] == self.batch.pk).sum())

    @property
    def stored_size(self) -> int:
        return self.stored.size * self.rows // (self.stored.rows or 1)

    def length(self) -> int:
        """Found by making the file."""
        known = caches["process"].get_or_set(self.name, lambda: sum(map(len, self.content())), 3600)
        return int(known or 0)

    def content(self) -> Iterator[bytes]:
        root = self.batch.dataset.schema.root
        rows = read_table(get_lake(), [self.stored.key], root, hidden=True)
        if self.stored.last_batch:
            rows = (each.filter(pc.field(BATCH) == self.batch.pk) for each in rows)
        return filter(None, export_chunks(rows, root, "parquet"))


def files_of(batch: Batch, *, actor: Actor) -> list[BatchFile]:
    """Replayed rows are in the files of the batch that they came in, and in no replay's."""
    actor.require(Permission.VIEW_DATASETS, batch.sandbox)
    if batch.status != Batch.Status.SUCCESS or batch.replays_id:
        return []
    spanning = Q(batch__lte=batch.pk, last_batch__gte=batch.pk)
    stored = batch.dataset.table.live_files.filter(Q(batch=batch) | spanning).defer("key_range")
    return [file for file in (BatchFile(batch, each) for each in stored) if file.rows]


def find_file(public_id: str, *, actor: Actor) -> BatchFile:
    batches = Batch.objects.select_related("dataset__schema", "dataset__table")
    for file in files_of(batches.get(public_id=public_id.partition("-")[0]), actor=actor):
        if file.public_id == public_id:
            return file
    raise DataFile.DoesNotExist


def newest_records(dataset: Dataset, *, limit: int = 100, actor: Actor) -> list[dict[str, Any]]:
    """Those of the newest batch first, each batch's in their own order."""
    actor.require(Permission.VIEW_DATASETS, dataset.sandbox)
    files = dataset.table.live_files.annotate(
        newest=Coalesce("last_batch", "batch_id", output_field=BigIntegerField())
    )
    found: list[tuple[int, dict[str, Any]]] = []
    for key, newest in files.order_by("-newest", "rank", "pk").values_list("key", "newest")[:limit]:
        for rows in read_table(get_lake(), [key], dataset.schema.root, hidden=True):
            if len(found) == limit and found[-1][0] >= newest:
                break
            order = pc.sort_indices(rows, [(BATCH, "descending")])
            first = rows.take(order[:limit])
            found += zip(
                first[BATCH].to_pylist(), records(first.drop_columns(_HIDDEN)), strict=True
            )
            found = sorted(found, key=lambda each: -each[0])[:limit]
        if len(found) == limit and found[-1][0] >= newest:
            break
    return [record for _, record in found]


def _digest(value: object) -> str:
    return hashlib.sha256(str(value).encode()).hexdigest()[:16]
