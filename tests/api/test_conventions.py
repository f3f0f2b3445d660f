"""What every endpoint shares: bodies, patches, ETags, lists and downloads."""

import io
import json
from urllib.parse import urlsplit

import pytest
from django.http import QueryDict
from django.test import RequestFactory

from apps.api import envelopes, fields, paging
from apps.api.downloads import Download
from apps.api.errors import Refusal
from apps.api.operations import Body, operation
from apps.api.patching import merge
from apps.api.properties import Property, whole
from apps.api.views import SandboxEndpoint
from apps.api.wire import etag
from apps.datasets.models import Dataset
from apps.orgs.actors import inside
from apps.orgs.permissions import Permission
from tests.api.calling import database, headers_of
from tests.factories import make_dataset

SANDBOXES, TEAM = "/data/foundation/sandbox-management/sandboxes", "/data/foundation/team"
FORMS = [
    {"id": n, "name": f"n{n}", "meta": {"tags": ["odd" if n % 2 else "even"]}} for n in range(5)
]
PROPERTIES = {
    "id": Property("id", whole, sortable=True),
    "name": Property("name"),
    "meta:tags": Property("meta__tags", many=True),
}
Renaming = fields.shape("Renaming", {"name": fields.Text(), "at": fields.Millis(required=False)})


class Probe(SandboxEndpoint):
    @operation("Rename", Permission.MANAGE_DATASETS, body=Body.PATCH)
    def patch(self, dataset):
        row = self.claim(Dataset.objects.all(), dataset, must_match=True)
        row.save()
        row.name = self.patched({"id": dataset, "name": row.name}, Renaming)["name"]
        row.save()
        return {"etag": etag(row)}

    @operation("Download", None)
    def get(self, kind):
        if kind == "file":
            return Download.of_file(lambda: io.BytesIO(b"0123456789"), 10)
        # Each part needs the sandbox in scope.
        parts = (b"012", b"", b"3456", b"789")
        return Download.of_lines(lambda: (p for p in parts if not Dataset.objects.exists()))


@pytest.fixture
def headers(prod):
    return headers_of(prod, "admin")


@pytest.fixture
def call(client, headers):
    def call(method, path, body="", **more):
        content = body if isinstance(body, str | bytes) else json.dumps(body)
        return client.generic(method, path, content, "application/json", headers=headers | more)

    return call


@pytest.mark.parametrize(
    ("body", "status", "detail"),
    [
        ("", 400, "name: This field is required."),
        ("{", 400, "not valid JSON"),
        (b'{"name": "\xff"}', 400, "UTF-8"),
        ("[]", 400, "Expected a dictionary"),
        ('{"name": NaN}', 400, "not valid JSON"),
        ('{"name": "\\ud800 and more"}', 400, "surrogate"),
        ('{"a": [{"b": "\\u0000"}]}', 400, "a[0].b: Text cannot hold a NUL"),
        ("[" * 150 + "]" * 150, 400, "nested"),
        ("[" * 100_000, 400, "nested"),
        (" " * 6 * 2**20, 413, "at most"),
        ({"name": "a", "title": "A", "type": "odd"}, 400, "type: Use one of"),
        ({"name": "prod", "title": "A", "type": "PRODUCTION", "odd": 1}, 409, "name: There is"),
    ],
    ids=range(12),
)
def test_bad_body_is_refused_with_its_cause_and_changes_nothing(call, body, status, detail):
    before = database()

    reply = call("POST", SANDBOXES, body).json()

    assert (reply["status"], database()) == (status, before)
    assert detail in reply["detail"]


def test_body_of_no_stated_length_is_refused_and_not_taken_for_empty(call):
    assert call("POST", SANDBOXES, **{"Transfer-Encoding": "chunked"}).status_code == 411


def test_reset_that_is_only_validated_changes_nothing(call, prod):
    before = database()

    reply = call("PUT", f"{SANDBOXES}/prod?validationOnly=True", {"action": "RESET"})

    assert (reply.status_code, reply.json()["id"]) == (202, prod.public_id)
    assert database() == before


def test_patch_needs_the_current_etag_and_applies_wholly_or_not_at_all(prod, headers):
    with inside(prod):
        dataset = make_dataset(prod)

    def patch(body, tag):
        more = headers | {"If-Match": tag}
        request = RequestFactory().patch("/", body, "application/json-patch+json", headers=more)
        reply = Probe.as_view()(request, dataset=dataset.public_id)
        return reply.status_code, reply.data.get("detail", "").partition(":")[0]

    rename, tag, before = (
        {"op": "Replace", "path": "/name", "value": "B"},
        etag(dataset),
        database(),
    )
    assert patch(rename, "") == (400, "If-Match")
    assert patch([rename, {"op": "remove", "path": "/name/x"}], tag) == (400, "[1].path")
    assert patch([rename | {"path": "/id"}], tag) == (400, "[0].path")
    assert patch([{"op": "add", "path": "/name"}], tag) == (400, "[0].value")
    assert patch([{"op": "copy", "path": "/name"}], tag) == (400, "[0].op")
    assert patch([{"op": "remove", "path": "/name"}], tag) == (400, "name")
    assert patch([{"op": "add", "path": "/at", "value": "9" * 18}], tag) == (400, "at")
    assert database() == before
    assert patch(rename, tag.strip('"')) == (200, "")
    assert patch(rename, tag) == (412, "If-Match")


