from apps.alerts.services import error_rate_limit
from apps.dataflows.models import Dataflow
from apps.dataflows.services import set_mapping
from apps.sources.uploads import create_upload_selection
from tests import factories
from tests.factories import MEMBER_MAPPING, members_csv, work
from tests.portal.visiting import Controls


def test_the_list_is_filtered_by_name(admin, load):
    dataflow = load(1).dataflow

    assert "Enabled Success" in admin.open("dataflows", search=dataflow.name.upper()).text
    assert "Nothing matches" in admin.open("dataflows", search="other").text


def test_running_again_finds_nothing_new(admin, viewer, load):
    dataflow = load(1).dataflow
    assert "Run now" not in viewer.open("dataflow", dataflow).text

    assert "Waiting for its turn" in admin.press("dataflow-run", dataflow).text
    work()
    assert "nothing new to load" in admin.reload().text
    assert "hx-trigger" not in admin.markup


def test_another_file_can_be_uploaded(admin, sandbox):
    dataflow = factories.dataflow_from(create_upload_selection(sandbox, actor=admin.actor))

    admin.upload("dataflow-upload", dataflow, filename="more.csv", content=members_csv(3))
    work()

    assert "Received 3 Ingested 3" in admin.reload().text
    assert "is saved" in admin.open("dataflow-format", dataflow).submit(delimiter="tab").text
    assert Dataflow.objects.get().selection.format.delimiter == "\t"
    assert admin.value("delimiter") == ["tab"]


def test_an_unknown_encoding_is_refused(admin, load):
    admin.open("dataflow-format", load(1).dataflow).submit(encoding="morse")

    assert "must be a text encoding" in admin.text


def test_partial_ingestion_forces_diagnostics_on(admin, load):
    admin.open("dataflow-details", load(1).dataflow)

    admin.submit(partial="on", diagnostics=None, error_rate="2")

    saved = Dataflow.objects.get()
    assert (saved.error_threshold, saved.diagnostics) == (5, True)
    assert error_rate_limit(saved) == 2


def test_the_row_filter_and_its_neighbours_are_saved(admin, load):
    admin.open("dataflow-details", load(1).dataflow).submit(row_filter='id > "a" && nte == 1')
    assert 'Did you mean "note"' in admin.text
    assert "<mark>n</mark>te" in admin.markup.partition('id_row_filter_error">')[2]

    admin.submit(row_filter='note != ""', allows_warnings="on", adds_new_columns="on")

    saved = Dataflow.objects.get()
    assert (saved.row_filter, saved.allows_warnings) == ('note != ""', True)
    assert saved.adds_new_columns


def test_saving_an_untouched_mapping_keeps_every_rule(admin, load):
    dataflow = load(1).dataflow
    rules = [
        *MEMBER_MAPPING[:2],
        {"sourceType": "STATIC", "source": "gold", "destination": "tier"},
        {"sourceType": "EXPRESSION", "source": "points * 2", "destination": "points"},
    ]
    set_mapping(dataflow, rules, actor=admin.actor)

    assert admin.open("dataflow-mapping", dataflow).value("Hash emailHash") == ["on"]
    assert "The mapping is saved" in admin.submit().text
    assert Dataflow.objects.get().rules == rules


def test_a_mapping_can_lose_only_an_optional_field(admin, load):
    admin.open("dataflow-mapping", load(1).dataflow)

    assert "requires id" in admin.submit({"Source for id": ""}).text
    admin.submit({"Source for id": "id", "Source for points": ""})
    assert Dataflow.objects.get().rules == MEMBER_MAPPING[:3]


def test_a_viewer_can_subscribe(viewer, load):
    dataflow = load(1).dataflow
    values = Controls(viewer.open("dataflow-subscriptions", dataflow).markup).values

    viewer.press("dataflow-alerts", dataflow, **values | {"alerts": ["failure"]})

    assert viewer.value("alerts") == ["failure"]
