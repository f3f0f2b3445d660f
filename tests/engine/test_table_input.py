"""A table's rows, as a scan spells them, on the data path."""

import json
import threading
import time
from dataclasses import replace

import polars as pl
import pytest

from forebay.engine.corrections import Cell
from forebay.engine.drift import retyped_fields
from forebay.engine.errors import Code, DefinitionError, LoadError
from forebay.engine.extension import find_extension
from forebay.engine.formats.base import POSITION, Format
from forebay.engine.formats.preview import preview
from forebay.engine.formats.tables import table_input
from forebay.engine.lake import Lake
from forebay.engine.load import dry_run, load, preview_mapping
from forebay.engine.pipeline import Pipeline
from forebay.engine.plan import Plan
from forebay.engine.prep.mapping import by_name, check_mapping
from forebay.engine.quarantine import failed_rows
from forebay.engine.replay import replay, replay_plan
from forebay.engine.schema.declared import exact_copies, schema_of
from forebay.engine.schema.parse import parse_schema
from forebay.engine.schema.settle import settle_format
from forebay.engine.sql_types import SqlColumn, SqlKind
from tests.engine.loading import (
    BOOLEAN,
    DATE,
    DOUBLE,
    INSTANT,
    INTEGER,
    KEY,
    MONEY,
    TEXT,
    Loaded,
    array,
    calculated,
    map_of,
    obj,
    rule,
)

FAILS = object()


def column(kind, name="x"):
    """As in `decimal(12,2)` or `integer[]`."""
    stem, _, digits = kind.removesuffix("[]").rstrip(")").partition("(")
    sizes = map(int, digits.split(",")) if digits else ()
    return SqlColumn(name, kind, SqlKind(stem), kind.endswith("[]"), *sizes)


def table(kinds, *chunks):
    columns = [column(kind, name) for name, kind in kinds.items()]
    schema = dict.fromkeys(kinds, pl.String)
    frames = [pl.DataFrame(rows, schema, orient="row") for rows in chunks]
    return table_input("/s/t", 1, columns, lambda: (frame.clone for frame in frames))


def plan_for(schema, mapping=None, **format):
    root = parse_schema(schema)
    rules = check_mapping(mapping or by_name(root, None), root, is_table=True)
    return Plan(schema, rules, Format("table", **format))


def place(path, folder):
    return {"batch": 7, "lake": Lake(str(path)), "folder": folder, "key": KEY, "progress": print}


def loaded(path, plan, input):
    outcome = load(plan, {1: input}, **place(path, "batch"))
    return Loaded(Lake(str(path)), parse_schema(plan.schema), outcome)


def replayed(path, plan, first, corrections=None):
    files = [file.key for file in first.outcome.quarantine]
    outcome = replay(plan, files, corrections=corrections, **place(path, "again"))
    return Loaded(first.lake, parse_schema(plan.schema), outcome)


def value_of(kind, text, field, source=None, **format):
    mapping = [calculated(source, "x")] if source else None
    plan = plan_for(obj(x=field), mapping, **format)
    row, null = preview_mapping(plan, table({"x": kind}, [[text], [None]]))
    assert source or null == {"record": {"x": None}, "errors": []}
    return FAILS if row["errors"] else row["record"]["x"]


