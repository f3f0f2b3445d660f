"""Files as people save them give the dataset of the clean file, or a message."""

import bz2
import csv
import gzip
import io
import random
import tarfile
import zipfile
from datetime import date, datetime, time

import pyarrow as pa
import pytest
import xlsxwriter

from forebay.engine.formats import packing
from forebay.engine.formats.base import Format
from forebay.engine.formats.columns import MissingColumns
from forebay.engine.formats.preview import sheet_names
from forebay.engine.formats.propose import propose_format
from forebay.engine.lake import Lake
from forebay.engine.load import load
from forebay.engine.plan import Plan
from forebay.engine.prep.mapping import by_name
from forebay.engine.schema.infer import infer
from forebay.engine.schema.parse import parse_schema
from forebay.engine.schema.settle import settle_format
from tests.engine.formats.reading import in_memory, parquet_bytes, read, refusal
from tests.engine.loading import DATE, DOUBLE, INTEGER, KEY, MONEY, TEXT, Loaded, obj, run

EXCEL = Format(kind="excel")
SCHEMA = obj(zip=TEXT, amount=DOUBLE, day=DATE)
CLEAN = "zip,amount,day\n00420,1234.5,2024-03-15\nE1,-2,2024-01-02\n"
RECORDS = [
    {"zip": "00420", "amount": 1234.5, "day": "2024-03-15"},
    {"zip": "E1", "amount": -2, "day": "2024-01-02"},
]


def zipped(*contents):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._0.csv", "x")
        for number, content in enumerate(contents):
            archive.writestr(f"{number}.csv", content)
    return out.getvalue()


def tarred(*contents):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as archive:
        for number, content in enumerate(contents):
            member = tarfile.TarInfo(f"{number}.csv")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return out.getvalue()


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


def workbook(*sheets, corner=(0, 0)):
    """A cell may be a value and its number format."""
    options = {"in_memory": True, "default_date_format": "yyyy-mm-dd"}
    with xlsxwriter.Workbook(out := io.BytesIO(), options) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for row, cells in enumerate(rows, corner[0]):
                for place, cell in enumerate(cells, corner[1]):
                    if isinstance(cell, tuple):
                        sheet.write(row, place, cell[0], book.add_format({"num_format": cell[1]}))
                    elif cell == "#DIV/0!":
                        sheet.write_formula(row, place, "=1/0", None, cell)
                    else:
                        sheet.write(row, place, cell)
    return out.getvalue()


TABLE = [
    ["zip", "amount", "day"],
    [(420, "00000"), 1234.5, date(2024, 3, 15)],
    [],
    ["E1", -2, date(2024, 1, 2)],
]
PACKERS = [gzip.compress, bz2.compress, zstd, zipped, tarred]
FORMS = {
    "sep line": "sep=;\r\n" + CLEAN.replace(",", ";"),
    "titles": "Sales,,\nBy,Ida,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\nE1", '\n,,\n"","",""\nE1') + ",\n",
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "rows end in a delimiter": CLEAN.replace("\n", ",\n").replace("day,", "day"),
    "header ends in a delimiter": CLEAN.replace("day", "day,"),
    "spaces": CLEAN.replace(",", ", ").replace(" -2", '"-2"'),
    "german": "zip;amount;day\n00420;1.234,5;15.03.2024\nE1;-2;02.01.2024\n",
    "american": 'zip,amount,day\n00420,"1,234.50",3/15/2024\nE1,-2,1/2/2024\n',
    "words": "zip|amount|day\n00420|1\u00a0234,5|Fri, March 15th, 2024\nE1|\u22122|2-Jan-2024\n",
    "workbook": workbook([], TABLE),
    "offset workbook": workbook([["Sales"], [], *TABLE], corner=(2, 1)),
    **{pack.__module__ + pack.__name__: pack(CLEAN.encode()) for pack in PACKERS},
}


def settled(input):
    rules = by_name(parse_schema(SCHEMA), None)
    return settle_format([input], Plan(SCHEMA, rules, propose_format(input)))


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_dataset(tmp_path, form):
    input, root, lake = in_memory(FORMS[form]), parse_schema(SCHEMA), Lake(str(tmp_path))
    found = infer([input], propose_format(input))
    assert found.schema["properties"] == SCHEMA["properties"]
    assert (found.format, found.questions) == settled(input) == (found.format, [])
    plan = Plan(SCHEMA, by_name(root, None), found.format)
    outcome = load(plan, {1: input}, batch=1, lake=lake, folder="b", key=KEY, progress=max)
    assert Loaded(lake, root, outcome).records() == RECORDS
    assert (outcome.received, outcome.unread) == (2, set())


@pytest.mark.parametrize(
    ("row", "column", "setting"),
    [
        ("1.234;2024-01-02", "amount", "decimal_mark"),
        ("1,234;2024-01-02", "amount", "decimal_mark"),
        ("1;01/02/2024", "day", "date_order"),
    ],
)
def test_ambiguous_spelling_is_a_question(row, column, setting):
    input = in_memory(f"zip;amount;day\nx;{row}\n")
    for [question] in (settled(input)[1], infer([input], propose_format(input)).questions):
        assert column in question.cause and question.setting == setting


def test_a_late_row_settles_what_the_first_leave_open():
    rows = "x;1.234;01/02/2024\n" * 5000 + "x;1,5;13/02/2024\n"
    format, questions = settled(in_memory("zip;amount;day\n" + rows))
    assert (format.decimal_mark, format.date_order, questions) == (",", "dmy", [])


