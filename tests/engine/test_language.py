import json
import random
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

from forebay.engine.errors import Code, DefinitionError
from forebay.engine.prep.catalog import catalog, manual
from forebay.engine.prep.evaluation import Evaluator
from forebay.engine.prep.registry import FUNCTIONS
from tests.engine.loading import (
    BOOLEAN,
    INTEGER,
    MONEY,
    TEXT,
    array,
    calculated,
    map_of,
    obj,
    rule,
    run,
)

FAILS = "<fails>"
# Model-written, from the language's description.
CASES = [json.loads(line) for line in (Path(__file__).parent / "expressions.jsonl").open()]


def evaluate(source, *rows):
    results = Evaluator(source).evaluate(rows or [{}])
    return [FAILS if result.warning else json.loads(result.json) for result in results]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["expression"])
def test_conformance(case):
    if case.get("expect_invalid"):
        with pytest.raises(DefinitionError):
            Evaluator(case["expression"])
    else:
        assert evaluate(case["expression"], case["row"]) == [case.get("expect", FAILS)]


@pytest.mark.parametrize("example", {f.example[0]: f.example for f in FUNCTIONS.values()}.values())
def test_each_example_gives_its_stated_result(example):
    assert evaluate(example[0]) == [example[1]]


def test_the_manual_is_current():
    assert (Path(__file__).parents[2] / "docs/functions.md").read_text() == manual()
    assert next(f.aliases for f in catalog() if f.name == "lower") == ("lcase",)


