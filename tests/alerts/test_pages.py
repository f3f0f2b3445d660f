import re

import pytest

from apps.alerts.models import Destination, Incident, Subscription
from apps.alerts.selectors import Tuning
from apps.portal.base import path_to
from tests.factories import make_member
from tests.portal.visiting import Visitor


@pytest.fixture
def admin(creator, sandbox):
    return Visitor(creator, sandbox)


def test_bell_counts_until_the_inbox_is_marked_as_read(admin, load):
    run = load(1, 1)

    assert 'aria-label="Alerts, 1 unread"' in admin.open("alerts").markup
    assert run.portal_path in admin.markup
    shown = re.search(r'name="do" value="([^"]+)"', admin.markup)[1]
    load(1)

    assert 'aria-label="Alerts, 1 unread"' in admin.press("alerts", do=shown).markup


def test_history_is_filtered_and_an_incident_is_acknowledged_and_snoozed(admin, load):
    load(95, 5), load(1, 1)
    incident = Incident.objects.get(rule="failure")

    admin.press("incident", incident, do="acknowledge")
    assert f"by {admin.actor}" in admin.text
    assert "is snoozed" in admin.press("incident", incident, do="8").text
    assert "is snoozed" not in admin.press("incident", incident, do="wake").text

    assert incident.public_id in admin.open("alert-history", rule="failure").markup
    assert incident.public_id not in admin.open("alert-history", state="unacknowledged").markup
    assert "Error rate exceeded:" in admin.text


def test_webhook_is_added_tested_subscribed_and_removed(admin, hook, load, sandbox):
    admin.open("alert-channels").submit(do="add", channel="webhook", address=hook.url, name="Pager")
    secret, destination = re.search(r"whsec_\S+", admin.text)[0], Destination.objects.get()

    assert "The test was sent." in admin.press("alert-destination", destination, do="test").text
    assert secret not in admin.text and "hidden-path" not in admin.markup
    address = f"{path_to(sandbox, 'alert-subscription')}?to={destination.public_id}"
    admin.client.post(address, {"alerts": ["failure"], "remind_hours": "24"})
    assert "Reminders every 24 h Pager" in admin.open("alert-subscriptions").text
    load(1, 1)

    assert [each.json["type"] for each in hook.requests] == ["alert.test", "alert.opened"]
    assert "Pager" in admin.open("alert-deliveries").text
    viewer = Visitor(make_member(sandbox, "viewer"), sandbox)
    for page in ("alert-deliveries", "alert-subscriptions", "alert-channels"):
        assert "Pager" not in viewer.open(page).text
    assert viewer.client.get(address).status_code == 403
    admin.press("alert-destination", destination, do="remove")
    assert not Subscription.objects.exclude(destination=None)


def test_refusals_are_shown_where_they_belong(admin):
    admin.open("alert-channels").submit(do="add", channel="slack", address="http://127.0.0.1:9/")
    assert "127.0.0.1 is not a public address" in admin.text
    assert "not sent. No mail server" in admin.press("alert-channels", do="email").text
    assert "at least one way" in admin.open("alert-subscription").submit(channels=None).text


def test_rules_are_tuned_for_the_sandbox_and_for_a_dataflow(admin, dataflow):
    admin.open("alert-rules").submit(volume=None, delay_limit="60")
    assert "Off for the sandbox" in admin.open("alert-dataflow-rules", dataflow).text
    assert "less than or equal to 100" in admin.submit(error_rate_limit="101").text
    admin.submit(error_rate_limit="2.5")

    tuning = Tuning.of(dataflow)
    assert [tuning.limit(dataflow.pk, rule) for rule in ("delay", "error_rate")] == [60, 2.5]
    assert [tuning.is_on(dataflow.pk, rule) for rule in ("volume", "stalled")] == [False, True]
