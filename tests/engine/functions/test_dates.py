import json
import random
from calendar import monthrange
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from forebay.engine.errors import DefinitionError
from forebay.engine.formats.base import Format
from forebay.engine.plan import Plan
from forebay.engine.transform import Transform
from tests.engine.functions.calculating import FAILS, calculate

ZONES = ["Europe/Berlin", "America/New_York", "Asia/Kolkata", "Australia/Lord_Howe", "UTC"]
FULL = "yyyy-MM-dd'T'HH:mm:ssXXX"


def utc(text):
    return text if text in (None, FAILS) else datetime.fromisoformat(text).replace(tzinfo=UTC)


def instants(count, first=1972, last=2400):
    rng = random.Random(7)
    start, end = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) for year in (first, last))
    return [datetime.fromtimestamp(rng.randrange(start, end), UTC) for _ in range(count)]


def test_with_no_pattern_the_first_usual_spelling_that_fits_is_read():
    cases = {
        "2024-03-09T09:05:00+02:00": "2024-03-09T07:05",
        "2024-03-09T09:05:00-0230": "2024-03-09T11:35",
        "2024-03-09 07:05": "2024-03-09T07:05",
        "2024-03-09T07:05Z": "2024-03-09T07:05",
        "2024-03-09T07:05:01.5+01": "2024-03-09T06:05:01.5",
        "2024-03-09T07:05:01.123456000Z": "2024-03-09T07:05:01.123456",
        **dict.fromkeys(
            (
                *("2024-03-09", "2024/03/09", "2024.03.09", "2024-Mar-09", "20240309"),
                *("03-09-2024", "03092024", "3/09/2024", "09.3.2024", "09.Mar.2024", "09-MAR-2024"),
            ),
            "2024-03-09",
        ),
        "3/09/2024 12:05:00 AM": "2024-03-09T00:05",
        "09.3.2024 01:05:00 PM": "2024-03-09T13:05",
        "1700000000000": "2023-11-14T22:13:20",
        "0001-01-01": "0001-01-01",
        "9999-12-31T23:59:59Z": "9999-12-31T23:59:59",
        None: None,
        **dict.fromkeys(
            (
                *("", "soon", "2023-02-29", "2024-03-09x", " 2024-03-09", "13/01/2024", "24-03-09"),
                *("2024-03-09T24:00", "2024-03-09T23:59:60Z", "2024-03-09T07:05:01.1234567Z"),
                *("2024-03-09T07:05:00+19:00", "9999-12-31T23:00:00-05:00", "0000-01-01"),
            ),
            FAILS,
        ),
    }
    # The first row picks the quick layout, which must not change any result.
    for first in (0, 1, 2, 5, 6):
        texts = [list(cases)[first], *cases]
        assert calculate("date(s)", s=texts) == [utc(cases[text]) for text in texts]


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("dd/MM/yy", "09/03/99", "2099-03-09"),
        ("dd/MM/yyyy", "09/03/24", FAILS),
        ("dd/MM/yyyy", "9/03/2024", FAILS),
        ("dd.MM.yyyy", "09x03x2024", FAILS),
        ("dd/MM/yyyy HH:mm", "09/03/0987 23:59", "0987-03-09T23:59"),
        ("d/M/y", "9/3/2024", "2024-03-09"),
        ("yyyy-MM", "2024-03", "2024-03-01"),
        ("yyyy 'Q'q", "2024 Q3", "2024-07-01"),
        ("yyyy-MM Q", "2024-03 2", FAILS),
        ("LLLL d, yyyy G", "September 9, 2024 AD", "2024-09-09"),
        ("MMM d, yyyy G", "Sep 9, 2024 BC", FAILS),
        ("MMM d yyyy", "September 9 2024", FAILS),
        ("EEE yyyy-MM-dd", "Sun 2024-03-09", FAILS),
        ("YYYY-'W'ww-u", "2020-W53-5", "2021-01-01"),
        ("YYYY-'W'ww", "2025-W01", "2024-12-30"),
        ("YYYY-'W'ww-u", "2021-W53-1", FAILS),
        ("yyyy-DDD", "2024-366", "2024-12-31"),
        ("yyyy-DDD", "2023-366", FAILS),
        ("yyyy-MM F EEEE", "2024-11 4 Thursday", "2024-11-28"),
        ("yyyy-MM F EEEE", "2024-11 5 Thursday", FAILS),
        ("yyyy kk", "2024 24", "2024-01-01"),
        ("yyyy kk", "2024 00", FAILS),
        ("yyyy K a", "2024 0 pm", "2024-01-01T12:00"),
        ("yyyy h a", "2024 13 PM", FAILS),
        ("yyyy hh:mm", "2024 12:30", FAILS),
        ("yyyy HH a", "2024 13 AM", FAILS),
        ("yyyy ss.SSS", "2024 01.042", "2024-01-01T00:00:01.042"),
        ("yyyy ss.SSSSSS", "2024 01.000042", "2024-01-01T00:00:01.000042"),
        ("yyyy h 'o''clock' ''", "2024 5 o'clock '", "2024-01-01T05:00"),
        ("yyyy HH z", "2024 10 PST", "2024-01-01T18:00"),
        ("yyyy HH z", "2024 10 IST", FAILS),
        ("yyyy HH O", "2024 10 GMT+5", "2024-01-01T05:00"),
        ("yyyy HH XX", "2024 10 +05:30", FAILS),
        ("yyyy HH VV", "2024 10 Mars/Olympus", FAILS),
        ("yyyy-MM-dd HH:mm VV", "2024-03-31 02:30 Europe/Berlin", FAILS),
        ("yyyy-MM-dd HHXXX VV", "2024-10-27 02+01:00 Europe/Berlin", "2024-10-27T01:00"),
        ("yyyy-MM-dd HHXXX VV", "2024-10-27 02+05:00 Europe/Berlin", FAILS),
    ],
)
def test_a_pattern_is_read_strictly(pattern, text, expected):
    assert calculate(f"date(s, {json.dumps(pattern)})", s=[text, None]) == [utc(expected), None]