@pytest.mark.parametrize(
    ("kind", "text", "field", "expected"),
    [
        ("text", "", TEXT, ""),
        ("text", "NA", TEXT, "NA"),
        ("text", "NA", INTEGER, FAILS),
        ("text", "", INTEGER, FAILS),
        ("text", "NULL", DATE, FAILS),
        ("text", " 42", INTEGER, 42),
        ("integer(20)", "18446744073709551615", INTEGER, FAILS),
        ("integer(20)", "9223372036854775807", INTEGER, 9223372036854775807),
        ("integer(19)", "9007199254740993", DOUBLE, FAILS),
        ("integer(3)", "1", BOOLEAN, True),
        ("integer(3)", "2", BOOLEAN, FAILS),
        ("integer(10)", "1700000000", INSTANT, FAILS),
        ("decimal(8,3)", "1.230", MONEY, "1.23"),
        ("decimal(8,3)", "1.239", MONEY, FAILS),
        ("decimal(8,3)", "1.230", TEXT, "1.230"),
        ("decimal(8,3)", "2.000", INTEGER, 2),
        ("decimal(8,3)", "NaN", MONEY, FAILS),
        ("decimal", "12345678901234567.89", DOUBLE, FAILS),
        ("float", "1e+20", MONEY, "100000000000000000000.00"),
        ("float", "-Infinity", DOUBLE, "-Infinity"),
        ("float", "NaN", INTEGER, FAILS),
        ("float", "2.5", INTEGER, FAILS),
        ("boolean", "f", TEXT, "false"),
        ("boolean", "t", DATE, FAILS),
        ("date", "0001-01-01", DATE, "0001-01-01"),
        *(
            ("date", text, DATE, FAILS)
            for text in ("0000-00-00", "0000-01-01", "infinity", "0044-03-15 BC", "12345-01-01")
        ),
        ("date", "0000-00-00", TEXT, "0000-00-00"),
        ("local-time", "9999-12-31 23:59:59.999999", INSTANT, "9999-12-31T23:59:59.999999Z"),
        ("local-time", "0000-01-01 00:00:00", INSTANT, FAILS),
        ("local-time", "2029-02-30 00:00:00", INSTANT, FAILS),
        ("instant", "2031-04-09 10:15:00.5+00", TEXT, "2031-04-09T10:15:00.500Z"),
        ("instant", "0044-03-15 10:15:00+00 BC", INSTANT, FAILS),
        ("instant", "-infinity", TEXT, "-infinity"),
        ("binary", "12", INTEGER, FAILS),
        ("integer[]", '["1",null]', array(INTEGER), [1, None]),
        ("integer[]", "[]", array(INTEGER), []),
        ("integer[]", '[["1"],["2"]]', array(INTEGER), FAILS),
        ("integer[]", '["1"]', INTEGER, FAILS),
        ("text[]", '[["a"]]', array(TEXT), FAILS),
        ("text[]", '[["a"]]', TEXT, '[["a"]]'),
        ("text[]", '["", "NULL"]', array(TEXT), ["", "NULL"]),
        ("date[]", '["2031-04-09","infinity"]', array(DATE), FAILS),
        ("json", '{"a": 1.50}', TEXT, '{"a": 1.50}'),
        ("json", "null", TEXT, "null"),
        ("json", '{"a": 1.50}', obj(a=MONEY), {"a": "1.50"}),
        ("json", '{"a": 1, "b": 2}', map_of(INTEGER), {"a": 1, "b": 2}),
        ("json", "[1]", obj(a=MONEY), FAILS),
        ("json", '{"a": [1]}', obj(a=MONEY), FAILS),
        ("json", '{"a": 1, "a": 2}', obj(a=MONEY), FAILS),
        ("json", '1, "b": 2', INTEGER, FAILS),
        ("json", "[" * 5000 + "]" * 5000, array(TEXT), FAILS),
        ("json", "7", INTEGER, 7),
        ("json[]", '["{\\"a\\": 1}"]', array(obj(a=INTEGER)), [{"a": 1}]),
    ],
    ids=lambda value: str(value)[:24] if isinstance(value, str) else "",
)
def test_a_value_fits_exactly_or_fails_its_row(kind, text, field, expected):
    assert value_of(kind, text, field) == expected


