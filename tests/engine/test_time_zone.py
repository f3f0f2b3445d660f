"""A file's times that name no zone are read in the format's."""

from datetime import date, datetime

import polars as pl
import pytest

from forebay.engine.errors import DefinitionError
from forebay.engine.formats.propose import parse_format
from forebay.engine.load import preview_mapping
from forebay.engine.plan import Plan
from tests.engine.loading import BOOLEAN, DATE, INSTANT, TEXT, as_input, calculated, obj, rule


def read(content, field, source=None):
    kind, input = as_input(content)
    mapping = [calculated(source, "x") if source else rule("x", "x")]
    plan = Plan(obj(x=field), mapping, parse_format({"kind": kind, "time_zone": "America/Denver"}))
    rows = preview_mapping(plan, input)
    return [row["record"]["x"] if row["record"] else row["errors"][0]["message"] for row in rows]


SPELLINGS = {
    "2031-07-01 20:00:00": "2031-07-02T02:00:00Z",
    "2031-01-01T20:00:00": "2031-01-02T03:00:00Z",
    "2031-07-01": "2031-07-01T06:00:00Z",
    "2031-07-01T20:00:00Z": "2031-07-01T20:00:00Z",
    "2031-07-01T20:00:00+00:00": "2031-07-01T20:00:00Z",
    "2031-07-01 20:00+02:00": "2031-07-01T18:00:00Z",
    "1700000000000": "2023-11-14T22:13:20Z",
    "2031-11-02 01:30:00": "2031-11-02T07:30:00Z",
}


@pytest.mark.parametrize("source", [None, "date(x)"])
@pytest.mark.parametrize("first", SPELLINGS)
def test_only_a_time_with_no_zone_is_moved(first, source):
    texts = [first, *SPELLINGS]

    assert read("\n".join(["x", *texts]), INSTANT, source) == [SPELLINGS[each] for each in texts]


def test_a_skipped_time_fails_its_row_and_says_why():
    [reason] = read("x\n2031-03-09 02:30:00", INSTANT)

    assert "clocks skip in America/Denver" in reason


def test_a_date_or_string_field_takes_it_as_written():
    content = "x\n2031-07-01 20:00:00\n1 July 2031 8:00 pm"

    assert read(content, DATE) == ["2031-07-01"] * 2
    assert read(content, TEXT) == content.split("\n")[1:]
    assert read("x\n01/07/2031 20", DATE, 'date(x, "dd/MM/yyyy HH")') == ["2031-07-01"]


@pytest.mark.parametrize("content", ["x\n2031-07-01 20:00", [{"x": "2031-07-01 20:00"}]])
def test_expressions_read_it_in_the_zone_too(content):
    assert read(content, TEXT, 'format(x, "HH XXX")') == ["20 -06:00"]
    assert read(content, BOOLEAN, 'x == date("2031-07-02T02:00Z")') == [True]


def test_parquet_times_and_days_with_no_zone():
    times = pl.DataFrame({"x": [datetime(2031, 7, 1, 20)]})
    days = pl.DataFrame({"x": [date(2031, 7, 1)]})

    assert read(times, INSTANT) == ["2031-07-02T02:00:00Z"]
    assert (read(times, DATE), read(times, TEXT)) == (["2031-07-01"], ["2031-07-01T20:00:00"])
    assert read(days, TEXT, 'format(x, "d HH")') == ["1 00"]
    assert read(times.select(pl.col("x").dt.replace_time_zone("UTC")), INSTANT) == [
        "2031-07-01T20:00:00Z"
    ]


@pytest.mark.parametrize("zone", ["Mars/Olympus", "+02:00", "../etc/passwd", "Europe", 5, "a\0"])
def test_an_unknown_zone_is_refused(zone):
    with pytest.raises(DefinitionError, match="time_zone"):
        parse_format({"time_zone": zone})