def test_each_letter_is_written_in_the_values_own_zone():
    letters = {
        "G y yy yyyyy Y": "AD 2021 21 02021 2020",
        "Q qq M MM MMM MMMM L LLL": "1 01 1 01 Jan January 1 Jan",
        "w W D DDD d F E EEEE u": "53 1 3 003 3 1 Sun Sunday 7",
        "a H k K h hh m mm s S SSS SSSSSS": "AM 0 24 0 12 12 5 05 9 42 042 042000",
        "z Z X XX XXX VV O OOOO": "IST +0530 +05 +0530 +05:30 Asia/Kolkata GMT+5:30 GMT+05:30",
        "'at' HH'h' '' 100%": "at 00h ' 100%",
    }
    moment = 'zone_date_to_zone(date("2021-01-02T18:35:09.042Z"), "Asia/Kolkata")'
    assert calculate(f"format({moment}, p)", p=list(letters)) == list(letters.values())
    texts = ["2024-01-01T00:00Z", "2024-01-01T00:00+05:00", None]
    assert calculate('format(date(s), "z Z X XXX VV O")', s=texts) == [
        "UTC +0000 Z Z UTC GMT",
        "+05:00 +0500 +05 +05:00 +05:00 GMT+5",
        None,
    ]


@pytest.mark.parametrize(
    "source",
    [
        'date(s, "yyyy-MM-ddTHH")',
        'date(s, "yyyy \'open")',
        'date(s, "YYYY-MM-dd")',
        'date(s, "HH:mm")',
        'format(s, "XXXX")',
        'format(s, "V")',
        'dformat(s, "")',
        f'format(s, "{"y" * 201}")',
        'date_part("fortnight", s)',
        'set_date_part("week", 1, s)',
        "now(s)",
    ],
)
def test_a_bad_pattern_or_part_is_refused_at_save(source):
    with pytest.raises(DefinitionError, match="at character 1"):
        calculate(source, s=["x"])


