import math
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest

from forebay.engine.convert import convert
from forebay.engine.formats.base import Format
from forebay.engine.nesting import dtype_of
from forebay.engine.schema.fields import EACH, Field, Kind

FAILS = "<fails>"


def converted(values, field, dtype=None, **format):
    if not isinstance(field, Field):
        field = Field("x", Kind(field), precision=20, scale=2)
    source = values if isinstance(values, pl.Series) else pl.Series(values, dtype=dtype)
    result = convert(pl.col("x"), source.dtype, field, Format(**format))
    frame = pl.DataFrame({"x": source}).select(value=result.value, failed=result.failed)
    assert frame["value"].dtype == dtype_of(field)
    assert frame["failed"].null_count() == 0
    return [FAILS if failed else value for value, failed in frame.rows()]


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


TEXTS = {
    "string": {" NA ": " NA ", "00420": "00420", "": ""},
    "long": {
        "7300000000000000111": 7300000000000000111,
        " 7300000000000000111.0 ": 7300000000000000111,
        "-9223372036854775808": -(2**63),
        "1e3": 1000,
        "1500e-2": 15,
        "2." + "0" * 50: 2,
        **dict.fromkeys(["n/a", " NULL", "\\N", "", "  "]),
        **dict.fromkeys(["9223372036854775808", "1.5", "1,5", "1e-1", "NaN", "0x1"], FAILS),
        **dict.fromkeys([".", "-", "e5", "1e9999", "1e99999999999"], FAILS),
    },
    "byte": {"127": 127, "128": FAILS, "1.28e2": FAILS},
    "decimal": {
        "3.5": Decimal("3.50"),
        "1.230": Decimal("1.23"),
        "+.5": Decimal("0.5"),
        "1239e-2": Decimal("12.39"),
        "0e-9": Decimal(0),
        **dict.fromkeys(["1.239", "1e-3", "1" + "0" * 18, "inf", "0." + "0" * 40 + "1"], FAILS),
    },
    "double": {
        "0.1": 0.1,
        "0": 0.0,
        "0e5": 0.0,
        " 1e3": 1000.0,
        "0.30000000000000004": 0.1 + 0.2,
        "0.10000000000000001": 0.1,
        "2.50000000000000000000": 2.5,
        "-Infinity": -math.inf,
        "NA": None,
        **dict.fromkeys(["9007199254740993", "12345678901234567.89", "1e400", "1e-400"], FAILS),
        **dict.fromkeys(["1,5", ".", "1e99999999999999999999999"], FAILS),
    },
    "boolean": {"YES": True, " off ": False, "1": True, "2": FAILS, "NA": None},
    "date": {
        **dict.fromkeys(
            ["2024-03-09", "2024/3/9", "20240309", "9-Mar-2024", "March 9, 2024", "2024-03-09 "],
            date(2024, 3, 9),
        ),
        "2024-03-09T23:30:00-02:00": date(2024, 3, 10),
        "0001-01-01": date(1, 1, 1),
        **dict.fromkeys(["0000-00-00", "2029-00-17", "2023-02-29", "24-03-09"], FAILS),
        **dict.fromkeys(["03/04/2024", "0000-01-01", "+12024-01-01", "2024-03-09x"], FAILS),
    },
    "date-time": {
        "2024-03-09T07:05:00Z": utc(2024, 3, 9, 7, 5),
        "2024-03-09 07:05:00": utc(2024, 3, 9, 7, 5),
        "2024-03-09T09:05:00+02:00": utc(2024, 3, 9, 7, 5),
        "2024-03-09T07:05:00+00:00": utc(2024, 3, 9, 7, 5),
        "2024-03-09T01:35-0530": utc(2024, 3, 9, 7, 5),
        "2024-03-09 12:05 AM": utc(2024, 3, 9, 0, 5),
        "2024-03-09T07:05:00.25Z": utc(2024, 3, 9, 7, 5, 0, 250_000),
        "2024-03-09T07:05:00.250Z": utc(2024, 3, 9, 7, 5, 0, 250_000),
        "2024-03-09T07:05:00.000025Z": utc(2024, 3, 9, 7, 5, 0, 25),
        "2024-03-09T07:05:00.123456000Z": utc(2024, 3, 9, 7, 5, 0, 123_456),
        "2024-03-09": utc(2024, 3, 9),
        "1700000000000": utc(2023, 11, 14, 22, 13, 20),
        **dict.fromkeys(["2024-03-09T07:05:00.1234567Z", "2024-03-09T23:59:60Z"], FAILS),
        **dict.fromkeys(["2024-03-09T24:00:00Z", "2024-03-09 13:00 PM", "1700000000"], FAILS),
        **dict.fromkeys(["24-03-09T07:05:00Z", "2024-02-30T07:05:00Z"], FAILS),
    },
}


@pytest.mark.parametrize("kind", TEXTS)
def test_text_converts_exactly_or_fails(kind):
    assert converted([*TEXTS[kind], None], kind) == [*TEXTS[kind].values(), None]


