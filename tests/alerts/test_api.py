from apps.alerts.models import Destination
from tests.api.calling import headers_of
from tests.factories import make_member

ALERTS = "/data/foundation/query/alert-subscriptions"


def test_flows_alert_reaches_its_subscribers_until_it_is_disabled(
    client, load, dataflow, sandbox, smtp
):
    member, options = make_member(sandbox, "viewer").user, {"content_type": "application/json"}
    options["headers"] = headers_of(sandbox, "engineer")
    recipients = {"emailIds": [member.email, "pager@team.example"]}
    alert = {"assetId": dataflow.public_id, "alertType": "success", "subscriptions": recipients}
    switch = {"op": "replace", "path": "/status", "value": "disable"}

    made = client.post(ALERTS, alert, **options).json()
    load(1)
    client.patch(f"{ALERTS}/{dataflow.public_id}/success", switch, **options)
    load(1)

    assert made["subscriptions"]["inContextNotifications"] == [member.email]
    assert sorted(each["To"] for each in smtp.messages) == sorted(recipients["emailIds"])
    assert [each.address for each in Destination.objects.all()] == ["pager@team.example"]


def test_list_is_paged_and_a_viewer_sees_no_addresses(client, dataflow, sandbox):
    headers = headers_of(sandbox, "viewer")

    first = client.get(ALERTS, {"pagesize": 2}, headers=headers).json()
    last = client.get(first["_links"]["next"]["href"], headers=headers)

    rules = [each["alertType"] for each in first["alerts"] + last.json()["alerts"]]
    assert (rules, last.json()["_links"]) == (["failure", "error_rate", "expiry"], {})
    assert "@" not in last.text
