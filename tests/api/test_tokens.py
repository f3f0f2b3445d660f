import pytest
from django.utils import timezone

from apps.orgs.credentials import create_client
from apps.orgs.models import AccessToken, ApiClient
from tests.factories import operator
from tests.world import api_headers

FLOWS = "/data/foundation/flowservice/flows"


@pytest.fixture
def grant(prod):
    client, secret = create_client(prod, "Script", "viewer", actor=operator())
    return {
        "grant_type": "client_credentials",
        "client_id": client.public_id,
        "client_secret": secret,
    }


def test_tokens_come_from_a_form_or_a_query_and_all_stay_valid(client, prod, grant):
    replies = [
        client.post("/ims/token/v3", grant),
        client.post("/ims/token/v2/", query_params=grant),
    ]

    for reply in (response.json() for response in replies):
        assert (reply["token_type"], reply["expires_in"]) == ("bearer", 86399)
        headers = {
            "Authorization": f"bearer {reply['access_token']}",
            "x-api-key": grant["client_id"],
            "x-gw-ims-org-id": prod.organisation.public_id,
            "x-sandbox-name": "prod",
        }
        assert client.get(FLOWS, headers=headers).status_code == 200
        assert reply["access_token"] not in str(list(AccessToken.objects.values()))


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"client_secret": "wrong"}, "invalid_client"),
        ({"client_id": "wrong"}, "invalid_client"),
        ({"grant_type": "password"}, "unsupported_grant_type"),
    ],
)
def test_wrong_grant_is_refused(client, grant, change, error):
    reply = client.post("/ims/token/v3", grant | change)

    assert (reply.status_code, reply.json()["error"]) == (400, error)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"x-api-key": "wrong"}, 403),
        ({"x-gw-ims-org-id": "wrong"}, 403),
        ({"x-sandbox-name": ""}, 400),
        ({"x-sandbox-name": "wrong"}, 404),
    ],
)
def test_wrong_header_gives_the_documented_error(client, prod, change, status):
    reply = client.get(FLOWS, headers=api_headers(prod) | change | {"x-request-id": "r-1"})

    assert (reply.status_code, reply.json()["status"], reply["x-request-id"]) == (
        status,
        status,
        "r-1",
    )
    assert ("error_code" in reply.json()) == (status == 401)


@pytest.mark.parametrize(
    "end",
    [
        lambda: AccessToken.objects.update(expires_at=timezone.now()),
        lambda: ApiClient.objects.update(is_active=False),
    ],
)
def test_token_stops_when_it_expires_or_its_client_is_revoked(client, prod, end):
    headers = api_headers(prod)

    end()

    assert client.get(FLOWS, headers=headers).status_code == 401


def test_unknown_path_and_method_are_answered_in_json(client, prod):
    assert client.get("/data/foundation/nothing").json()["status"] == 404
    assert client.put(FLOWS, headers=api_headers(prod)).json()["status"] == 405


def test_failures_are_throttled_and_never_lock_the_client_out(client, grant):
    def statuses(change):
        return [client.post("/ims/token/v3", grant | change).status_code for _ in range(22)]

    assert statuses({"client_secret": "wrong"}) == [400] * 20 + [429] * 2
    assert statuses({}) == [200] * 22
