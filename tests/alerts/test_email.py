import re
from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.test import Client

from apps.alerts.destinations import add_destination, send_again, send_test
from apps.alerts.models import Delivery, Incident, Subscription
from apps.alerts.selectors import inbox
from apps.alerts.services import set_subscriptions
from apps.dataflows.services import update_dataflow
from tests.alerts.receiving import subjects, text_of
from tests.factories import make_member, work
from tests.servers import free_port

HOUR = timedelta(hours=1)


def emails():
    return Delivery.objects.filter(channel="email").order_by("pk")


def test_failed_run_sends_its_creator_one_email_with_a_link_and_no_values_or_flags(
    load, smtp, dataflow, creator, settings
):
    update_dataflow(dataflow, error_threshold=None, actor=creator)

    run = load(700, 300)

    [message] = smtp.messages
    assert (message["To"], "--error-threshold" in run.cause) == (creator.user.email, True)
    for kind in ("plain", "html"):
        body = message.get_body(kind).get_content()
        assert settings.FOREBAY_URL + run.portal_path in body
        assert "300 of 1,000 rows (30%) are bad" in body
        assert "INGEST-1901-400" in body
        assert not [each for each in ("shop.example", "lots", "(--") if each in body]
    assert "1,000 received, 0 ingested, 1,000 failed" in text_of(message)


def test_thirty_failures_in_a_row_and_a_success_send_two_emails(clock, load, smtp):
    for _ in range(30):
        load(1, 1)
        clock(HOUR)
    load(2)
    clock(24 * HOUR)
    load(2)

    assert subjects(smtp) == ["Run failed", "Resolved: Run failed"]
    assert Incident.objects.get().occurrences == 30


def test_person_who_lost_access_while_it_waited_gets_nothing(clock, load, smtp, creator):
    smtp.refusals = ["451 Try later"]
    load(1, 1)

    creator.user.memberships.all().delete()
    clock(HOUR)

    assert smtp.messages == []
    assert "may no longer see" in emails().get().note


def test_mail_server_that_is_down_delays_messages_but_keeps_them_and_their_order(
    clock, load, smtp, settings
):
    settings.EMAIL_PORT, smtp.refusals = free_port(), ["451 Try later"]
    for bad in (1, 0, 1, 0):
        load(1, bad)
        clock(24 * HOUR)
    assert [each.attempts > 0 for each in emails()] == [True, False, False, False]
    assert "did not take the message" in emails()[0].note

    settings.EMAIL_PORT = smtp.port
    clock(HOUR)
    assert smtp.messages == []
    clock(HOUR)

    assert subjects(smtp) == ["Run failed", "Resolved: Run failed"] * 2


def test_refused_message_holds_up_no_other_and_can_be_sent_again(load, smtp, creator):
    smtp.refusals = ["554 No"]
    load(1, 1)
    load(1)
    assert [each.state for each in emails()] == ["not_sent", "sent"]

    send_again(emails()[0], actor=creator)
    work()

    assert subjects(smtp) == ["Resolved: Run failed", "Run failed"]
    with pytest.raises(ValidationError, match="not sent"):
        send_again(emails()[0], actor=creator)


def test_name_stays_text_in_the_header_and_the_html(load, smtp, dataflow, creator):
    update_dataflow(dataflow, name="<b>Café</b>\r\nBcc: x@team.example", actor=creator)

    load(1, 1)

    [message] = smtp.messages
    assert message["Subject"].endswith("<b>Café</b> Bcc: x@team.example")
    assert "&lt;b&gt;Café" in message.get_body("html").get_content()


def test_without_a_mail_server_the_alert_is_still_under_the_bell(load, creator, sandbox):
    run = load(1, 1)

    assert inbox(creator.user).get().path == run.portal_path
    assert (emails().get().state, emails().get().note) == ("not_sent", "No mail server is set up.")
    assert not inbox(make_member(sandbox).user)


@pytest.mark.parametrize("who", ["member", "added address"])
def test_only_a_post_unsubscribes_and_only_from_that_rule(load, smtp, sandbox, creator, who):
    other = make_member(sandbox, "viewer").user
    if who == "added address":
        other = add_destination(sandbox, "email", "pager@team.example", actor=creator)[0]
    set_subscriptions(sandbox, ["failure", "delay"], recipient=other, actor=creator)
    load(1, 1)
    [message] = [each for each in smtp.messages if each["To"] == str(other)]
    link = re.fullmatch(r"<(\S+)>", dict(message.raw_items())["List-Unsubscribe"].strip())[1]
    stranger, before = Client(enforce_csrf_checks=True), Subscription.objects.count()

    assert message["List-Unsubscribe-Post"] == "List-Unsubscribe=One-Click"
    assert link in text_of(message)
    assert "Stop these emails?" in stranger.get(f"{link}?List-Unsubscribe=One-Click").text
    assert stranger.post(f"{link[:-3]}/", {"List-Unsubscribe": "One-Click"}).status_code == 404
    assert Subscription.objects.count() == before

    assert "unsubscribed" in stranger.post(link, {"List-Unsubscribe": "One-Click"}).text
    load(1)
    assert Subscription.objects.count() == before - 1
    assert [each["To"] for each in smtp.messages[2:]] == [creator.user.email]


def test_test_is_sent_at_once_and_logged_and_cannot_flood(smtp, sandbox, creator):
    assert send_test(sandbox, "email", actor=creator).state == "sent"
    assert (subjects(smtp), smtp.messages[0]["List-Unsubscribe"]) == (["Test alert"], None)

    for _ in range(9):
        send_test(sandbox, "bell", actor=creator)
    with pytest.raises(ValidationError, match="Wait a minute"):
        send_test(sandbox, "email", actor=creator)
