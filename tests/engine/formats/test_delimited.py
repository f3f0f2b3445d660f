import csv
import io

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forebay.engine.errors import Code
from forebay.engine.formats import delimited, text
from forebay.engine.formats.base import Format
from forebay.engine.formats.preview import source_columns
from tests.engine.formats.reading import CSV, in_memory, read, refusal


def test_values_arrive_as_written_and_empty_cells_are_null():
    got = read('a,b\n00420,7300000000000000111\n"00077",\n"", x \n', "a b")
    assert got.rows == [("00420", "7300000000000000111"), ("00077", None), (None, " x ")]


def test_byte_order_mark_is_not_part_of_the_first_name():
    assert read(b"\xef\xbb\xbfsku,qty\nT9,3", "sku qty").rows == [("T9", "3")]


@pytest.mark.parametrize("wanted", ["sku", "sku label"])
def test_stray_quote_is_data(wanted):
    got = read('sku,label\nM1,27" screen\nM2,cable\nM3,plug\n', wanted)
    assert got.positions == [2, 3, 4]
    assert got.rows[0] == ("M1", '27" screen')[: len(wanted.split())]


def test_unclosed_quote_fails_only_its_line():
    got = read('sku,label\nM1,"big screen\nM2,cable\nM3,plug\nM4,27" screen\n', "sku label")
    assert got.rows == [("M2", "cable"), ("M3", "plug"), ("M4", '27" screen')]
    assert got.failed == [(2, 'M1,"big screen')]


def test_unclosed_quote_is_given_up_at_the_record_limit(monkeypatch):
    monkeypatch.setattr(text, "MAX_RECORD", 256)
    monkeypatch.setattr(delimited, "MAX_RECORD", 256)
    got = read('a,b\n1,"x\n' + "2,y\n" * 200 + '3,z"\n', "a", size=64)
    assert (len(got.rows), got.failed) == (201, [(2, '1,"x')])
    assert "from line 3" in refusal("a\n1\n" + "x" * 300 + "\n", size=64).message


def test_comment_marks_and_apostrophes_are_data():
    got = read("ref,name\n#1,'t Hooft\n#2,O'Neill\n", "ref name")
    assert got.rows == [("#1", "'t Hooft"), ("#2", "O'Neill")]


@pytest.mark.parametrize("wanted", ["sku", "qty", ""])
def test_ragged_rows_fail_with_their_line_and_field_counts(wanted):
    got = read("sku,label,qty\nA1,nut,5\nA2,bolt, long,8\nA3,washer\n", wanted)
    assert got.positions == [2]
    assert [(row.position, row.code, row.reason, row.raw) for row in got.unreadable] == [
        (3, Code.UNPARSABLE, "Expected 3 fields but found 4.", "A2,bolt, long,8"),
        (4, Code.UNPARSABLE, "Expected 3 fields but found 2.", "A3,washer"),
    ]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_positions_count_empty_lines_and_quoted_breaks(end):
    got = read(end.join(["a,b", "", '1,"x\ny"', "2,z", "", ""]), "b")
    assert got.rows == [("x\ny",), ("z",)]
    assert got.positions == ([3, 4] if end == "\r" else [3, 5])


@pytest.mark.parametrize("start", ["x^", "\ufeff", "\0"])
def test_a_piece_may_start_with_any_bytes(start):
    assert read("a,b\n1,2\n" + f"{start},2\n" * 3, "a", size=4).rows[1:] == [(start,)] * 3


def test_repeated_blank_and_reserved_headers_get_distinct_names():
    content = "phone,phone,,phone_2,_fb_position\n1,2,3,4,5\n"
    names = source_columns(in_memory(content), CSV)
    assert names == ["phone", "phone_3", "column_3", "phone_2", "source_fb_position"]
    assert read(content, " ".join(names)).rows == [tuple("12345")]


def test_columns_match_in_any_order_and_case_but_exact_names_first():
    got = read("ID, Town ,id,*,^x$\n1,Leeds,2,3,4\n", "town id ^x$")
    assert (got.rows, got.unread) == ([("Leeds", "2", "4")], {("ID",), ("*",)})


def test_missing_column_is_named_without_echoing_the_header():
    error = refusal("ida@shop.example;gold\n", "email")
    assert error.code == Code.MISSING_COLUMN
    assert '"email"' in error.message and '"delimiter"' in error.message
    assert "ida" not in error.message


def test_header_may_stand_on_a_later_line():
    got = read('Report "x\n\na;b\n1;2\n', "b", Format(delimiter=";", header_line=3))
    assert (got.rows, got.positions) == ([("2",)], [4])


@pytest.mark.parametrize("content", ["a,b", "a,b\n", "a,b\n\n"])
def test_header_alone_is_no_rows(content):
    got = read(content, "a")
    assert (got.rows, got.unreadable, got.size) == ([], [], len(content))


@pytest.mark.parametrize("content", ["\n1,2\n", ", ,\n1,2,3\n"])
def test_empty_header_is_refused(content):
    assert refusal(content).code == Code.EMPTY_HEADER


def test_a_cell_cannot_be_wanted_as_an_array():
    assert refusal("a\n1\n", {"a": pl.List(pl.String)}).code == Code.TYPE


def reference(body, width):
    """The standard library's strict reader, started again after each line that it refuses."""
    lines = [line + "\n" for line in body.split("\n")]
    rows, failed, at = [], [], 0
    while at < len(lines):
        reader = csv.reader(lines[at:], strict=True)
        try:
            cells, used = next(reader), reader.line_num
        except csv.Error:
            cells, used = None, 1
        if cells and used > 1 and len(cells) > 2 * width + 1:
            cells, used = None, 1
        if cells and len(cells) > 1 and not any(cells):
            pass
        elif cells and len(cells) == width:
            rows.append((at + 2, *(cell or None for cell in cells)))
        elif lines[at].strip(" \r\n"):
            failed.append(at + 2)
        at += used
    return rows, failed


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["a", "é", " ", ",", ",", '"', '"', '""', "\n", "\r\n"]), max_size=40),
    st.integers(1, 3),
    st.integers(1, 40),
)
def test_any_text_reads_like_the_reference_wherever_pieces_end(tokens, width, size):
    names, body = "abc"[:width], "".join(tokens)
    content = ",".join(names) + "\n" + body
    got = read(content, " ".join(names), size=size)
    rows = [(position, *row) for position, row in zip(got.positions, got.rows, strict=True)]
    assert (rows, [row.position for row in got.unreadable]) == reference(body, width)
    assert got == read(content, " ".join(names))


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(*[st.text('a,"\r\n\0 é', min_size=1)] * 2)), st.integers(8, 200))
def test_what_a_csv_writer_wrote_comes_back(rows, size):
    out = io.StringIO()
    csv.writer(out).writerows([("a", "b"), *rows])
    assert read(out.getvalue(), "a b", size=size).rows == rows


def test_lone_carriage_return_inside_a_cell_is_kept():
    assert read("a,b\nx\r,y\rz\n", "a b").rows == [("x\r", "y\rz")]
