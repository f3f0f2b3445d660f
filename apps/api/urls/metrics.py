"""Observability."""

from apps.api.metrics import Metrics
from apps.api.routing import route

BASE = "/data/infrastructure/observability/insights"

urlpatterns = [route("metrics", BASE + "/metrics", Metrics)]
