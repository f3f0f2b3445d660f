import base64
import hashlib
import hmac
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.utils import timezone

from apps.alerts.channels import posting
from apps.alerts.courier import Deliver
from apps.alerts.destinations import add_destination, point_at, send_test
from apps.alerts.models import Delivery
from apps.alerts.services import set_subscriptions
from apps.dataflows.services import update_dataflow
from apps.jobs.models import Job
from tests.alerts.receiving import Hook

HOUR = timedelta(hours=1)


@pytest.fixture
def add(hook, sandbox, creator):
    def add(channel="webhook", url=hook.url):
        destination, secret = add_destination(sandbox, channel, url, actor=creator)
        set_subscriptions(sandbox, ["failure"], recipient=destination, actor=creator)
        return destination, secret

    return add


def test_each_attempt_is_signed_afresh_under_one_id_and_order_is_kept(clock, hook, add, load):
    secret, hook.statuses = add()[1], [503]
    run = load(1, 1)
    load(1)
    clock(HOUR)

    first, again, last = hook.requests
    assert [each.json["type"] for each in (again, last)] == ["alert.opened", "alert.resolved"]
    assert first.body == again.body and again.json["data"]["run"]["id"] == run.public_id
    assert first.headers["webhook-id"] == again.headers["webhook-id"] != last.headers["webhook-id"]
    assert abs(int(again.headers["webhook-timestamp"]) - time.time()) < 60
    for each in hook.requests:
        signed = f"{each.headers['webhook-id']}.{each.headers['webhook-timestamp']}.".encode()
        mac = hmac.new(base64.b64decode(secret[6:]), signed + each.body, hashlib.sha256)
        assert each.headers["webhook-signature"] == f"v1,{base64.b64encode(mac.digest()).decode()}"
        assert b"shop.example" not in each.body


def test_url_and_secret_are_nowhere_in_the_database(hook, add, load, capsys):
    secret, hook.statuses = add()[1], [500]
    load(1, 1)

    call_command("dumpdata", "--all")

    stored = capsys.readouterr().out
    assert "The webhook answered 500." in stored
    assert "hidden-path" not in stored and secret[6:] not in stored


def test_redirect_is_not_followed(hook, add, sandbox, creator):
    hook.statuses = [307]

    delivery = send_test(sandbox, add()[0], actor=creator)

    assert (delivery.state, "redirected" in delivery.note, len(hook.requests)) == (
        "not_sent",
        True,
        1,
    )


def test_private_host_is_refused_when_added_and_when_sent_to(hook, add, sandbox, load):
    destination = add()[0]
    sandbox.organisation.allowed_networks = ""
    sandbox.organisation.save()

    with pytest.raises(ValidationError, match="not a public address"):
        add()
    load(1, 1)

    assert "not a public address" in Delivery.objects.get(destination=destination).note
    assert hook.requests == []


@pytest.mark.parametrize(
    "url",
    [
        "",
        "ftp://127.0.0.1/",
        "http://",
        "http://127.0.0.1:x/",
        "http://[",
        "http://127.0.0.1/\r\na",
        "http://a:b@127.0.0.1/",
        "http://a..b/",
    ],
)
def test_malformed_url_is_refused(add, url):
    with pytest.raises(ValidationError, match="URL"):
        add(url=url)


def test_waiting_messages_follow_a_replaced_url(clock, hook, add, load, creator):
    destination, hook.statuses = add()[0], [404]
    load(1, 1)

    point_at(destination, f"{hook.url}/new?key=1", actor=creator)
    clock(HOUR)

    assert (hook.requests[-1].path, hook.requests[-1].status) == ("/hidden-path/new?key=1", 204)


def test_answer_that_trickles_is_cut_off(hook, add, sandbox, creator, monkeypatch):
    def trickle(handler):
        with suppress(OSError):
            while True:
                handler.wfile.write(b"H")
                time.sleep(0.02)

    hook.before = trickle
    monkeypatch.setattr(posting, "TIMEOUT", 0.2)

    assert "did not answer" in send_test(sandbox, add()[0], actor=creator).note


def test_slow_webhook_holds_up_no_other(hook, add, load):
    other_came = threading.Event()

    def wait_for_the_other(handler):
        if handler.path.endswith("slow"):
            assert other_came.wait(5)
        other_came.set()

    hook.before = wait_for_the_other
    add(url=f"{hook.url}/slow"), add()

    load(1, 1)

    assert [each.status for each in hook.requests] == [204, 204]


def test_only_one_worker_sends_at_a_time(clock, hook, add, load):
    add()
    other = Job.objects.create(
        kind=Deliver.name, max_attempts=1, state="running", started_at=timezone.now()
    )

    load(1, 1)
    assert hook.requests == []
    other.delete()
    clock(timedelta(seconds=1))

    assert len(hook.requests) == 1


def test_https_needs_a_trusted_certificate(add, sandbox, creator, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hook -addext"
    files = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    secure = Hook(context)
    destination = add(url=secure.url)[0]

    assert "not trusted" in send_test(sandbox, destination, actor=creator).note
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert send_test(sandbox, destination, actor=creator).state == "sent"
    secure.stop()


def test_users_text_cannot_mention_or_link_in_slack(hook, add, load, dataflow, creator, settings):
    name = "<!channel> <@U1> @here [a](b) https://shop.example www.shop.example"
    update_dataflow(dataflow, name=name, actor=creator)
    add("slack")

    run = load(1, 1)

    *lines, link = hook.requests[0].json["text"].splitlines()
    assert link == f"<{settings.FOREBAY_URL}{run.portal_path}|Open in Forebay>"
    assert "2 received, 2 failed" in lines
    for active in ("<", "@here", "](", "://", "shop.example"):
        assert active not in "".join(lines)
    assert "www.shop.example" in lines[0].replace("\u200b", "")
