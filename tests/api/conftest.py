import json
import uuid
from importlib import import_module
from types import SimpleNamespace

import pytest
import requests
from django.test import override_settings

from tests.api.calling import make_world, undone
from tests.api.loopback import confine
from tests.factories import make_organisation, make_sandbox

SANDBOXES = "/data/foundation/sandbox-management/sandboxes"
ADMIN_CLIENT = """
import json
from apps.orgs.actors import Actor
from apps.orgs.credentials import add_client
from apps.orgs.models import Role
from apps.orgs.services import ensure_operator
role = Role.objects.get(preset="admin")
client, secret = add_client(role.organisation, "Tests", [role], actor=Actor(ensure_operator()))
print(json.dumps([role.organisation.public_id, client.public_id, secret]))
"""


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    confine(monkeypatch)


@pytest.fixture(scope="module")
def _worlds(django_db_setup, django_db_blocker, s3, tmp_path_factory):
    lake = override_settings(FOREBAY_LAKE_URL=str(tmp_path_factory.mktemp("lake")))
    with django_db_blocker.unblock(), lake, undone():
        prod = make_organisation()
        yield SimpleNamespace(
            own=make_world(prod, s3),
            sibling=make_world(make_sandbox(prod.organisation), s3),
            foreign=make_world(make_organisation(), s3),
        )


@pytest.fixture
def worlds(_worlds, db):
    """Of a sandbox, another of its organisation, and another organisation. A module shares them."""
    with undone():
        yield _worlds


@pytest.fixture(scope="session")
def server(migrated, tmp_path_factory):
    """A web server and a worker, whose tenants may use servers on loopback."""
    live = migrated.copy(tmp_path_factory.mktemp("api") / "home")
    live.environment["FOREBAY_ALLOWED_NETWORKS"] = "127.0.0.0/8"
    made = live.run("shell", "--no-imports", "-c", ADMIN_CLIENT)
    assert made.returncode == 0, made.stderr
    live.org_id, live.client_id, live.secret = json.loads(made.stdout)
    live.up()
    yield live
    live.stop()


class Platform:
    """An admin's view of one sandbox of the live server."""

    def __init__(self, server, sandbox):
        self.url, self.sandbox = server.url, sandbox
        grant = {"client_id": server.client_id, "client_secret": server.secret}
        reply = requests.post(
            f"{self.url}/ims/token/v3", grant | {"grant_type": "client_credentials"}
        )
        self.headers = {
            "Authorization": f"Bearer {reply.json()['access_token']}",
            "x-api-key": server.client_id,
            "x-gw-ims-org-id": server.org_id,
            "x-sandbox-name": sandbox,
        }

    def request(self, method, path, headers=None, **options):
        """For what aepp has no method for."""
        headers = self.headers | (headers or {})
        return requests.request(method, self.url + path, headers=headers, timeout=60, **options)

    def service(self, name):
        """One of aepp's objects, such as "schema.Schema"."""
        module, kind = name.split(".")
        return getattr(import_module(f"aepp.{module}"), kind)()


@pytest.fixture
def aep(loopback_only, server):
    """The unmodified aepp, pointed at a new sandbox. Import it nowhere else."""
    import aepp

    platform = Platform(server, f"test-{uuid.uuid4().hex[:12]}")
    sandbox = {"name": platform.sandbox, "title": "Test", "type": "development"}
    platform.request("POST", SANDBOXES, json=sandbox).raise_for_status()
    aepp.configure(
        org_id=server.org_id,
        client_id=server.client_id,
        secret=server.secret,
        scopes="openid",
        sandbox=platform.sandbox,
        environment="support",
        endpoint=server.url,
        retry=0,
    )
    aepp.config.config_object["oauthTokenEndpointV2"] = f"{server.url}/ims/token/v3"
    aepp.config.endpoints["streaming"]["collection"] = server.url
    yield platform
    platform.request("DELETE", f"{SANDBOXES}/{platform.sandbox}")