@pytest.mark.parametrize(
    ("source", "values", "expected"),
    [
        (
            "a + b",
            [(3, 1), ("3", 1), (0.1, 0.2), (True, 1), (None, "x"), ([1], "x")],
            [4, "31", 0.3, FAILS, None, FAILS],
        ),
        (
            "a < b",
            [(9, 10), ("9", "10"), ("9", 10), ("x", 1), ("x", None), ([], [])],
            [True, False, True, FAILS, False, FAILS],
        ),
        (
            "a == b",
            [(1, 1.0), ("x", 1), (None, None), ([1], [1]), ("[1]", [1]), (True, "true")],
            [True, False, True, True, False, True],
        ),
        ("a / b", [(3, 10), (1, 3), (0.3, 0.1), (1.5, 0), (None, 0)], [0.3, 1 / 3, 3, FAILS, None]),
        ("a % b", [(-5.5, 2), (5, -3), (0.3, 0.1)], [-1.5, 2, 0]),
        ("a ? 1 : b", [(True, "x"), (None, "x"), (False, [2])], [1, "x", [2]]),
        (
            "[a, b, 1 + 1]",
            [(1, "1"), ({"k": [None]}, None)],
            [[1, "1", 2], [{"k": [None]}, None, 2]],
        ),
        (
            "a[b]",
            [([4, 5], 1), ({"k": 2}, "k"), ([4], 9), ([4], -1), (None, 0)],
            [5, 2, None, FAILS, None],
        ),
        ("a.get(b)", [({"k": 2}, "k"), ({}, "k"), (None, "k"), (5, "k")], [2, None, None, FAILS]),
        ("a[*].x", [([{"x": 1}, {}, None], 0), (None, 0)], [[1, None, None], None]),
        (
            "is_empty(a)",
            [(None, 0), ("", 0), ({}, 0), (0, 0), ("[]", 0)],
            [True, True, True, False, False],
        ),
        ("size_of(a)", [("é🙂", 0), ({"k": None}, 0), ([], 0), (None, 0)], [2, 1, 0, None]),
        ("to_object(a, 1, b, 'x')", [(7, True), ("k", "k")], [{"7": 1, "true": "x"}, {"k": 1}]),
        (
            "arrays_to_object(a, b, 'n', [1])",
            [("k", [5, 6])],
            [[{"k": 5, "n": 1}, {"k": 6, "n": None}]],
        ),
        (
            "str_to_object(a, b)",
            [("k:1,k:2, :3", None), ("k=a=b", "="), (None, "=")],
            [{"k": "1"}, {"k": "a=b"}, None],
        ),
        (
            "map_get_values(a, b)",
            [({"x": 1, "y": 2}, ["y", "z"]), ({"x": 1}, "z"), (None, "x")],
            [{"y": 2}, {}, None],
        ),
        ("add_to_map(a, b)", [(None, {"k": 1}), ({"k": 2}, {"k": 1})], [{"k": 1}, {"k": 2}]),
        ("object_to_map(a, b)", [("k", 1), ([{"n": 1}, {}], "n")], [{"k": 1}, {"1": {"n": 1}}]),
        (
            "max(a, b)",
            [(9, 10), ("9", "10"), ("10", 9), ("x", 1), (None, None)],
            [10, "9", 10, FAILS, None],
        ),
        ("min(a)", [([], 0), ([None, 2, 1.5], 0), (4, 0)], [None, 1.5, 4]),
        ("first(a)", [([None, 1], 0), ([], 0), ("x", 0)], [None, None, "x"]),
        ("coalesce(a)", [([None, ""], 0)], [""]),
        ("add_to_array(a, b)", [(None, 1), ([1], [2]), (1, 1)], [[1], [1, [2]], FAILS]),
        ("join('-', a)", [([1, True, None, "x"], 0), ([], 0), ([[1]], 0)], ["1-true-x", "", FAILS]),
        (
            "decode(a, 1, 'one', null, 'none', 1 / b, 'x', 0)",
            [("1", 0), (None, 0), (2, 0), (2, 1)],
            ["one", "none", FAILS, 0],
        ),
        (
            "to_bigint(a)",
            [("9007199254740993.9", 0), ("1e3", 0), ("1e19", 0), (True, 0), ("", 0)],
            [9007199254740993, 1000, FAILS, FAILS, FAILS],
        ),
        ("to_float(a)", [("NaN", 0), (" 2 ", 0), (None, 0)], [FAILS, 2, None]),
        (
            "json_to_object(a)",
            [('{"k":1,"k":2}', 0), ("null", 0), ("NaN", 0), ("[" * 9999, 0)],
            [{"k": 1}, None, FAILS, FAILS],
        ),
        (
            "date(a)",
            [(20240309, 0), ("20240309", 0)],
            ["1970-01-01T05:37:20.309Z", "2024-03-09T00:00:00Z"],
        ),
        (
            "max(date(a), date(b))",
            [("2024-01-01T12:00+05:00", "2024-01-01T08:00Z")],
            ["2024-01-01T08:00:00Z"],
        ),
        ("is_set('a.x')", [({"x": 0}, 0), ({"x": None}, 0), (5, 0)], [True, False, False]),
        ("{'e': {}, 'l': [], 'n': null}", [(0, 0)], [{"e": {}, "l": [], "n": None}]),
    ],
)
def test_each_row_is_taken_by_its_own_types(source, values, expected):
    rows = [{"a": a, "b": b} for a, b in values]
    assert evaluate(source, *rows) == expected
    assert evaluate(source, rows[-1]) == expected[-1:]


def test_short_decimals_are_calculated_exactly():
    rng = random.Random(1)
    pairs = [[Decimal(rng.randint(-(10**6), 10**6)) / 100 for _ in "ab"] for _ in range(500)]
    rows = [{"a": str(a), "b": str(b)} for a, b in pairs]
    assert evaluate("a * b - a", *rows) == [float(a * b - a) for a, b in pairs]


def test_a_uuid_is_new_for_each_row_and_call(tmp_path):
    mapping = [calculated("uuid()", "a"), calculated("uuid()", "b")]
    records = run(tmp_path, obj(a=TEXT, b=TEXT), "x\n1\n2\n", mapping=mapping).records()
    drawn = {value for record in records for value in record.values()}
    assert len(drawn) == 4
    assert {value[14] for value in drawn} == {"4"}


def test_an_expression_that_multiplies_itself_is_refused():
    source = "a"
    for _ in range(12):
        source = f"decode({source}, 1, 1, 2, 2, 3, 3)"
    with pytest.raises(DefinitionError, match="at most 10,000 steps"):
        Evaluator(source)


def landed(tmp_path, content, source, field):
    loaded = run(tmp_path, obj(out=field), content, mapping=[calculated(source, "out")])
    assert loaded.errors() == []
    return [record["out"] for record in loaded.records()]


