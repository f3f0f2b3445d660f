import pytest

from apps.dataflows.models import Run
from apps.orgs.models import AuditEntry
from tests.factories import MEMBER_MAPPING, stored, work

DOUBLED = [
    *MEMBER_MAPPING[:3],
    {"sourceType": "EXPRESSION", "source": "points * 2", "destination": "points"},
]


@pytest.fixture
def run(load):
    return load(97, 3, error_threshold=10)


def ended(visitor):
    work()
    return visitor.reload()


def test_open_rows_are_counted_on_the_run_the_dataflow_and_home(admin, viewer, run):
    for page in (("run", run), ("dataflow", run.dataflow), ("home",)):
        assert "3 failed rows are still open" in admin.open(*page).text
        assert "Replay" not in viewer.open(*page).text
    assert f"{run.dataflow} 3 rows" in admin.text


@pytest.mark.parametrize("route", ["run-replay", "dataflow-replay"])
def test_a_replay_lands_the_rows_once_and_says_where_they_came_from(admin, viewer, run, route):
    subject = run if route == "run-replay" else run.dataflow
    admin.open("dataflow-mapping", run.dataflow).submit({"Source for points": ""})
    assert viewer.press(route, subject).response.status_code == 403

    ended(admin.press(route, subject))

    assert "Replay of" in admin.text
    assert "Received 3 Ingested 3 Failed 0" in admin.text
    assert run.portal_path in admin.markup
    assert 'id="copy"' not in admin.markup
    assert "nothing to replay" in ended(admin.press(route, subject)).text
    assert len(stored(run.dataflow.dataset)) == 100
    assert "None is still open" in admin.open("run", run).text
    assert "Replay Success" in admin.open("runs").text
    assert "still open" not in admin.open("home").text


@pytest.mark.parametrize("route", ["run-open-rows", "dataflow-open-rows"])
def test_rows_are_downloaded_corrected_and_uploaded(admin, run, route):
    subject = run if route == "run-open-rows" else run.dataflow
    content = admin.open(route, subject).content
    assert b"shop.example" not in content

    corrected = content.replace(b"lots", b"7", 2)
    ended(admin.upload("dataflow-corrections", run.dataflow, filename="c.csv", content=corrected))

    assert "Received 3 Ingested 2 Failed 1" in admin.text
    assert "1 failed row is still open" in admin.text
    assert b"member100@shop.example" in admin.press(route, subject).content
    assert AuditEntry.objects.filter(action="Reveal").count() == 1


def test_a_file_that_is_no_download_is_refused(admin, run):
    admin.upload("dataflow-corrections", run.dataflow, filename="c.csv", content=b"id\nm1\n")

    assert "needs the _row" in admin.text
    assert Run.objects.count() == 1


def test_a_failed_run_has_nothing_open(admin, load):
    run = load(1, 1)

    assert "still open" not in admin.open("run", run).text
    assert "Retry a failed one" in admin.press("run-replay", run).text
    assert admin.open("run-open-rows", run).response.status_code == 404
    assert admin.open("dataflow-open-rows", run.dataflow).response.status_code == 404


def test_reverting_a_replay_asks_nothing_and_opens_its_rows_again(admin, run):
    admin.open("dataflow-mapping", run.dataflow).submit({"Source for points": ""})
    ended(admin.press("run-replay", run))
    assert "Success Replay" in admin.open("dataset-batches", run.dataflow.dataset).text

    assert "source data" not in admin.open("batch-revert", Run.objects.latest("pk").batches[0]).text
    assert "The batch is reverted" in admin.submit().text

    assert "3 failed rows are still open" in admin.open("run", run).text


def test_skipped_rows_and_warnings_are_counted_and_listed(viewer, load):
    run = load(3, 1, mapping=DOUBLED, allows_warnings=True, row_filter='id != "m1"')

    assert "Ingested 3 Failed 0 Skipped 1" in viewer.open("run", run).text
    assert "With warnings 1" in viewer.text
    assert "MAPPER-3700-199 1 points:" in viewer.text
    assert '<td class="">lots</td>' in viewer.markup
    assert b'"points":"lots"' in viewer.open("run-warned-rows", run).content
    assert viewer.press("run-warned-rows", run).response.status_code == 403


def test_a_hashed_value_with_a_warning_is_masked_until_revealed(admin, load):
    failing = MEMBER_MAPPING[1] | {"source": "sha256(email * 2)", "destination": "tier"}
    run = load(1, mapping=[*MEMBER_MAPPING[:2], failing], allows_warnings=True)

    assert "********" in admin.open("run", run).text
    assert "member1@" not in admin.text
    assert "member1@shop.example" in admin.press("run", run).text
