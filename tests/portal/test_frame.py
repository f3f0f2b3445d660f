import errno
import re

import pytest
from django.db import OperationalError, connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from apps.portal.home import Home
from forebay.engine.errors import Failure
from tests import factories

LISTS = ("home", "sources", "dataflows", "runs", "datasets", "schemas", "alerts", "audit")


def test_an_empty_sandbox_leads_to_the_first_dataflow(admin, viewer):
    assert "Add an S3 account" in admin.open("home").text
    assert "No worker is running" in admin.text
    assert "Add an S3 account" not in viewer.open("home").text
    assert "Audit log" not in viewer.text


def test_home_totals_the_week_and_lists_open_incidents(admin, load):
    load(7, 3)

    assert (
        "Rows received 10 Rows ingested 0 Rows failed 10 Failed runs 1" in admin.open("home").text
    )
    assert "Open incidents Run failed" in admin.text


def test_the_switcher_lists_only_what_one_may_enter(admin, operator, sandbox):
    dev = factories.make_sandbox(sandbox.organisation)

    assert dev.portal_path in operator.open("home").markup
    assert 'href="/admin/"' in operator.markup
    assert dev.portal_path not in admin.open("home").markup
    assert 'href="/admin/"' not in admin.markup


def test_lists_take_as_many_queries_however_long_they_are(admin, load):
    def queries(name):
        with CaptureQueriesContext(connection) as made:
            assert admin.open(name).response.status_code == 200
        return len(made)

    load(1, 1, actor=admin.actor)
    before = {name: queries(name) for name in LISTS}
    load(1, 1, actor=admin.actor)
    load(2, actor=admin.actor)

    assert {name: queries(name) for name in LISTS} == before


def test_a_long_list_is_paged(admin, sandbox):
    first = factories.make_dataset(sandbox)
    for _ in range(25):
        last = factories.make_dataset(sandbox)

    assert f"Dataset {last} " in admin.open("audit", page="nonsense").text
    assert "?page=2" in admin.markup
    assert f"Dataset {first} " in admin.open("audit", page=2).text
    assert "?page=3" not in admin.markup


def test_pages_allow_no_inline_script(admin):
    policy = admin.open("home").response["Content-Security-Policy"]

    assert "default-src 'self'" in policy
    assert "unsafe" not in policy
    assert all("src=" in tag for tag in re.findall("<script[^>]*>", admin.markup))


def test_a_view_that_declares_no_permission_is_refused(admin, monkeypatch):
    monkeypatch.setattr(Home, "get_needs", None)

    assert admin.open("home").response.status_code == 405
    assert admin.press("home").response.status_code == 405


def test_refusals_have_pages_of_their_own(viewer):
    assert "needs the View User Activity Log permission" in viewer.open("audit").text
    assert "Nothing here" in viewer.get("/nowhere/").text
    assert "form has expired" in Client(enforce_csrf_checks=True).post("/sign-in/").text


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (Failure("The lake is unreachable."), "The lake is unreachable."),
        (OSError(errno.ENOSPC, "No space left"), "data is full"),
        (OperationalError("database or disk is full"), "database is full"),
        (OperationalError("database is locked"), "database is busy"),
    ],
)
def test_a_storage_failure_names_its_cause(admin, monkeypatch, error, cause):
    def fail(view):
        raise error

    monkeypatch.setattr(Home, "context", fail)

    assert cause in admin.open("home").text
    assert admin.response.status_code == 503


def test_the_inbox_says_why_an_alert_was_not_sent(admin, viewer, load):
    run = load(1, 1, actor=admin.actor)

    assert "EMAIL_URL" in admin.open("alerts").text
    assert "Not sent No mail server is set up." in admin.text
    assert run.portal_path in admin.markup
    assert "No alerts for you" in viewer.open("alerts").text