@pytest.mark.parametrize(
    ("kind", "text", "source", "field", "expected"),
    [
        ("integer(10)", "2", "x + x", TEXT, "4"),
        ("integer(20)", "18446744073709551615", "coalesce(x, 0)", TEXT, "18446744073709551615"),
        ("decimal(8,2)", "1.10", "x + x", MONEY, "2.20"),
        ("decimal(8,2)", "NaN", "coalesce(x, 0)", MONEY, FAILS),
        ("decimal", "1.10", "x + x", MONEY, "2.20"),
        ("decimal", "1.10", 'concat(x, "")', TEXT, "1.10"),
        ("float", "0.5", "x < 10", BOOLEAN, True),
        ("boolean", "f", "iif(x, 1, 2)", INTEGER, 2),
        ("date", "2031-04-09", 'date_part("month", x)', INTEGER, 4),
        ("date", "0000-00-00", 'date_part("month", x)', INTEGER, FAILS),
        ("date", "0000-00-00", "coalesce(x, null)", DATE, FAILS),
        ("date", "0000-00-00", 'iif(left(x, 4) == "0000", null, x)', DATE, None),
        ("date", "2031-04-09", 'iif(left(x, 4) == "0000", null, x)', DATE, "2031-04-09"),
        ("instant", "2031-04-09 10:15:00+00", 'x > "2031-04-09T12:00+02:00"', BOOLEAN, True),
        ("integer[]", '["1","2"]', "x[0] + x[1]", INTEGER, 3),
        ("integer[]", '[["1"]]', "size_of(x)", INTEGER, FAILS),
        ("json", '{"a": {"b": [5]}}', "x.a.b[0] + 1", INTEGER, 6),
    ],
)
def test_an_expression_sees_a_column_in_its_own_type(kind, text, source, field, expected):
    assert value_of(kind, text, field, source) == expected


@pytest.mark.parametrize(
    ("text", "source", "field", "expected"),
    [
        ("2031-07-01 01:00:00", None, INSTANT, "2031-06-30T23:00:00Z"),
        ("2031-07-01 01:00:00", None, DATE, "2031-07-01"),
        ("2031-07-01 01:00:00", None, TEXT, "2031-07-01 01:00:00"),
        ("2031-03-30 02:30:00", None, INSTANT, FAILS),
        ("2031-03-30 02:30:00", None, DATE, "2031-03-30"),
        ("2031-10-26 02:30:00", None, INSTANT, "2031-10-26T00:30:00Z"),
        ("2500-07-01 12:00:00", None, INSTANT, "2500-07-01T10:00:00Z"),
        ("2031-07-01 01:00:00", 'format(x, "d HH XXX")', TEXT, "1 01 +02:00"),
        ("2031-07-01 01:00:00", "coalesce(x, now())", DATE, "2031-07-01"),
        ("2031-07-01 01:00:00", 'x == "2031-07-01 01:00"', BOOLEAN, True),
    ],
)
def test_a_local_time_is_read_in_the_formats_zone(text, source, field, expected):
    assert value_of("local-time", text, field, source, time_zone="Europe/Oslo") == expected


def test_a_decimal_mark_is_only_for_text_columns(tmp_path):
    input = table({"a": "text", "b": "decimal", "c": "json"}, [["1.234,5", "1.234", "1.234"]])
    plan = plan_for(obj(a=DOUBLE, b=DOUBLE, c=DOUBLE), decimal_mark=",")

    assert loaded(tmp_path, plan, input).records() == [{"a": 1234.5, "b": 1.234, "c": 1.234}]


def test_json_can_be_kept_whole_and_taken_apart_at_once(tmp_path):
    mapping = [rule("doc", "doc"), rule("doc.town", "town")]
    input = table({"doc": "json"}, [['{"town": "Leeds"}'], ["[1]"]])

    done = loaded(tmp_path, plan_for(obj(doc=TEXT, town=TEXT), mapping), input)

    assert done.records() == [{"doc": '{"town": "Leeds"}', "town": "Leeds"}]
    assert [row.values for row in done.failed()] == [{"doc": "[1]"}]


