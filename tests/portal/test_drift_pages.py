import hashlib

import pytest

from apps.dataflows.models import Dataflow
from apps.sources.uploads import create_upload_selection
from tests import factories
from tests.factories import members_csv, stored, work

HEADER = "id,email,tier,points"


@pytest.fixture
def arrive(load, tmp_path):
    """Runs a file through a dataflow that has already loaded one row."""
    load(1)

    def arrive(header, row):
        (tmp_path / "next.csv").write_text(f"{header}\nm2,b@x.example,{row}\n")
        return factories.run_to_end(Dataflow.objects.get())

    return arrive


def column(name):
    work()
    return [row[name] for row in stored(Dataflow.objects.get().dataset)]


@pytest.mark.parametrize(
    ("button", "value"), [({}, 7), ({"hashed": ""}, hashlib.sha256(b"7").hexdigest())]
)
def test_a_new_column_is_added(admin, viewer, arrive, button, value):
    run = arrive(f"{HEADER},visits", "gold,2,7")
    assert "New visits The mapping does not load it. Add Add hashed" in admin.open("run", run).text
    assert "Leave out" not in viewer.open("run", run).text

    admin.press("run-add-column", run, column="visits", **button)

    assert column("visits") == [None, value]
    assert "Added to the schema and mapping: visits" in admin.reload().text
    assert "Now in the mapping" in admin.open("run", run).text


def test_the_mapping_is_edited_beside_the_file_that_blocks_it(admin, arrive):
    run = arrive("id,email,tier,score", "gold,31337")

    assert "31337" in admin.open("dataflow-mapping", run.dataflow).text


def test_a_new_column_is_left_out(admin, arrive):
    run = arrive(f"{HEADER},visits", "gold,2,7")

    assert "visits Left out" in admin.press("run-ignore-column", run, column="visits").text
    assert "no such change" in admin.press("run-ignore-column", run, column="id").text


def test_a_rename_is_accepted_kept_by_the_format_page_and_removed_there(admin, arrive):
    run = arrive("id,email,level,points", "silver,2")
    assert admin.open("run", run).value("new_name") == ["level"]

    admin.press("run-accept-rename", run, column="tier", new_name="level")

    assert column("tier") == ["gold", "silver"]
    assert "Now read from level" in admin.open("run", run).text
    assert "level is read as tier" in admin.open("dataflow-format", run.dataflow).submit().text
    admin.submit(drop_aliases="level")
    assert Dataflow.objects.get().selection.format.aliases == ()


def test_a_column_is_made_optional_until_the_format_page_says_otherwise(admin, arrive):
    run = arrive("id,email,tier", "gold")

    admin.press("run-make-optional", run, column="points")

    assert column("points") == [1, None]
    admin.open("dataflow-format", run.dataflow).submit(pad_short_rows="on")
    format = Dataflow.objects.get().selection.format
    assert (format.optional_columns, format.pad_short_rows) == (("points",), True)
    admin.submit(drop_optional="points")
    assert Dataflow.objects.get().selection.format.optional_columns == ()


def test_a_retyped_field_is_widened(admin, arrive):
    run = arrive(HEADER, "gold,A2")
    assert "Widen the type and retry" in admin.open("run", run).text

    admin.press("run-widen-field", run, field="points")

    assert column("points") == ["1", "A2"]
    assert "Widen" not in admin.open("run", run).text


def test_an_upload_is_asked_for_again(admin, sandbox):
    dataflow = factories.dataflow_from(create_upload_selection(sandbox, actor=admin.actor))
    admin.upload("dataflow-upload", dataflow, filename="a.csv", content=members_csv(1))
    work()
    assert "upload the same file again" in admin.reload().text

    admin.press("run-add-column", dataflow.runs.get(), column="note")

    assert "upload the same file again" in admin.text
    assert "Upload another file" in admin.text


def test_a_run_counts_the_files_set_aside(admin, load):
    run = load(1, 1)

    admin.press("run-set-aside", run, path=next(iter(run.blocked_by)))
    work()

    assert "Set aside 1 file" in admin.reload().text
