from apps.alerts.services import set_subscriptions
from tests.factories import operator
from tests.routes.api import Call, by_id


def extend(world):
    set_subscriptions(world.dataflow, ["failure"], recipient=world.destination, actor=operator())


def failures(**request):
    return lambda world: {"path": {"asset": world.dataflow.public_id, "rule": "failure"}, **request}


def new_alert(world):
    recipients = {"emailIds": ["pager@team.example"]}
    asset = world.dataset.public_id
    return {"body": {"assetId": asset, "alertType": "delay", "subscriptions": recipients}}


CALLS = [
    Call("alerts", "get", lambda _: {"query": {"page": "0", "pagesize": "5"}}),
    Call("alerts", "post", new_alert),
    Call("asset-alerts", "get", by_id(asset="dataflow")),
    Call("alert", "get", failures()),
    Call("alert", "patch", failures(body={"op": "replace", "path": "/status", "value": "disable"})),
    Call("alert", "delete", failures()),
]
