import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils import timezone

from apps.orgs.credentials import create_client, issue_token, revoke_client
from apps.orgs.models import Sandbox
from apps.sources.accounts import update_account
from apps.streams import senders
from apps.streams.inlets import create_inlet, remove_inlet_secret, rotate_inlet_secret
from tests.factories import make_member, make_organisation, make_sandbox, operator
from tests.streams.sending import Inlet, member

SHOP = "https://shop.example"


@pytest.fixture
def closed(sandbox):
    return Inlet(sandbox, is_open=False)


def client_in(sandbox, preset="engineer"):
    client, secret = create_client(sandbox, "Sender", preset, actor=operator())
    return client, issue_token(client.public_id, secret)


def status(inlet, token):
    return inlet.send(member(1), authorization=f"bearer {token}").status


def test_only_a_client_that_may_load_this_sandbox_gets_in(closed, sandbox):
    others = [
        client_in(sandbox, "viewer")[1],
        client_in(make_sandbox(sandbox.organisation))[1],
        client_in(make_organisation())[1],
        "é",
    ]

    assert closed.send(member(1)).status == status(closed, "") == 401
    assert [status(closed, token) for token in others] == [403] * 4
    assert status(closed, client_in(sandbox)[1]) == 200
    assert closed.stream.spooled_messages == 1


def test_revoked_client_stops_at_once(closed, sandbox, monkeypatch):
    monkeypatch.setattr(senders, "_TRUST_SECONDS", 3600)
    client, token = client_in(sandbox)
    assert status(closed, token) == 200

    revoke_client(client, actor=operator())

    assert status(closed, token) == 403


def test_shared_secret_opens_its_own_inlet_until_it_is_changed(closed, sandbox):
    first = rotate_inlet_secret(closed.account, actor=operator())
    assert (status(closed, first), status(Inlet(sandbox, is_open=False), first)) == (200, 403)

    second = rotate_inlet_secret(closed.account, actor=operator())
    assert (status(closed, first), status(closed, second)) == (403, 200)

    remove_inlet_secret(closed.account, actor=operator())
    assert status(closed, second) == 403
    with pytest.raises(PermissionDenied):
        rotate_inlet_secret(closed.account, actor=make_member(sandbox, "viewer"))


def test_closing_an_inlet_or_ending_its_sandbox_takes_effect_at_once(inlet, closed, sandbox):
    secret = rotate_inlet_secret(closed.account, actor=operator())
    assert inlet.send(member(1)).status == status(closed, secret) == 200

    update_account(inlet.account, "Shop", {}, actor=operator())
    assert inlet.send(member(1)).status == 401
    Sandbox.objects.filter(pk=sandbox.pk).update(ended_at=timezone.now())
    assert status(closed, secret) == 404


def test_pages_of_allowed_origins_may_send(sandbox, closed):
    inlet = Inlet(sandbox, origins=[SHOP + "/"])
    asking = {"method": "OPTIONS", "access_control_request_headers": "idempotency-key"}

    asked, sent = inlet.send(b"", origin=SHOP, **asking), inlet.send(member(1), origin=SHOP)

    assert (asked.status, asked.headers["Access-Control-Allow-Headers"]) == (204, "idempotency-key")
    assert (sent.status, sent.headers["Access-Control-Allow-Origin"]) == (200, SHOP)
    for refused in (
        inlet.send(b"", origin="https://other.example", **asking),
        inlet.send(member(1), origin="https://other.example"),
        closed.send(b"", origin=SHOP, **asking),
    ):
        assert refused.status == 403 and "Access-Control-Allow-Origin" not in refused.headers
    assert inlet.stream.spooled_messages == 1


def test_unsafe_settings_are_refused(sandbox, closed):
    with pytest.raises(ValidationError, match="only open inlets"):
        create_inlet(sandbox, "Shop", origins=[SHOP], actor=operator())
    with pytest.raises(ValidationError, match="not an origin"):
        create_inlet(sandbox, "Shop", is_open=True, origins=["shop.example"], actor=operator())
    with pytest.raises(ValidationError, match="at least 24"):
        update_account(closed.account, "Shop", {"secret": "short"}, actor=operator())