def test_a_mapping_may_reach_into_known_columns_only():
    root = parse_schema(obj(town=TEXT))

    assert check_mapping([rule("doc.town", "town")], root, ["doc"], is_table=True)
    with pytest.raises(DefinitionError, match='no column "dog"'):
        check_mapping([rule("dog.town", "town")], root, ["doc"], is_table=True)


def test_filter_and_warnings_keep_the_databases_spelling():
    mapping = [rule("n", "n"), calculated("coalesce(d, null)", "d")]
    plan = plan_for(obj(n=INTEGER, d=DATE), mapping)
    plan = replace(plan, row_filter="n > 9", allows_warnings=True)
    input = table({"n": "integer", "d": "date"}, [["9", None], ["10", "0000-00-00"]])

    [verdict] = Pipeline(plan, {0: input}).verdicts()

    assert (verdict.skipped.height, verdict.accepted["d"].to_list()) == (1, [None])
    assert [row.values for row in failed_rows(verdict.warned)] == [{"n": None, "d": "0000-00-00"}]


def test_rows_are_numbered_in_order_whichever_chunk_is_parsed_first(tmp_path):
    advanced_on, closed = set(), []

    def chunk(texts, seconds):
        return lambda: time.sleep(seconds) or pl.DataFrame({"x": texts})

    def chunks():
        try:
            for each in (chunk(["1", "a"], 0.05), chunk(["b", "2", "c"], 0)):
                advanced_on.add(threading.current_thread())
                yield each
        finally:
            closed.append(True)

    input = table_input("/s/t", 0, [column("text")], chunks)
    done = loaded(tmp_path, plan_for(obj(x=INTEGER)), input)

    assert [row.position for row in done.failed()] == [2, 3, 5]
    assert (advanced_on, closed) == ({threading.current_thread()}, [True])


def test_a_chunk_that_fails_ends_the_load_and_the_scan(tmp_path):
    closed = []

    def broken():
        raise LoadError(Code.SOURCE, "The connection was lost.")

    def chunks():
        try:
            yield broken
            while True:
                yield pl.DataFrame({"x": ["1"]}).clone
        finally:
            closed.append(True)

    with pytest.raises(LoadError, match="was lost"):
        loaded(tmp_path, plan_for(obj(x=TEXT)), table_input("/s/t", 0, [column("text")], chunks))
    assert closed


def test_a_table_cannot_be_read_as_a_file():
    with pytest.raises(LoadError, match="is a table"):
        preview(table({"x": "text"}), Format())


def test_given_positions_are_kept(tmp_path):
    frame = pl.DataFrame({"x": ["1", "a"], POSITION: [4, 9]})
    input = table_input("/s/t", 0, [column("text")], lambda: (each for each in [frame.clone]))

    _, [failed] = dry_run(plan_for(obj(x=INTEGER)), {0: input}, print)

    assert (failed.position, failed.values) == (9, {"x": "a"})


def test_preview_is_valid_json_with_what_the_database_holds():
    kinds = {"n": "integer(19)", "f": "float", "d": "date", "b": "boolean", "a": "integer[]"}
    rows = [["7", "NaN", "0000-00-00", "t", '["1"]'], ["7300000000000000111", *[None] * 4]]

    shown = json.loads(
        json.dumps(preview(table(kinds, rows), Format("table")).rows, allow_nan=False)
    )

    assert shown[0] == {"n": 7, "f": "NaN", "d": "0000-00-00", "b": True, "a": [1]}
    assert shown[1]["n"] == "7300000000000000111"


def test_new_vanished_and_retyped_columns_show_even_with_no_rows(tmp_path):
    plan = plan_for(obj(id=INTEGER, qty=INTEGER))
    wider = table({"ID": "integer", "qty": "decimal(5,1)", "note": "date"}, [["1", "2.5", None]])

    outcome, _ = dry_run(plan, {0: wider}, print)
    extension = find_extension(plan, [wider], asked={}, others=bool, progress=print)

    assert (outcome.unread, retyped_fields(plan, outcome)) == ({"note"}, {"qty": "qty"})
    assert extension.fields["properties"] == {"note": DATE}
    with pytest.raises(LoadError, match=r'no column "qty"\. Restore it in the table'):
        loaded(tmp_path, plan, table({"id": "integer"}))


