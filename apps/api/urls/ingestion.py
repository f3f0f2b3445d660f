"""Batch Ingestion."""

from apps.api.ingestion import BatchActions, BatchPreviews, NewBatches
from apps.api.routing import route
from apps.api.uploads import BatchUploads

BASE = "/data/foundation/import"
OF_DATASET = BASE + "/batches/{batch}/datasets/{dataset}"

urlpatterns = [
    route("new-batch", BASE + "/batches", NewBatches),
    route("batch-action", BASE + "/batches/{batch}", BatchActions),
    route("batch-upload", OF_DATASET + "/files/{path:path}", BatchUploads),
    route("batch-preview", OF_DATASET + "/preview", BatchPreviews),
]
