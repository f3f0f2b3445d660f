"""Data Access."""

from apps.api.data_access import BatchMeta
from apps.api.routing import route

BASE = "/data/foundation/export"

urlpatterns = [route("batch-meta", BASE + "/batches/{batch}/meta", BatchMeta)]