def test_a_date_time_does_not_depend_on_which_spelling_comes_first():
    cases = TEXTS["date-time"]
    for first in cases:
        assert converted([first, *cases], "date-time")[1:] == list(cases.values())


@pytest.mark.parametrize(
    ("kind", "sample"),
    [
        ("date", "2024-03-09"),
        ("date-time", "2024-03-09T07:05:00Z"),
        ("date-time", "2024-03-09 07:05:10.250"),
        ("date-time", "2024-03-09T07:05:00.25+05:30"),
        ("decimal", "-12.50"),
        ("double", "1.5e30"),
        ("short", "1205"),
    ],
)
def test_the_quick_reading_of_garbled_text_agrees_with_the_thorough_one(kind, sample):
    rng = random.Random(1)
    texts = [sample]
    for _ in range(2000):
        letters = list(sample)
        for _ in range(2):
            at = rng.randrange(len(letters))
            letters[at : at + rng.randint(0, 1)] = rng.choice([*"0169 +-:.TZe", ""])
        texts.append("".join(letters))

    # Only the thorough reading takes text with spaces around it.
    assert converted(texts, kind) == converted([f" {text} " for text in texts], kind)


def test_day_and_month_follow_the_date_order():
    texts = ["03/04/2024", "13.04.2024"]
    assert converted(texts, "date", date_order="dmy") == [date(2024, 4, 3), date(2024, 4, 13)]
    assert converted(texts, "date", date_order="mdy") == [date(2024, 3, 4), FAILS]


def test_null_words_are_a_setting():
    assert converted(["-", "NA"], "int", null_words=("-",)) == [None, FAILS]


def test_nan_is_kept_in_a_double():
    assert math.isnan(converted(["NaN"], "double")[0])


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([2.0, 2.5, math.nan, math.inf, 1e19], "long", [2, FAILS, FAILS, FAILS, FAILS]),
        ([2.25, 2.255, math.nan], "decimal", [Decimal("2.25"), FAILS, FAILS]),
        ([7.0, 2.5, -math.inf], "string", ["7", "2.5", "-Infinity"]),
        ([1.0, None], "boolean", [FAILS, None]),
        ([2**53, 2**53 + 1, 2**63 - 1], "double", [2.0**53, FAILS, FAILS]),
        ([5, 10**18], "decimal", [Decimal(5), FAILS]),
        ([0, 1, 2], "boolean", [False, True, FAILS]),
        ([86_400_001, -1, 2**62], "date", [date(1970, 1, 2), date(1969, 12, 31), FAILS]),
        ([Decimal("3.500"), Decimal("3.501")], "decimal", [Decimal("3.5"), FAILS]),
        ([Decimal("3.0"), Decimal("3.5")], "int", [3, FAILS]),
        ([True], "string", ["true"]),
        ([True], "int", [FAILS]),
        ([date(2024, 3, 9)], "date-time", [utc(2024, 3, 9)]),
        ([datetime(2024, 3, 9, 7, 5, 0, 1000)], "string", ["2024-03-09T07:05:00.001Z"]),
        ([time(7, 5)], "string", ["07:05:00"]),
        ([b"ok", b"\xff"], "string", ["ok", FAILS]),
        ([[1], None], "string", [FAILS, None]),
        ([None], "date", [None]),
    ],
)
def test_typed_values_follow_the_table(values, kind, expected):
    assert converted(values, kind) == expected


def test_nanoseconds_are_not_dropped():
    source = pl.Series([1000, 1001]).cast(pl.Datetime("ns", "Asia/Tokyo"))
    assert converted(source, "date-time") == [utc(1970, 1, 1, 0, 0, 0, 1), FAILS]


def test_nested_values_convert_by_element():
    line = Field(EACH, Kind.OBJECT, children=(Field("n", Kind.INT), Field("new", Kind.DATE)))
    field = Field("x", Kind.MAP, item=Field(EACH, Kind.ARRAY, item=line))
    shape = pl.Map(pl.String, pl.List(pl.Struct({"n": pl.String})))
    rows = [None, {}, {"a": [{"n": "1"}, None], "b": None, "c": []}, {"a": [{"n": "x"}]}]

    assert converted(rows, field, shape) == [
        None,
        {},
        {"a": [{"n": 1, "new": None}, None], "b": None, "c": []},
        FAILS,
    ]


def test_values_survive_being_spelt_as_text():
    rng = random.Random(1)
    samples = {
        "long": [rng.randint(-(2**63), 2**63 - 1) for _ in range(300)],
        "double": [rng.uniform(-1, 1) * 10.0 ** rng.randint(-320, 300) for _ in range(300)],
        "decimal": [Decimal(rng.randint(-(10**19), 10**19)) / 100 for _ in range(300)],
        "date-time": [
            utc(1, 1, 1) + timedelta(microseconds=rng.randrange(3 * 10**17)) for _ in range(300)
        ],
    }
    for kind, values in samples.items():
        assert converted(converted(values, "string"), kind) == values
