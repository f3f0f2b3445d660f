import gzip
import io
import json

import pytest
import xlsxwriter

from apps.dataflows.models import Dataflow, Run
from apps.orgs.actors import inside
from apps.sources.uploads import create_upload_selection
from tests import factories
from tests.factories import members_csv, stored, work
from tests.portal.visiting import finish, to_details, to_mapping

BROKEN = {
    "empty.csv": b"",
    "cut.csv.gz": gzip.compress(members_csv(50))[:-40],
    "latin.csv": "id,email\n1,Æ\n".encode("windows-1252"),
    "cut.xlsx": b"PK\x03\x04" + bytes(40),
    "cut.parquet": b"PAR1" + bytes(40),
    "picture.json": b"\x89PNG\r\n\x1a\n\0\0",
}


@pytest.mark.parametrize("route", ["dataflow-upload", "dataflow-dry-run-start"])
def test_a_broken_upload_is_named_with_no_command_line_flag(admin, sandbox, route):
    for name, content in BROKEN.items():
        dataflow = factories.dataflow_from(create_upload_selection(sandbox, actor=admin.actor))
        admin.upload(route, dataflow, filename=name, content=content)
        work()

        assert f"{name} " in admin.reload().text
        assert "nothing was stored" in admin.text or "A run would fail" in admin.text, name
        assert "(--" not in admin.text + admin.open("home").text


def test_a_broken_upload_stops_the_wizard_at_its_data_step(admin):
    for name, content in BROKEN.items():
        assert "(--" not in admin.upload("new-dataflow", filename=name, content=content).text

        assert admin.submit().path.endswith("/data/"), name
        assert "(--" not in admin.text


def test_corrections_saved_in_another_way_say_how_to_save_them(admin, load):
    run = load(97, 3, error_threshold=10)
    text = admin.open("run-open-rows", run).content.decode("utf-8-sig")
    book = io.BytesIO()
    with xlsxwriter.Workbook(book) as sheets:
        # A workbook's number has no decimal mark, so a dataflow's own would misread it.
        sheet = sheets.add_worksheet()
        sheet.write_row(0, 0, ["_row", "points"])
        sheet.write_row(1, 0, [text.splitlines()[1].split(",")[0].strip('"'), 1.234])
    saved = {"c.csv": text.replace("lots", "é").encode("windows-1252"), "c.xlsx": book.getvalue()}

    for name, content in (saved | BROKEN).items():
        admin.upload("dataflow-corrections", run.dataflow, filename=name, content=content)
        refusal = admin.markup.partition("alert-danger")[2].partition("</div>")[0]
        assert ("is empty" if not content else "CSV UTF-8") in refusal, name

    assert Run.objects.count() == 1


def test_title_lines_that_are_passed_over_are_pointed_out(admin):
    content = b"Members\n\nid,n\nm1,1\nm2,2\n"
    notice = "lines above line 3"

    assert notice in admin.upload("new-dataflow", filename="a.csv", content=content).text.lower()
    dataflow = finish(to_mapping(admin, content).submit()).dataflow
    assert notice in admin.open("dataflow-setup", dataflow).text


def test_a_header_with_a_line_break_survives_a_browser(admin):
    schema = json.dumps({"properties": {"unit price": {"type": "string"}}})
    to_mapping(admin, b'id,"Unit\nprice"\na,1\n', target="paste", definition=schema)
    dataflow = finish(admin.submit()).dataflow
    assert stored(dataflow.dataset) == [{"unit price": "1"}]

    content = b'id,"Unit\nprice","Net\nsum"\nb,2,3\n'
    admin.upload("dataflow-upload", dataflow, filename="b.csv", content=content)
    work()
    admin.press("run-ignore-column", Run.objects.latest("pk"), column="Net\r\nsum")

    assert "Left out, and not reported again" in admin.text


@pytest.mark.parametrize("text", ["a\0b", "<b>" * 20_000], ids=["nul", "long markup"])
def test_odd_text_in_a_field_or_an_address_is_no_server_error(admin, load, text):
    run = load(97, 3, error_threshold=10)
    names = ("column", "new_name", "field", "path", "upload", "remove", "name", "encoding", "sheet")
    names += ("frequency", "start", "time_zone", "cron")
    values = dict.fromkeys((*names, "search", "dataset", "dataflow", "account", "page"), text)
    remedies = ("add-column", "ignore-column", "accept-rename", "make-optional", "widen-field")

    for route in (*remedies, "set-aside"):
        assert "<b>" not in admin.press(f"run-{route}", run, **values).markup
    for route in ("withdraw", "details", "format", "schedule"):
        admin.open("dataflow-format" if route == "withdraw" else f"dataflow-{route}", run.dataflow)
        values["version"] = admin.value("version") or ""
        assert "<b>" not in admin.press(f"dataflow-{route}", run.dataflow, **values).markup
    for route in ("runs", "dataflows"):
        assert "<b>" not in admin.open(route, **values).markup
    to_details(admin, members_csv(1)).submit(name=text, row_filter=text, definition=text)
    assert admin.path.endswith("/details/")
    assert "<b>" not in admin.reload().markup


def test_ids_of_another_sandbox_lead_nowhere(operator, sandbox, tmp_path):
    (tmp_path / "a.csv").write_bytes(members_csv(1))
    with inside(other := factories.make_sandbox(sandbox.organisation)):
        theirs = factories.run_to_end(factories.make_dataflow(other, tmp_path)).dataflow
        ids = {
            "dataflow": theirs.public_id,
            "dataset": theirs.dataset.public_id,
            "schema": theirs.dataset.schema.public_id,
            "account": theirs.selection.account.public_id,
        }
    factories.make_dataset(sandbox)

    for name in ("dataset", "schema"):
        to_details(operator, members_csv(1)).submit(target=name, **{name: ids[name]})
        assert "Select a valid choice" in operator.text
        assert operator.press("draft-review", Dataflow.objects.latest("pk")).path.endswith("ails/")
    for route, name in (("runs", "dataflow"), ("dataflows", "dataset"), ("dataflows", "account")):
        assert theirs.name not in operator.open(route, **{name: ids[name]}).text
