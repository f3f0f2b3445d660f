import io
import json

import pytest
import xlsxwriter

from apps.dataflows.models import Dataflow, Run
from tests.factories import stored, work
from tests.portal.visiting import finish, to_mapping

SCHEMA = {"properties": {"on": {"type": "string", "format": "date"}, "sum": {"type": "number"}}}
TARGETS = pytest.mark.parametrize(
    "details",
    [{}, {"target": "paste", "definition": json.dumps(SCHEMA)}],
    ids=["inferred", "given"],
)


def settled(visitor):
    work()
    return visitor.reload()


def press_finish(visitor):
    """Though the page has no such button yet."""
    version = visitor.response.context["version"]
    return visitor.press("draft-review", Dataflow.objects.get(), version=version)


def loaded(visitor):
    return [(row["on"], float(row["sum"])) for row in stored(finish(visitor).dataflow.dataset)]


@TARGETS
def test_what_the_data_proves_is_adopted(admin, details):
    to_mapping(admin, b"on;sum\n02/03/2024;1.234\n31/03/2024;2,5\n", **details)
    assert "2024-03-02" in admin.text
    assert "Check this match" not in admin.text

    assert "day first, decimal comma" in settled(admin.submit()).text

    assert loaded(admin) == [("2024-03-02", 1234), ("2024-03-31", 2.5)]


@TARGETS
def test_what_the_data_leaves_open_must_be_answered(admin, details):
    to_mapping(admin, b"on;sum\n02/03/2024;1.234\n", **details)
    assert "The dates in on could have the day or the month first. Which comes first?" in admin.text
    settled(admin.submit())

    press_finish(admin)
    assert not Run.objects.exists()
    assert "Which comes first" not in settled(admin.submit(date_order="mdy")).text
    assert "Which is the decimal mark" in admin.text
    settled(admin.submit(decimal_mark=","))
    if admin.path.endswith("/mapping/"):
        assert admin.value("Type of sum") == ["long"]
        admin.submit()

    assert loaded(admin) == [("2024-02-03", 1234)]


def test_a_column_retyped_by_hand_is_asked_about_too(admin):
    to_mapping(admin, b"on,sum\n02/03/2024,1\nnever,2\n", partial="on", error_threshold="50")

    assert "Which comes first" in settled(admin.submit({"Type of on": "date"})).text

    assert loaded(admin.submit(date_order="dmy")) == [("2024-03-02", 1)]


def test_a_draft_cannot_be_finished_before_its_data_is_checked(admin):
    to_mapping(admin, b"n\n1\n").submit()

    assert "Checking how the data" in press_finish(admin).text
    assert not Run.objects.exists()


def test_a_workbook_with_several_sheets_asks_for_one(admin):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        book.add_worksheet("Notes").write_row(0, 0, ["by", "finance"])
        sheet = book.add_worksheet("Sums")
        for line, cells in {0: ["Title"], 2: ["on", "sum"], 3: ["x", 4]}.items():
            sheet.write_row(line, 0, cells)
    admin.upload("new-dataflow", filename="a.xlsx", content=content.getvalue())
    assert "Choose the one to load" in admin.text
    assert admin.submit().path.endswith("/data/")

    admin.submit(sheet="Notes", go="data").submit(sheet="Sums").submit()

    assert loaded(settled(admin).submit()) == [("x", 4)]


def test_a_file_can_have_no_header(admin):
    admin.upload("new-dataflow", filename="a.csv", content=b"kelp,reed\nmoss,fern\n")

    assert "column_1 column_2 1 kelp reed" in admin.submit(no_header="on", go="data").text
    assert "# kelp reed 1 moss" in admin.submit(no_header=None, go="data").text
