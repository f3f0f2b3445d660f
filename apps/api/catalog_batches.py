"""Catalog's view of batches and their files."""

from typing import TypedDict

from django.db.models import OuterRef, QuerySet, Subquery

from apps.api.batches import WireBatch, batch_rows, show_batch
from apps.api.datasets import DATES, VIEW, Cut
from apps.api.envelopes import catalog_page
from apps.api.fields import Choice, Millis, Reference, Text, shape
from apps.api.operations import operation
from apps.api.paging import CATALOG, CATALOG_DATASETS, Listing
from apps.api.properties import Condition, Property, filter_rows, whole
from apps.api.views import SandboxEndpoint
from apps.api.wire import millis, present
from apps.datasets.batch_files import BatchFile, files_of, find_file
from apps.datasets.models import Batch, Dataset

_SPELLINGS = {"failure": "failed", "active": "success"}
# AEP's other states, which no batch here is ever in.
_UNUSED = ("loaded", "staged", "processing", "retrying", "stalled", "deleted")

BatchQuery = shape(
    "BatchQuery",
    {
        "properties": Text(default="", help_text="The keys to give: a,b."),
        "dataSet": Text(required=False, help_text="Ids, with commas between."),
        "status": Choice([*Batch.Status.values, *_SPELLINGS, *_UNUSED], required=False),
        "createdAfter": Millis(required=False),
        "createdBefore": Millis(required=False),
    },
)
LastQuery = shape(
    "LastBatchQuery", {"dataSetId": Text(required=False, help_text="Ids, with commas between.")}
)
FilesQuery = shape("DatasetFilesQuery", {"batchId": Reference(lambda _: Batch.objects.all())})
LISTING = Listing(
    CATALOG,
    {
        **DATES,
        "id": Property("public_id"),
        "status": Property("status", lambda name: _SPELLINGS.get(name, name)),
        "relatedObjects.id": Property("dataset__public_id"),
        "tags.flowId": Property("run_link__run__dataflow__public_id"),
        "metrics.failedRecordCount": Property("failed", whole),
    },
    "-created",
)


class LastBatch(TypedDict, total=False):
    lastBatchId: str | None
    lastBatchStatus: str | None
    lastSuccessfulBatchId: str | None
    lastFailedBatchId: str | None


class DatasetFile(TypedDict):
    batchId: str
    dataSetViewId: str
    created: int
    updated: int
    version: str


def _file(file: BatchFile) -> DatasetFile:
    batch = file.batch
    landed = millis(batch.completed_at or batch.created_at)
    return {
        "batchId": batch.public_id,
        "dataSetViewId": batch.dataset.public_id,
        "created": landed,
        "updated": landed,
        "version": "1.0.0",
    }


def _datasets(ids: str) -> QuerySet[Dataset]:
    return Dataset.objects.filter(public_id__in=ids.split(","))


class CatalogBatches(SandboxEndpoint):
    @operation("List batches", VIEW, query=BatchQuery, listing=LISTING)
    def get(self) -> dict[str, WireBatch]:
        query, rows = self.query, batch_rows()
        if "dataSet" in query:
            rows = rows.filter(dataset__in=list(_datasets(query["dataSet"])))
        if status := query.get("status"):
            rows = rows.filter(status=_SPELLINGS.get(status, status))
        bounds = {">=": query.get("createdAfter"), "<=": query.get("createdBefore")}
        within = [Condition(DATES["created"], sign, at) for sign, at in bounds.items() if at]
        page = self.page(filter_rows(rows, within))
        shown = {each.public_id: show_batch(each) for each in page.rows}
        return catalog_page(shown, query["properties"])


class CatalogBatch(SandboxEndpoint):
    @operation("Read a batch", VIEW, query=Cut)
    def get(self, batch: str) -> dict[str, WireBatch]:
        shown = {batch: show_batch(batch_rows().get(public_id=batch))}
        return catalog_page(shown, self.query["properties"])


class LastBatches(SandboxEndpoint):
    @operation(
        "Read each dataset's latest batches",
        VIEW,
        query=LastQuery,
        listing=Listing(CATALOG_DATASETS, DATES, "-created"),
    )
    def get(self) -> dict[str, LastBatch]:
        ids = self.query.get("dataSetId")
        page = self.page(_datasets(ids) if ids else Dataset.objects.all())
        own = Batch.objects.filter(dataset=OuterRef("pk")).order_by("-created_at")

        def last(column: str, **among: str) -> Subquery:
            return Subquery(own.filter(**among).values(column)[:1])

        found = Dataset.objects.filter(pk__in=[each.pk for each in page.rows]).values_list(
            "public_id",
            last("public_id"),
            last("status"),
            last("public_id", status=Batch.Status.SUCCESS),
            last("public_id", status=Batch.Status.FAILED),
        )
        return {
            dataset: present(
                LastBatch(
                    lastBatchId=batch,
                    lastBatchStatus=status,
                    lastSuccessfulBatchId=succeeded,
                    lastFailedBatchId=failed,
                )
            )
            for dataset, batch, status, succeeded, failed in found
        }


class DatasetFiles(SandboxEndpoint):
    @operation("List a batch's files", VIEW, query=FilesQuery, listing=Listing(CATALOG))
    def get(self) -> dict[str, DatasetFile]:
        page = self.page(files_of(self.query["batchId"], actor=self.actor))
        return {file.public_id: _file(file) for file in page.rows}


class OneDatasetFile(SandboxEndpoint):
    @operation("Read about a file", VIEW)
    def get(self, file: str) -> dict[str, DatasetFile]:
        return {file: _file(find_file(file, actor=self.actor))}
