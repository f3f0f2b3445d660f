import pytest

from apps.dataflows.models import Dataflow, Run
from apps.datasets.models import Dataset
from apps.sources.uploads import create_upload_selection
from tests import factories
from tests.factories import members_csv, work
from tests.portal.visiting import to_mapping


@pytest.fixture
def dataflow(sandbox, tmp_path):
    (tmp_path / "members.csv").write_bytes(members_csv(8, 2))
    return factories.make_dataflow(sandbox, tmp_path)


def test_a_dry_run_says_what_a_run_would_do_and_where_the_bad_rows_are(admin, viewer, dataflow):
    assert "Start a dry run" in admin.open("dataflow-dry-run", dataflow).text
    assert viewer.press("dataflow-dry-run-start", dataflow).response.status_code == 403
    assert "hx-trigger" in admin.press("dataflow-dry-run-start", dataflow).markup

    work()

    assert "A run would fail" in admin.reload().text
    assert "Received 10 Would be ingested 0 Would fail 10 2 bad, and 8 good" in admin.text
    assert "Line Why it fails 10 points:" in admin.text
    assert "Retyped points" in admin.text
    assert "outdated" not in admin.text
    assert "lots" not in admin.text
    assert not Run.objects.exists()


@pytest.mark.parametrize(
    ("page", "changes"),
    [
        ("dataflow-details", {"row_filter": 'id == "m1"'}),
        ("dataflow-details", {"partial": "on", "error_threshold": "50"}),
        ("dataflow-mapping", {"labelled": {"Source for points": ""}}),
        ("dataflow-format", {"date_order": "dmy"}),
    ],
)
def test_a_change_outdates_a_dry_run(admin, dataflow, page, changes):
    admin.press("dataflow-dry-run-start", dataflow)
    work()

    admin.open(page, dataflow).submit(**changes)

    assert "This dry run is outdated" in admin.open("dataflow-dry-run", dataflow).text


def test_an_upload_is_tried_and_then_run_or_removed(admin, sandbox):
    dataflow = factories.dataflow_from(create_upload_selection(sandbox, actor=admin.actor))
    for name, content in (("bad.csv", members_csv(1, 1)), ("good.csv", members_csv(3))):
        admin.upload("dataflow-dry-run-start", dataflow, filename=name, content=content)
        work()
    assert "over 2 files" in admin.reload().text

    assert "over 2 files" not in admin.press("dataflow-withdraw", dataflow, upload="bad.csv").text
    admin.press("dataflow-run", dataflow)
    work()

    assert "Received 3 Ingested 3" in admin.reload().text


def test_a_draft_is_tried_with_its_answers_and_stays_a_draft(admin):
    details = {"partial": "on", "error_threshold": "50", "row_filter": 'id != "m1"'}
    to_mapping(admin, members_csv(19, 1), **details)
    admin.submit({"Type of points": "long", "Keep note": None})
    work()

    admin.press("draft-dry-run", Dataflow.objects.get())
    work()

    assert "A run would succeed" in admin.reload().text
    assert "Received 20 Would be ingested 18 Would fail 1" in admin.text
    assert "outdated" not in admin.text
    assert 'id="drift"' not in admin.markup
    assert not Dataset.objects.exists()
    admin.submit(go="mapping").submit({"Hash email": "on"})
    work()
    assert "This dry run is outdated" in admin.reload().text
