import errno
import re

import pytest
from django.db import OperationalError, connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.datasets.descriptions import describe
from apps.datasets.models import Dataset, Schema
from apps.datasets.schemas import create_schema
from apps.portal.datasets import Datasets
from apps.portal.home import Home
from apps.portal.paging import by_key, by_number
from forebay.engine.errors import Failure
from tests import factories
from tests.portal.visiting import Visitor

LISTS = ("home", "sources", "dataflows", "runs", "datasets", "schemas", "alerts", "audit")
LISTS += ("monitoring", "monitoring-dataflows", "monitoring-batches", "new-dataset")


def test_an_empty_sandbox_leads_to_the_first_dataflow(admin, viewer):
    assert "Add an account" in admin.open("home").text
    assert "No worker is running" in admin.text
    assert "Add an account" not in viewer.open("home").text
    assert "Audit log" not in viewer.text


def test_the_switcher_lists_only_what_one_may_enter(admin, operator, sandbox):
    dev = factories.make_sandbox(sandbox.organisation)

    assert dev.portal_path in operator.open("home").markup
    assert 'href="/admin/"' in operator.markup
    assert dev.portal_path not in admin.open("home").markup
    assert 'href="/admin/"' not in admin.markup


def test_lists_take_as_many_queries_however_long_they_are(admin, load):
    def queries(name, *subject, **query):
        with CaptureQueriesContext(connection) as made:
            assert admin.open(name, *subject, **query).response.status_code == 200
        return len(made)

    def every_page():
        of_dataset = ("dataset", "dataset-batches", "dataset-size", "dataset-dataflows")
        return [
            *(queries(name) for name in LISTS),
            *(queries(name, dataflow.dataset) for name in of_dataset),
            queries("schema", dataflow.dataset.schema),
            queries("monitoring-runs", dataflow),
            queries("search", q="e"),
        ]

    dataflow = load(1, 1, actor=admin.actor).dataflow
    load(3, dataset=dataflow.dataset)
    before = every_page()
    load(1, 1, actor=admin.actor)
    load(2, 1, dataset=dataflow.dataset, error_threshold=50)
    factories.run_to_end(dataflow)

    assert every_page() == before
    assert max(before) < 30


def test_search_finds_names_and_ids_that_one_may_see(admin, sandbox, load):
    run = load(1)
    dataset = run.dataflow.dataset
    describe(dataset, "Årsrapport (50%)", "", actor=admin.actor)
    reader = Visitor(factories.make_member(sandbox, "", ["datasets.view"]), sandbox)

    assert "Datasets Årsrapport" in admin.open("search", q="(50% års").text
    assert run.portal_path in admin.open("search", q=f" {run.public_id.upper()}").markup
    assert "Batches" in reader.open("search", q=run.batches[0].public_id).text
    for text, title in [(run.dataflow.name, "Dataflows"), ("local", "Accounts")]:
        assert admin.open("search", q=text).response.context["groups"][0]["title"] == title
    for text in (run.dataflow.name, "local", run.public_id, ".*", "a\0", "a" * 300):
        assert "Nothing matches" in reader.open("search", q=text).text


def test_markup_in_a_name_shows_as_text(admin, load):
    markup = '"><img src=x>'
    run = load(1, 1)
    dataflow, dataset = run.dataflow, run.dataflow.dataset
    for row in (dataflow, dataset, dataset.schema):
        type(row).objects.update(name=markup, description=markup)
    admin.open("schema", dataset.schema, add="").submit(name=markup, enum=markup, namespace=markup)
    query = dict.fromkeys(("q", "field"), markup) | {"search": "img"}

    for name, *subject in [
        *((name,) for name in ("home", "search", "datasets", "schemas", "new-dataset")),
        *((name,) for name in ("monitoring-dataflows", "monitoring-batches")),
        *((name, dataset) for name in ("dataset", "dataset-batches", "dataset-dataflows")),
        *((name, dataset.schema) for name in ("schema", "schema-delete", "schema-new-dataset")),
        ("batch", run.batches[0]),
        ("monitoring-runs", dataflow),
    ]:
        assert markup in admin.open(name, *subject, **query).text, name
        assert "<img src=x" not in admin.markup, name


def test_paging_by_key_visits_every_row_once_both_ways(sandbox):
    for name in "bbabcbaab":
        create_schema(sandbox, name, factories.MEMBER_SCHEMA, actor=factories.operator())
    Schema.objects.filter(name="b").update(created_at=timezone.now())

    for order in (("name", "pk"), ("-created_at", "-pk")):
        rows = Schema.objects.order_by(order[0])
        pages = [by_key(rows, "not a mark", 2)]
        while pages[-1]["next_page"]:
            pages.append(by_key(rows, pages[-1]["next_page"], 2))

        assert [row for page in pages for row in page["rows"]] == list(rows.order_by(*order))
        assert [by_key(rows, page["previous_page"], 2) for page in pages[1:]] == pages[:-1]


def test_a_list_neither_counts_nor_skips_rows(admin, sandbox, monkeypatch):
    monkeypatch.setattr(Datasets, "page_size", 1)
    _, second = sorted((factories.make_dataset(sandbox) for _ in range(2)), key=str)
    mark = admin.open("datasets", search="members").response.context["next_page"]
    assert "?search=members&amp;page=" in admin.markup

    with CaptureQueriesContext(connection) as made:
        assert admin.open("datasets", page=mark).response.context["rows"] == [second]

    assert not [query for query in made if re.search("COUNT|OFFSET", query["sql"])]


def test_a_short_list_is_paged_by_number(sandbox):
    *_, last = (factories.make_dataset(sandbox) for _ in range(3))
    rows = Dataset.objects.order_by("pk")

    assert by_number(rows, "nonsense", 2)["next_page"] == 2
    assert by_number(rows, "2", 2) == {"rows": [last], "previous_page": 1, "next_page": 0}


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
    assert run.portal_path in admin.markup
    assert "Not sent No mail server is set up." in admin.open("alert-deliveries").text
    assert "No alerts for you" in viewer.open("alerts").text
