import json
import re

import pytest

from apps.dataflows.runs import start_run
from apps.orgs.models import AuditEntry
from forebay.connectors.base import SourceError
from tests.factories import MEMBER_MAPPING, skip_backoff, work


def lines(visitor):
    return [json.loads(line) for line in visitor.content.splitlines()]


def test_a_run_shows_its_counts_errors_and_masked_rows(viewer, load):
    viewer.open("run", load(996, 4, error_threshold=10))

    assert "Received 1,000 Ingested 996 Failed 4" in viewer.text
    assert "INGEST-1901-400 4 points: " in viewer.text
    assert "m997 ******** gold lots" in viewer.text
    assert "Columns not loaded: note" in viewer.text
    assert "Reveal" not in viewer.text


def test_a_download_has_the_failed_rows_beyond_the_preview(admin, load):
    run = load(350, 150)

    assert "150 bad, and 350 good but held back" in admin.open("run", run).text
    assert admin.markup.count('class="at-fault"') == 100
    assert [row["email"] for row in lines(admin.open("run-failed-rows", run))] == ["********"] * 150
    assert [file["rejected"] for file in lines(admin.open("run-manifest", run))] == [150]


@pytest.mark.parametrize("route", ["run", "run-failed-rows"])
def test_revealing_needs_a_permission_and_is_audited(admin, viewer, load, route):
    run = load(1, 1)

    assert viewer.press(route, run).response.status_code == 403
    assert "member2@shop.example" in admin.press(route, run).text
    assert AuditEntry.objects.filter(action="Reveal").count() == 1


def test_without_diagnostics_there_are_no_rows_to_download(admin, load):
    run = load(1, 1, diagnostics=False)

    assert "diagnostics were off" in admin.open("run", run).text
    assert admin.open("run-failed-rows", run).response.status_code == 404


def test_lost_failed_rows_leave_the_rest_of_the_page(admin, load, lake):
    run = load(1, 1)
    next(lake.rglob("failed-*")).write_bytes(b"damaged")

    assert "their file is damaged" in admin.open("run", run).text
    assert admin.open("run-failed-rows", run).response.status_code == 503


@pytest.mark.parametrize(
    ("remedy", "result"),
    [
        ("run-retry", "The promotion step failed"),
        ("run-accept", "Ingested 7 Failed 3"),
        ("run-set-aside", "nothing new to load"),
    ],
)
def test_each_remedy_starts_a_new_run(admin, load, remedy, result):
    run = load(7, 3)
    assert f"{remedy.removeprefix('run-')}/" in admin.open("run", run).markup

    admin.press(remedy, run, path=next(iter(run.blocked_by)))
    work()

    assert admin.path != run.portal_path
    assert result in admin.reload().text


def test_a_successful_run_cannot_be_retried(admin, load):
    assert "Only a failed or cancelled run" in admin.press("run-retry", load(1)).text
    assert "Nothing matches" in admin.open("runs", status="failed").text


def test_a_run_that_waits_for_another_attempt_says_why(admin, load, monkeypatch):
    def fail(*_):
        raise SourceError("The store is busy.", passing=True)

    run = start_run(load(1).dataflow, actor=admin.actor)
    monkeypatch.setattr("apps.dataflows.loading.open_feed", fail)
    work()

    assert "Attempt 1 of 7 failed" in admin.open("run", run).text
    assert "The store is busy." in admin.text
    assert "The next is at" in admin.text

    monkeypatch.undo()
    skip_backoff()
    work()

    attempts = admin.reload().text.partition("Next attempt")[2]
    assert re.match(r" 1 \S+ \S+ The store is busy. \d\d:\S+ 2 \S+ \S+ Success —", attempts)


def test_a_run_is_cancelled_and_then_retried(admin, viewer, load):
    run = start_run(load(1).dataflow, actor=admin.actor)
    assert "Cancel the run" not in viewer.open("run", run).text

    assert "It was cancelled, and nothing was stored" in admin.press("run-cancel", run).text
    assert "already ended" in admin.press("run-cancel", run).text
    assert f"Started by {admin.actor.user}, as a retry of" in admin.press("run-retry", run).text
    assert "It was tried again on" in admin.open("run", run).text


def test_failed_rows_and_warnings_have_a_tab_each(admin, load):
    tier = {"sourceType": "EXPRESSION", "source": 'id == "m1" ? 1 / 0 : tier'}
    mapping = [*MEMBER_MAPPING[:2], MEMBER_MAPPING[2] | tier, MEMBER_MAPPING[3]]
    run = load(3, 2, mapping=mapping, error_threshold=50, allows_warnings=True)

    assert "Failed (2) Warnings (1) Errors" in admin.open("run", run).text
    assert "Rows with warnings" not in admin.text
    assert "Rows with warnings" in admin.open("run-warnings", run).text
    assert "Download failed rows" not in admin.text


def test_runs_are_filtered(admin, load):
    good, partial, bad = load(1, name="Kelp"), load(1, 1, error_threshold=50), load(1, 1)

    for query, expected in [
        ({"status": ""}, [bad, partial, good]),
        ({"status": ["failed", "queued"]}, [bad]),
        ({"failures": "on"}, [bad, partial]),
        ({"search": "kelp"}, [good]),
        ({"search": partial.public_id}, [partial]),
        ({"dataflow": bad.dataflow.public_id}, [bad]),
        ({"period": "custom", "since": "2020-01-01", "until": "2020-01-02"}, []),
    ]:
        assert admin.open("runs", **query).response.context["rows"] == expected, query
