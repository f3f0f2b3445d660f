"""A batch on the wire, for Catalog and Batch Ingestion."""

from typing import NotRequired, TypedDict

from django.db.models import QuerySet

from apps.api.wire import millis, present
from apps.datasets.models import Batch

_FORMATS = {"delimited": "csv"}


class RelatedObject(TypedDict):
    type: str
    id: str


class BatchFormat(TypedDict):
    format: str


class BatchMetrics(TypedDict):
    inputRecordCount: int
    outputRecordCount: int
    failedRecordCount: int
    skippedRecordCount: int
    warningRecordCount: int
    inputByteSize: int
    inputFileCount: int
    outputByteSize: int
    outputFileCount: int


class BatchError(TypedDict):
    code: str
    description: str
    recordCount: NotRequired[int | None]


class WireBatch(TypedDict, total=False):
    """Catalog's `properties` may leave out any key."""

    id: str
    status: str
    imsOrg: str
    sandboxId: str
    relatedObjects: list[RelatedObject]
    inputFormat: BatchFormat
    tags: dict[str, list[str]]
    metrics: BatchMetrics
    errors: list[BatchError]
    created: int
    updated: int
    started: int
    completed: int | None
    version: str


def batch_rows() -> QuerySet[Batch]:
    """With all that `show_batch` reads."""
    related = ("sandbox__organisation", "dataset", "replays", "upload", "run_link__run__dataflow")
    plans = ("schema", "mapping", "replays__schema", "replays__mapping")
    return Batch.objects.select_related(*related).defer(*plans)


def show_batch(batch: Batch) -> WireBatch:
    related: list[RelatedObject] = [{"type": "dataSet", "id": batch.dataset.public_id}]
    if batch.replays:
        related.append({"type": "batch", "id": batch.replays.public_id})
    tags, started = batch.tags, batch.created_at
    if upload := getattr(batch, "upload", None):
        started = upload.started_at or started
    if link := getattr(batch, "run_link", None):
        tags = {"flowId": [link.run.dataflow.public_id], "flowRunId": [link.run.public_id]}
    shown: WireBatch = {
        "id": batch.public_id,
        "status": batch.status,
        "imsOrg": batch.sandbox.organisation.public_id,
        "sandboxId": batch.sandbox.public_id,
        "relatedObjects": related,
        "inputFormat": {"format": _FORMATS.get(batch.format["kind"], batch.format["kind"])},
        "tags": tags,
        "metrics": {
            "inputRecordCount": batch.received,
            "outputRecordCount": batch.ingested,
            "failedRecordCount": batch.failed,
            "skippedRecordCount": batch.skipped,
            "warningRecordCount": batch.warnings,
            "inputByteSize": batch.input_bytes,
            "inputFileCount": batch.input_files,
            "outputByteSize": batch.output_bytes,
            "outputFileCount": batch.output_files,
        },
        "errors": [
            present(
                BatchError(
                    code=each["code"],
                    description=each["description"],
                    recordCount=each["count"] or None,
                )
            )
            for each in batch.errors
        ],
        "created": millis(batch.created_at),
        "updated": millis(batch.updated_at),
        "started": millis(started),
        "completed": millis(batch.completed_at),
        "version": f"1.0.{batch.revision - 1}",
    }
    return present(shown)