@pytest.mark.parametrize(
    ("source", "given", "expected"),
    [
        ('date("2024-03-09", x)', ["yyyy-dd-MM", None, "?T"], ["2024-09-03", "2024-03-09", FAILS]),
        ("date(x)", [0, -1000, 2**62], ["1970-01-01", "1969-12-31T23:59:59", FAILS]),
        ("date(x * 1000)", ["86400", "0.0001"], ["1970-01-02", FAILS]),
        ('date(x, "yyyyMMdd")', [20240309], ["2024-03-09"]),
        ("date(x)", [date(2024, 3, 9)], ["2024-03-09"]),
        ("date(x)", [True], [FAILS]),
        ('zone_date_to_zone(x, "Mars/Olympus")', ["2024-03-09", None], [FAILS, None]),
        ('make_date_time(x, 1, 1, 0, 0, 0, 0, "*")', [2024], [FAILS]),
        ('date(x, null, date("2001-01-01"))', [None, "bad"], ["2001-01-01", FAILS]),
        ('date(x, "yyyy", date("bad"))', ["2024", None], ["2024-01-01", FAILS]),
        (
            'zone_date_to_zone("2024-03-09", x)',
            ["EST", "No/Where", None],
            ["2024-03-09", FAILS, None],
        ),
        ("zone_date_to_utc(x)", ["2024-03-09T02:00+02:00", "03/09/2024"], ["2024-03-09", FAILS]),
        ('set_date_part("YEAR", x, "2024-02-29")', [2023, 0, None], ["2023-02-28", FAILS, None]),
        ('set_date_part("day", x, "2024-02-01")', [29, 30, 0], ["2024-02-29", FAILS, FAILS]),
        (
            'set_date_part(x, 24, "2024-02-01")',
            ["mi", "hour", "x"],
            ["2024-02-01T00:24", FAILS, FAILS],
        ),
        (
            'set_date_part("s", x, "2024-02-01 00:00:01.25")',
            [9, 2**62],
            ["2024-02-01T00:00:09.25", FAILS],
        ),
        (
            'make_timestamp(2024, 2, x, 0, 0, 0, 1999, "Z")',
            [1, 30],
            ["2024-02-01T00:00:00.000001", FAILS],
        ),
        ('make_timestamp(2024, 2, 1, 0, 0, 0, x, "UTC")', [-1, 10**9], [FAILS, FAILS]),
    ],
)
def test_arguments_from_the_row_give_a_value_or_fail_that_row(source, given, expected):
    assert calculate(source, x=given) == list(map(utc, expected))


def test_a_skipped_time_fails_and_a_repeated_one_keeps_its_offset():
    made = f'format(make_date_time(2024, mo, d, 2, 30, 0, 0, "Europe/Berlin"), "{FULL}")'
    assert calculate(made, mo=[3, 10], d=[31, 27]) == [FAILS, "2024-10-27T02:30:00+02:00"]
    changed = 'set_date_part(part, n, zone_date_to_zone(date(s), "Europe/Berlin"))'
    assert calculate(
        f'format({changed}, "{FULL}")',
        s=["2024-10-27T01:30Z", "2024-10-27T00:30Z", "2024-03-31T00:30Z", "2024-01-15T11:00Z"],
        part=["minute", "minute", "hour", "month"],
        n=[5, 5, 2, 7],
    ) == [
        "2024-10-27T02:05:00+01:00",
        "2024-10-27T02:05:00+02:00",
        FAILS,
        "2024-07-15T12:00:00+02:00",
    ]


def test_date_times_compare_by_instant_and_keep_their_zone_through_a_choice():
    row = {"a": ["2024-03-09T09:00+02:00"], "b": ["2024-03-09T07:00Z"], "t": [utc("2024-03-09")]}
    assert calculate("date(a) == date(b) && date(a) <= b && date(a) > t", **row) == [True]
    assert calculate('"at " + date(a)', **row) == ["at 2024-03-09T07:00:00Z"]
    assert calculate('format(coalesce(null, date(a), t), "HH")', **row) == ["09"]
    assert calculate('date_part("hour", iif(true, date(a), now()))', **row) == [9]


