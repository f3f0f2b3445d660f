"""Sandboxes and the audit log, through aepp."""

import pytest
import requests

from tests.api.loopback import confine, is_loopback

EVENTS = "/data/foundation/audit/events"


def test_only_loopback_is_allowed():
    assert all(map(is_loopback, ["127.0.0.1", "::1", "localhost", b"127.0.0.1"]))
    assert not any(map(is_loopback, ["example.com", "192.0.2.1", "localhost.example.com", ""]))


def test_host_that_is_not_allowed_is_not_reached(server, monkeypatch):
    assert requests.get(f"{server.url}/api/").ok
    confine(monkeypatch, allows=lambda host: False)

    with pytest.raises(requests.ConnectionError):
        requests.get(f"{server.url}/api/")


def test_sandbox_is_created_changed_reset_and_deleted(aep):
    sandboxes, name = aep.service("sandboxes.Sandboxes"), f"{aep.sandbox}-2"

    made = sandboxes.createSandbox(name, "Second")

    assert (made["state"], made["type"], made["isDefault"]) == ("active", "development", False)
    assert made["createdBy"] == "API client Tests"
    assert sandboxes.createSandbox(name, "Again")["status"] == 409
    assert sandboxes.createSandbox("Not A Name", "Odd")["detail"].startswith("name: ")
    assert sandboxes.getSandbox(name) == made in sandboxes.getSandboxes()
    assert {each["id"] for each in sandboxes.getSandboxTypes()} == {"production", "development"}
    changed = sandboxes.updateSandbox(name, {"title": "Renamed"})
    assert (changed["title"], changed["etag"]) == ("Renamed", made["etag"] + 1)
    assert sandboxes.resetSandbox(name)["id"] == sandboxes.getSandboxId(name) != made["id"]
    assert sandboxes.deleteSandbox(name) == 202
    assert sandboxes.getSandbox(name)["status"] == 404
    assert sandboxes.deleteSandbox("prod")["status"] == 400


def test_audit_events_are_filtered_and_paged(aep):
    path = f"/data/foundation/sandbox-management/sandboxes/{aep.sandbox}"
    for n in range(3):
        aep.request("PATCH", path, {"x-request-id": f"r-{n}"}, json={"title": f"Title {n}"})
    read = aep.service("dataaccess.DataAccess").getResource

    def found(**query):
        page, events = read(aep.url + EVENTS, query), []
        while events.extend(page["_embedded"]["events"]) or "next" in page["_links"]:
            assert "start=" in page["_links"]["next"]["href"]
            page = read(page["_links"]["next"]["href"])
        return [event["requestId"] for event in events]

    updates = "action==update,assetType==SANDBOX,status==success"
    assert found(property=updates, limit=2) == ["r-2", "r-1", "r-0"]
    assert found(property=updates, start=1) == ["r-1", "r-0"]
    assert found(property="requestId~^R-[02]$", orderby="timestamp", limit=1) == ["r-0", "r-2"]
    assert found(property="status==Deny") == found(property="timestamp>2999-01-01T00:00:00Z") == []