ROW = {
    "qty": 3,
    "price": 19.99,
    "m": {"hue": "teal", "n": 2},
    "lines": [{"k": "a", "n": 9}, {"k": "b", "n": 10}],
}


@pytest.mark.parametrize(
    "content", [[ROW], [ROW] * 50, pl.DataFrame([ROW])], ids=["one", "many", "parquet"]
)
@pytest.mark.parametrize(
    ("source", "field", "expected"),
    [
        ("qty + 1", INTEGER, 4),
        ("price * qty", MONEY, "59.97"),
        ("max(lines[*].n)", INTEGER, 10),
        ("size_of(lines) + size_of(m)", INTEGER, 4),
        ("m != null && lines[0].n < lines[1].n", BOOLEAN, True),
        ("last(lines).k", TEXT, "b"),
        ("get_keys(m)", array(TEXT), ["hue", "n"]),
        ("add_to_map(m, {'q': qty})", map_of(TEXT), {"hue": "teal", "n": "2", "q": "3"}),
        ("array_to_map(lines, 'k')", map_of(obj(n=INTEGER)), {"a": {"n": 9}, "b": {"n": 10}}),
        ("arrays_to_object('x', lines[*].n)", array(obj(x=INTEGER)), [{"x": 9}, {"x": 10}]),
    ],
)
def test_a_load_sees_the_sources_types(tmp_path, content, source, field, expected):
    assert landed(tmp_path, content, source, field) == [expected] * len(content)


def test_cells_of_a_table_are_text(tmp_path):
    text = 'p,q,j\n19.99,3,"{""w"": [1], ""t"": ""x""}"\n'
    assert landed(tmp_path, text, "p * q", MONEY) == ["59.97"]
    assert landed(tmp_path, text, "q + 1", TEXT) == ["31"]
    assert landed(tmp_path, text, "json_to_object(j)", obj(w=array(INTEGER), t=TEXT)) == [
        {"w": [1], "t": "x"}
    ]


def test_a_column_may_change_type_from_row_to_row(tmp_path):
    rows = [{"a": 3}] * 200 + [{"a": "3"}, {"a": 2.5}, {}] * 20
    assert landed(tmp_path, rows, "a + 1", TEXT) == ["4"] * 200 + ["31", "3.5", None] * 20


def test_a_pass_through_of_the_wrong_shape_fails_though_an_expression_reads_it_whole(tmp_path):
    mapping = [rule("a.x", "x"), calculated("a == 1", "one")]
    loaded = run(tmp_path, obj(x=TEXT, one=BOOLEAN), [{"a": {"x": 1.5}}, {"a": 1}], mapping=mapping)
    assert loaded.records() == [{"x": "1.5", "one": False}]
    assert loaded.errors() == [[(Code.TYPE, "x")]]


@pytest.mark.parametrize(
    "source", ["__import__('os')", "open('notes.txt')", "a.__class__()", "a; b", "eval('1')"]
)
def test_only_the_languages_own_functions_can_be_called(source):
    with pytest.raises(DefinitionError, match="at character"):
        Evaluator(source)


@pytest.mark.parametrize(
    "source",
    [
        "arrays_to_object(lpad(a, 9000, 'k'), explode(lpad(a, 9000, ',')))",
        "str_to_object(lpad(a, 1000000, ','))",
    ],
)
def test_a_huge_array_or_map_fails_before_it_is_made(source):
    assert evaluate(source, {"a": "x"}) == [FAILS]


def test_a_decimal_too_long_for_a_double_fails_its_row(tmp_path):
    mapping = [calculated("a * 1", "out")]
    loaded = run(tmp_path, obj(out=MONEY), "a\n12345678901234567.89\n", mapping=mapping)
    assert loaded.errors() == [[(Code.MAPPING, "out")]]


def test_get_values_agrees_with_the_whole_parse():
    rng = random.Random(2)
    rows = [{"s": "".join(rng.choices("kk==&& x\n", k=9))} for _ in range(500)]
    whole = evaluate("str_to_object(s, '=', '&').k", *rows)
    assert evaluate("get_values(s, 'k', '=', '&')", *rows) == whole
    assert any(whole)