def test_first_row_of_data_is_not_taken_for_a_header():
    content = CLEAN.partition("\n")[2]
    got = read(content, "column_1", propose_format(in_memory(content)))
    assert got.rows == [("00420",), ("E1",)]
    assert propose_format(in_memory("town,1,2,3\nLeeds,5,9,7\n")).header_line == 1


def test_a_narrow_table_above_a_wider_one_is_not_taken_for_titles():
    wide = "\nname,town,zip\n" + "a,b,c\n" * 5
    assert propose_format(in_memory("id,v\n1,2\n3,4\n" + wide)).header_line == 1
    assert propose_format(in_memory("Report,Sales\nDate,2024-01-02\n" + wide)).header_line == 4


def test_later_file_with_a_title_names_the_header_line():
    assert 'line 3: set "header_line"' in refusal("Sales\n\n" + CLEAN, "zip day").message


def test_short_rows_are_padded_only_when_set():
    got = read("a,b,c\n1\n \n,,\n1,2,3,4\n,2\n", "a c", Format(pad_short_rows=True))
    assert (got.rows, got.failed) == ([("1", None), (None, None)], [(5, "1,2,3,4")])


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("delimited", "B\nx\n"),
        ("json", '{"B":"x"}'),
        ("excel", workbook([["B"], ["x"]])),
        ("parquet", parquet_bytes(pa.table({"B": ["x"]}))),
    ],
    ids=range(4),
)
def test_alias_stands_in_and_an_optional_column_is_null(kind, content):
    got = read(content, "a c", Format(kind, aliases=(("b", "a"),), optional_columns=("c",)))
    assert (got.rows, got.unread) == ([("x", None)], set())


def test_missing_columns_list_the_others_only_under_a_real_header():
    error = refusal("a,x\n1,2\n", "a b")
    assert isinstance(error, MissingColumns) and (error.missing, error.unread) == (["b"], ["x"])
    assert refusal("y,x\n1,2\n", "a b").unread == []


def test_workbook_cells_keep_their_meaning():
    cells = {
        "007": "007",
        1.23456789012e-12: "1.23456789012e-12",
        1234567890123456: "1234567890123456",
        True: "true",
        "#DIV/0!": "#DIV/0!",
        datetime(2024, 1, 2, 3, 4, 5): "2024-01-02T03:04:05",
        time(3, 4, 5): "03:04:05",
    }
    got = read(workbook([["a"], *([cell] for cell in cells)], corner=(0, 2)), "a", EXCEL)
    assert [text for (text,) in got.rows] == list(cells.values())


def test_several_sheets_are_a_question():
    content = workbook([["a"], [1]], [["a"], [2]])
    assert sheet_names(in_memory(content)) == ["Sheet1", "Sheet2"]
    assert "--sheet" in refusal(content, "a", EXCEL).message
    assert read(content, "a", Format(kind="excel", sheet="sheet2")).rows == [("2",)]


def test_sheet_with_a_far_cell_is_refused_before_it_is_laid_out():
    assert "cells" in refusal(workbook([["a"]], corner=(99_999, 999)), "a", EXCEL).message


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_archive_of_several_files_is_refused(pack):
    assert "several data files" in refusal(pack(b"a\n1\n", b"a\n2\n")).message


@pytest.mark.parametrize("pack", PACKERS)
def test_cut_off_or_overpacked_file_is_refused(monkeypatch, pack):
    assert "cut short" in refusal(pack(CLEAN.encode())[:-6], "zip").message
    monkeypatch.setattr(packing, "RATIO_FREE", 1000)
    assert "500 times" in refusal(pack(b"a\n" + b"1" * 2_000_000)).message


@pytest.mark.parametrize("seed", range(12))
def test_rows_come_back_wherever_pieces_end(seed):
    chance = random.Random(seed)
    rows = [
        tuple("".join(chance.choices('a,"\né', k=chance.randrange(3))) or None for _ in "abc")
        for _ in range(40)
    ]
    out = io.StringIO()
    if seed % 2:
        csv.writer(out).writerows(["abc", *rows])
    else:
        for row in ["abc", *rows]:
            print(", ".join('"' + (c or "").replace('"', '""') + '"' for c in row), file=out)
    text = chance.choice(PACKERS)(out.getvalue().encode())
    padded = Format(pad_short_rows=seed % 3 == 0)
    for content, format in [(text, padded), (workbook(["abc", *rows]), EXCEL)]:
        got = read(content, "a b c", format, size=chance.randrange(40, 200))
        assert got.rows == [row for row in rows if any(row)]
        assert got == read(content, "a b c", format)


@pytest.mark.parametrize(
    ("field", "mark", "texts", "kept"),
    [
        (INTEGER, "", ["7300000000000000111", "", "9" * 19], [7300000000000000111, None]),
        (MONEY, "", ["1.239", "0.000480000000000000000071"], []),
        (DATE, "", ["2031-04-09", "0000-00-00", "2029-00-17"], ["2031-04-09"]),
        (DOUBLE, "", ["1.5", "1,5", "1,234"], [1.5]),
        (DOUBLE, ",", ["1.5", "1,5", "1.234", "12.34,5"], [1.5, 1234]),
        (DOUBLE, ".", ["1.5", "1,5", "1,234"], [1.5, 1234]),
    ],
)
def test_value_that_would_change_fails_its_row(tmp_path, field, mark, texts, kept):
    content = "n;v\n" + "".join(f"1;{text}\n" for text in texts)
    loaded = run(tmp_path, obj(v=field), content, delimiter=";", decimal_mark=mark)
    assert [record.get("v") for record in loaded.records()] == kept
    assert loaded.outcome.rejected == len(texts) - len(kept)
