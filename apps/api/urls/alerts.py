"""Alerts."""

from apps.alerts.rules import Rule
from apps.api import alerts
from apps.api.routing import route

BASE = "/data/foundation/query/alert-subscriptions"

urlpatterns = [
    route("alerts", BASE, alerts.Alerts),
    route("asset-alerts", BASE + "/{asset}", alerts.AlertsOfAsset),
    route("alert", BASE + "/{asset}/{rule:" + "|".join(Rule.values) + "}", alerts.OneAlert),
]