def test_date_times_convert_to_fields_and_now_is_one_value_for_a_load():
    kinds = {"day": "date", "at": "date-time", "text": None, "now": "date-time", "ms": None}
    fields = {n: {"type": "string"} | ({"format": f} if f else {}) for n, f in kinds.items()}
    sources = dict.fromkeys(kinds, "date(s)") | {"now": "now()", "ms": "timestamp()"}
    rules = [{"sourceType": "EXPRESSION", "source": sources[n], "destination": n} for n in kinds]
    transform = Transform(Plan({"type": "object", "properties": fields}, rules, Format()))
    [first] = transform.apply(pl.DataFrame({"s": ["2024-03-09T01:00+02:00"]}))
    [later] = transform.apply(pl.DataFrame({"s": [0, 1]}))
    day, at, text, now, ms = (first.records[name].item() for name in kinds)
    assert (day, at, text) == (date(2024, 3, 8), utc("2024-03-08T23:00"), "2024-03-08T23:00:00Z")
    assert later.records["now"].to_list() == [now, now]
    assert utc("1970-01-01") + timedelta(milliseconds=int(ms)) == now


def test_parts_agree_with_python_under_every_name():
    rng = random.Random(1)
    moments = instants(300) + [utc(f"{y}-01-0{d}") for y in range(2015, 2030) for d in (1, 2, 3)]
    moments = [
        m.astimezone(timezone(timedelta(minutes=rng.randrange(-48, 56) * 15))) for m in moments
    ]
    parts = {
        "year yyyy YY": lambda m: m.year,
        "quarter qq q": lambda m: (m.month + 2) // 3,
        "month mm M": lambda m: m.month,
        "dayofyear dy y": lambda m: m.timetuple().tm_yday,
        "day dd d": lambda m: m.day,
        "week ww w": lambda m: m.isocalendar().week,
        "weekday dw": lambda m: m.isoweekday(),
        "hour hh hh24": lambda m: m.hour,
        "hh12": lambda m: int(f"{m:%I}"),
        "minute mi n": lambda m: m.minute,
        "second ss s": lambda m: m.second,
        "millisecond ms sss": lambda m: 0,
    }
    rows = [(n, m.isoformat(), parts[k](m)) for k in parts for n in k.split() for m in moments]
    names, texts, expected = map(list, zip(*rows, strict=True))
    assert calculate("date_part(p, date(s))", p=names, s=texts) == expected


def test_zones_agree_with_zoneinfo_however_far_ahead():
    moments = instants(1000) + instants(500, 2400, 9999)
    zones = ZONES * 300
    local = [moment.astimezone(ZoneInfo(zone)) for moment, zone in zip(moments, zones, strict=True)]
    written = calculate(
        'format(zone_date_to_zone(t, z), "yyyy-MM-dd HH:mm:ss Z")', t=moments, z=zones
    )
    assert written == [f"{moment:%Y-%m-%d %H:%M:%S %z}" for moment in local]
    walls = [f"{moment:%Y-%m-%d %H:%M:%S} {moment.tzinfo}" for moment in local]
    first = [moment.replace(fold=0).astimezone(UTC) for moment in local]
    assert calculate('date(s, "yyyy-MM-dd HH:mm:ss VV")', s=walls) == first


def test_a_new_month_agrees_with_python():
    moments, months = instants(600), list(range(1, 13)) * 50
    expected = [
        moment.replace(month=month, day=min(moment.day, monthrange(moment.year, month)[1]))
        for moment, month in zip(moments, months, strict=True)
    ]
    assert calculate('set_date_part("month", n, t)', t=moments, n=months) == expected


@pytest.mark.parametrize(
    "pattern",
    [
        FULL,
        "yyyyMMddHHmmss",
        "EEEE, MMMM d, y h:m:s a",
        "YYYY ww u k m s Z",
        "y D K a m s O",
        "y M F E H m s X",
        "y M W u H m s z",
    ],
)
def test_what_a_pattern_writes_it_reads_back(pattern):
    moments = instants(400)
    milliseconds = [int(moment.timestamp()) * 1000 for moment in moments]
    assert calculate(f'date(dformat(ms, "{pattern}"), "{pattern}")', ms=milliseconds) == moments
