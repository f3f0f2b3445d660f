"""Data Access."""

from apps.api.batch_files import BatchFiles, DatasetPreviews, FileContent
from apps.api.data_access import EXPORT, BatchMeta, FailedInputs
from apps.api.routing import route

urlpatterns = [
    route("batch-files", EXPORT + "/batches/{batch}/files", BatchFiles),
    route("batch-meta", EXPORT + "/batches/{batch}/meta", BatchMeta),
    route("batch-failed", EXPORT + "/batches/{batch}/failed", FailedInputs),
    route("file-content", EXPORT + "/files/{file}", FileContent),
    route("dataset-preview", EXPORT + "/datasets/{dataset}/preview", DatasetPreviews),
]
