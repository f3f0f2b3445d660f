import itertools
from decimal import Decimal

import pytest

from apps.alerts.models import Delivery, Incident
from apps.alerts.services import inbox, set_error_rate_limit, set_subscriptions
from apps.dataflows.runs import upload_and_run
from apps.dataflows.services import update_dataflow
from apps.sources.uploads import create_upload_selection
from tests.factories import (
    dataflow_from,
    finished,
    make_member,
    members_csv,
    skip_backoff,
    work,
)
from tests.servers import free_port

names = itertools.count()


@pytest.fixture
def creator(sandbox):
    return make_member(sandbox)


@pytest.fixture
def dataflow(sandbox, creator):
    selection = create_upload_selection(sandbox, actor=creator)
    return dataflow_from(selection, actor=creator, error_threshold=10)


@pytest.fixture
def load(dataflow, creator):
    def load(good, bad):
        content = [members_csv(good, bad)]
        return finished(upload_and_run(dataflow, f"{next(names)}.csv", content, actor=creator))

    return load


def subjects(smtp):
    return [message["Subject"].rpartition(":")[0] for message in smtp.messages]


def test_failed_run_sends_its_creator_one_email_with_a_link_and_no_values(
    load, smtp, creator, settings
):
    run = load(700, 300)

    [message] = smtp.messages
    assert message["To"] == creator.user.email
    for kind in ("plain", "html"):
        body = message.get_body(kind).get_content()
        assert settings.FOREBAY_URL + run.portal_path in body
        assert "300 of 1,000 rows (30%) are bad" in body
        assert "INGEST-1901-400" in body
        assert "shop.example" not in body
        assert "lots" not in body


def test_failures_in_a_row_and_a_success_send_two_emails(load, smtp):
    for _ in range(5):
        load(1, 1)
    load(2, 0)
    load(2, 0)

    assert subjects(smtp) == ["[Forebay prod] Run failed", "[Forebay prod] Resolved: Run failed"]
    assert Incident.objects.get().occurrences == 5


def test_run_that_passes_alerts_only_above_the_error_rate(load, smtp, dataflow, creator):
    load(995, 5)
    assert smtp.messages == []

    assert load(994, 6).status == "success"
    assert subjects(smtp) == ["[Forebay prod] Error rate exceeded"]

    set_error_rate_limit(dataflow, Decimal(1), actor=creator)
    load(994, 6)
    assert subjects(smtp)[1:] == ["[Forebay prod] Resolved: Error rate exceeded"]


def test_each_person_hears_only_of_their_own_rules(load, smtp, dataflow, creator, sandbox):
    viewer = make_member(sandbox, "viewer")
    set_subscriptions(dataflow, ["error_rate"], actor=viewer)
    set_subscriptions(dataflow, ["failure"], actor=creator)

    load(7, 3)

    assert dict(zip([m["To"] for m in smtp.messages], subjects(smtp), strict=True)) == {
        creator.user.email: "[Forebay prod] Run failed",
        viewer.user.email: "[Forebay prod] Error rate exceeded",
    }


def test_person_who_lost_access_gets_nothing(load, smtp, dataflow, sandbox):
    former = make_member(sandbox, "viewer")
    set_subscriptions(dataflow, ["failure"], actor=former)
    former.user.memberships.all().delete()

    load(1, 1)

    assert former.user.email not in [message["To"] for message in smtp.messages]


def test_mail_server_that_is_down_or_busy_delays_the_message_but_loses_none(load, smtp, settings):
    settings.EMAIL_PORT = free_port()
    smtp.refusals = ["451 Try later"]

    load(1, 1)
    assert "could not be used" in Delivery.objects.get().note
    settings.EMAIL_PORT = smtp.port
    for expected in ("pending", "sent", "sent"):
        skip_backoff()
        work()
        assert Delivery.objects.get().state == expected

    assert len(smtp.messages) == 1


def test_name_stays_text_in_the_header_and_the_html(load, smtp, dataflow, creator):
    update_dataflow(dataflow, name="<b>Café</b>\r\nBcc: x@team.example", actor=creator)

    load(1, 1)

    [message] = smtp.messages
    assert message["Subject"].endswith("<b>Café</b> Bcc: x@team.example")
    assert "&lt;b&gt;Café" in message.get_body("html").get_content()


def test_without_a_mail_server_the_alert_waits_in_its_readers_inbox(load, creator, sandbox):
    run = load(1, 1)

    [delivery] = inbox(creator.user)
    assert (delivery.run, delivery.state, delivery.note) == (
        run,
        "not_sent",
        "No mail server is set up.",
    )
    assert not inbox(make_member(sandbox).user)


def test_run_that_fails_resolves_nothing(load, dataflow, creator):
    set_subscriptions(dataflow, ["error_rate"], actor=creator)
    load(95, 5)
    update_dataflow(dataflow, error_threshold=None, actor=creator)

    assert load(999, 1).status == "failed"

    assert not Incident.objects.exclude(resolved_at=None).exists()
