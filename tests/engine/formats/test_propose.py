import gzip
import json
from dataclasses import asdict

import pyarrow as pa
import pytest

from forebay.engine.errors import DefinitionError
from forebay.engine.formats.base import Format
from forebay.engine.formats.propose import parse_format, propose_format
from tests.engine.formats.reading import in_memory, parquet_bytes


@pytest.mark.parametrize(
    ("content", "path", "kind"),
    [
        (parquet_bytes(pa.table({"a": [1]})), "x.csv", "parquet"),
        (gzip.compress(b' [\n{"a": 1}]'), "x", "json"),
        ('{"a":1}', "x.txt", "json"),
        ("oops", "x.JSONL", "json"),
        ("[id],[name]\n1,x\n", "x", "delimited"),
    ],
    ids=range(5),
)
def test_kind_comes_from_the_content_and_the_name(content, path, kind):
    assert propose_format(in_memory(content, path)).kind == kind


@pytest.mark.parametrize(
    ("content", "delimiter", "header_line"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5\n", ";", 1),
        ('a\tb\n"x,y,z"\t2\n', "\t", 1),
        ("a|b\r1|2\r", "|", 1),
        ("name\nIda\nO;Neill\n", ",", 1),
        ("price\n1,5\n2,5\n", ",", 1),
        (",name\nx,Ida\ny,Bo\n", ",", 1),
        ("Sales, March\n\nsku;qty;2024\nA;1;2\nB;3;4\n", ";", 3),
        ("Sales,,\n,,\nsku,qty,town\nA,1,Leeds\n", ",", 3),
        (",,\nA,1,Leeds\n", ",", 0),
        ("a,b\n1,2,3\n4,5,6\n", ",", 1),
    ],
)
def test_delimiter_and_header_line_are_proposed(content, delimiter, header_line):
    format = propose_format(in_memory(content))
    assert (format.delimiter, format.header_line) == (delimiter, header_line)


def test_given_settings_win():
    input = in_memory("é\na;b\n1;2\n".encode("cp1252"), "x.json")
    given = {"kind": "delimited", "encoding": "cp1252", "header_line": 1, "delimiter": "tab"}
    assert propose_format(input, given) == Format(encoding="cp1252", delimiter="\t")


def test_stored_format_reads_back():
    format = Format("json", "utf-16", "\t", 3, "dmy", ("-",))
    assert parse_format(json.loads(json.dumps(asdict(format)))) == format
    assert parse_format({"delimiter": "\\t", "header_line": "2"}).delimiter == "\t"


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        *(("encoding", name) for name in ("klingon", "base64", "unicode_escape", 5)),
        *(("delimiter", mark) for mark in ('"', "\n", ";;", "§", "x", 1)),
        *(("header_line", line) for line in (-1, "x", True)),
        ("kind", "xml"),
        ("date_order", "ymd"),
        ("null_words", "NA"),
    ],
)
def test_bad_setting_is_refused_by_name(setting, value):
    with pytest.raises(DefinitionError, match=setting):
        parse_format({setting: value})
