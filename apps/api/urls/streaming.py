"""Streaming Ingestion."""

from apps.api.collection import Message, Messages
from apps.api.routing import route

BASE = "/data/foundation/import"

urlpatterns = [
    route("collect-batch", "/collection/batch/{inlet}", Messages),
    route("collect", "/collection/{inlet}", Message),
    route("import-collect-batch", BASE + "/collection/batch/{inlet}", Messages),
    route("import-collect", BASE + "/collection/{inlet}", Message),
]
