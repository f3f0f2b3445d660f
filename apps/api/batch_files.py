"""Data Access: a batch's records as Parquet, and a dataset's newest records."""

from typing import Any, TypedDict

from apps.api.data_access import EXPORT, ListedFile, PathQuery, listed_file
from apps.api.downloads import Download
from apps.api.envelopes import DataPage, Links, data_page
from apps.api.errors import Refusal
from apps.api.operations import operation
from apps.api.paging import DATA, Listing
from apps.api.views import SandboxEndpoint
from apps.api.wire import link, millis
from apps.datasets.batch_files import BatchFile, files_of, find_file, newest_records
from apps.datasets.models import Batch, Dataset
from apps.orgs.permissions import Permission


class ExportedFile(TypedDict):
    dataSetFileId: str
    dataSetViewId: str
    version: str
    created: int
    updated: int
    records: int
    # As stored. The file's listing has the exact length of the download.
    size: int
    isValid: bool
    _links: Links


class DatasetPreview(TypedDict):
    data: list[dict[str, Any]]


def _shown(file: BatchFile) -> ExportedFile:
    landed = millis(file.batch.completed_at or file.batch.created_at)
    return {
        "dataSetFileId": file.public_id,
        "dataSetViewId": file.batch.dataset.public_id,
        "version": "1.0.0",
        "created": landed,
        "updated": landed,
        "records": file.rows,
        "size": file.stored_size,
        "isValid": True,
        "_links": {"self": link(f"{EXPORT}/files/{file.public_id}")},
    }


class BatchFiles(SandboxEndpoint):
    @operation("List a batch's files of records", Permission.VIEW_DATASETS, listing=Listing(DATA))
    def get(self, batch: str) -> DataPage[ExportedFile]:
        found = Batch.objects.select_related("dataset__table").get(public_id=batch)
        page = self.page(files_of(found, actor=self.actor))
        return data_page(page, list(map(_shown, page.rows)))


class FileContent(SandboxEndpoint):
    @operation(
        "List or download a file of records",
        Permission.VIEW_DATASETS,
        query=PathQuery,
        listing=Listing(DATA),
    )
    def get(self, file: str) -> DataPage[ListedFile] | Download:
        found = find_file(file, actor=self.actor)
        if "path" not in self.query:
            page = self.page([listed_file(f"/files/{file}", found.name, found.length())])
            return data_page(page, page.rows)
        if self.query["path"] != found.name:
            raise Refusal(404, "path: There is no such file, or it has changed. List it again.")
        return Download.of_chunks(found.content, found.length(), found.name)


class DatasetPreviews(SandboxEndpoint):
    @operation("Read a dataset's newest 100 records", Permission.VIEW_DATASETS)
    def get(self, dataset: str) -> DatasetPreview:
        return {"data": newest_records(Dataset.objects.get(public_id=dataset), actor=self.actor)}