def test_merge_goes_deep_and_null_removes():
    assert merge({"a": {"b": 1, "c": 2}}, {"a": {"b": None, "d": [3]}}) == {"a": {"c": 2, "d": [3]}}


@pytest.mark.parametrize("kind", ["file", "lines"])
@pytest.mark.parametrize(
    ("asked", "status", "content"),
    [
        ("", 200, b"0123456789"),
        ("bytes=2-7", 206, b"234567"),
        ("bytes=7-99", 206, b"789"),
        ("bytes=-4", 206, b"6789"),
        ("bytes=0-1,4-5", 200, b"0123456789"),
        ("bytes=10-", 416, None),
    ],
)
def test_download_gives_the_range_and_head_its_size(headers, kind, asked, status, content):
    requests = RequestFactory(headers=headers | {"Range": asked})

    get, head = (Probe.as_view()(each("/"), kind=kind) for each in (requests.get, requests.head))

    assert get.status_code == head.status_code == status
    if content:
        assert (get.getvalue(), head["Content-Length"]) == (content, str(len(content)))


def listed(query, style=paging.REGISTRY):
    return paging.Listing(style, PROPERTIES, "-id").page(FORMS, QueryDict(query), "/things")


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("property=meta:tags==odd", [3, 1]),
        ("property=meta:tags!=odd,id<4&orderBy=asc:id", [0, 2]),
        ('property=name~"^n[1,4]{1,2}$"&property=id', [4, 1]),
        ("property=name,id>=3&orderby=+id", [3, 4]),
    ],
)
def test_wire_forms_are_filtered_and_ordered(query, ids):
    assert [form["id"] for form in listed(query).rows] == ids


@pytest.mark.parametrize("condition", ["name~(", "name~(a)\\1", "id~1", "id==" + "9" * 30])
def test_condition_that_cannot_be_tested_is_refused(condition):
    with pytest.raises(Refusal, match=r"^property: "):
        listed(f"property={condition}")


def test_registry_pages_by_token_and_catalog_by_offset():
    first = envelopes.registry_page(listed("limit=3&property=id>0"), [])
    last = listed(f"start={first['_page']['next']}")

    assert last.rows == listed(urlsplit(first["_links"]["next"]["href"]).query).rows == [FORMS[1]]
    assert envelopes.registry_page(last, [])["_page"]["next"] is None
    assert listed("start=4", paging.CATALOG).rows == [FORMS[0]]
    assert listed("start=5", paging.CATALOG_DATASETS).rows == [FORMS[0]]
    assert listed("start=0", paging.CATALOG_DATASETS).rows == FORMS[::-1]
    assert envelopes.catalog_page({"a": FORMS[0]}, "name") == {"a": {"name": "n0"}}


def test_client_is_given_a_role_found_by_it_and_revoked(call, client):
    body = {"name": "a" * 60 + "!", "permissions": ["audit.view"], "sandboxes": ["prod"]}
    role = call("POST", f"{TEAM}/roles", body).json()
    made = call("POST", f"{TEAM}/clients", {"name": "Auditor", "roleIds": [role["id"]]}).json()
    grant = {"client_id": made["id"], "client_secret": made["secret"]}
    token = client.post("/ims/token/v3", grant | {"grant_type": "client_credentials"}).json()
    theirs = {"Authorization": f"Bearer {token['access_token']}", "x-api-key": made["id"]}

    holders = call("GET", f"{TEAM}/clients?limit=&property=roleIds=={role['id']}").json()["items"]
    assert [each["name"] for each in holders] == ["Auditor"]
    # A backtracking engine would never finish this one.
    assert call("GET", f"{TEAM}/roles?property=name~^(a*)*$").json()["items"] == []
    assert call("GET", "/data/foundation/audit/events", **theirs).status_code == 200
    patch = {"op": "replace", "path": "/permissions", "value": ["schemas.view"]}
    assert call("PATCH", f"{TEAM}/roles/{role['id']}", patch).json()["sandboxes"] == ["prod"]
    assert call("GET", "/data/foundation/audit/events", **theirs).status_code == 403
    assert call("DELETE", f"{TEAM}/clients/{made['id']}").status_code == 204
    assert call("GET", "/data/foundation/audit/events", **theirs).status_code == 401