def test_replay_sees_the_types_that_the_rows_had(tmp_path):
    kinds = {"n": "integer", "a.b": "decimal(8,3)", "at": "local-time", "doc": "json"}
    input = table(kinds, [["2", "1.239", "2031-07-01 01:00:00", '{"k": 1}']])
    mapping = [
        calculated("n + n", "n"),
        rule(r"${a\.b}", "p"),
        rule("at", "at"),
        rule("doc.k", "k"),
    ]
    fields = {"n": INTEGER, "at": INSTANT, "k": INTEGER}
    before = plan_for(obj(p=MONEY, **fields), mapping, time_zone="Europe/Oslo")
    first = loaded(tmp_path, before, input)

    today = replay_plan(replace(before, schema=obj(p=TEXT, **fields)), before, ())

    assert replayed(tmp_path, today, first).records() == [
        {"p": "1.239", "n": 4, "at": "2031-06-30T23:00:00Z", "k": 1}
    ]


def test_corrections_are_read_as_the_columns_type(tmp_path):
    kinds = {"d": "date", "p": "decimal(8,2)", "b": "boolean", "at": "instant", "a": "integer[]"}
    bad = ["0000-00-00", "1.00", "t", "2031-04-09 10:15:00+00", "[]"]
    plan = plan_for(schema_of([column(kind, name) for name, kind in kinds.items()]))
    first = loaded(tmp_path, plan, table(kinds, [bad] * 5))
    day = {"d": Cell("2031-04-09")}
    changes = {"b": Cell("no"), "at": Cell("2031-04-09T12:00+02:00"), "a": Cell("[1, null]")}
    wrong = [{"p": Cell("1.239")}, {"b": Cell("maybe")}, {"a": Cell('["1", oops')}]
    rows = {(1, number): day | each for number, each in enumerate([changes, *wrong], 1)}

    done = replayed(tmp_path, plan, first, rows)

    assert done.records() == [
        {"d": "2031-04-09", "p": "1.00", "b": False, "at": "2031-04-09T10:00:00Z", "a": [1, None]}
    ]
    assert done.errors() == [[(Code.TYPE, name)] for name in "pbad"]


def test_only_text_columns_need_their_dates_and_numbers_settled():
    kinds = {"day": "text", "price": "decimal(8,3)"}
    plan = plan_for(obj(day=DATE, price=DOUBLE))

    format, questions = settle_format([table(kinds, [["31/01/2031", "1.234"]])], plan)
    unread = table_input("/s/t", 0, [column("date", "day"), column("float", "price")], None)

    assert (format.date_order, format.decimal_mark, questions) == ("dmy", "", [])
    assert settle_format([unread], plan) == (plan.format, [])


@pytest.mark.parametrize(
    ("kind", "digits"),
    [("integer(20)", (20, 0)), ("decimal(3,-2)", (5, 0)), ("decimal(2,5)", (5, 5))],
)
def test_schema_has_room_for_every_declared_digit(kind, digits):
    [field] = parse_schema(schema_of([column(kind)])).children

    assert (field.precision, field.scale) == digits


def test_only_a_field_that_keeps_values_apart_is_an_exact_copy():
    kinds = {"at": "instant", "code": "text", "mail": "text", "id": "integer"}
    mapping = [rule("at", "at"), rule("code", "code"), rule("ID", "who.id")]
    mapping.append(calculated("lower(mail)", "mail"))
    root = parse_schema(obj(at=DATE, code=INTEGER, mail=TEXT, who=obj(id=TEXT)))

    copies = exact_copies([column(kind, name) for name, kind in kinds.items()], mapping, root)

    assert {each.name: field for each, field in copies.items()} == {"id": "who.id"}
