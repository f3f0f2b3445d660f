import hashlib
import random

import polars as pl
import pytest

from forebay.engine.errors import DefinitionError
from forebay.engine.prep.compiler import Compiler
from forebay.engine.prep.sources import readings
from forebay.engine.prep.syntax import parse, quote_name
from forebay.engine.prep.tree import Reference

FAILS = "<fails>"


def evaluate(source, **columns):
    rows = pl.DataFrame(columns or {"_": [0]})
    compiler = Compiler(rows.schema, readings("json"))
    output = compiler.output(parse(source))
    failure = pl.lit(None) if output.failure is None else output.failure
    results = compiler.run(rows).select(value=output.expr, failure=failure)
    return [FAILS if failure else value for value, failure in results.rows()]


@pytest.mark.parametrize(
    ("source", "columns", "expected"),
    [
        (
            "a * 1",
            {"a": ["7300000000000000111", " 2.5", "x", None]},
            ["7300000000000000111", "2.5", FAILS, None],
        ),
        ("a * 2", {"a": [2**62, -(2**62)]}, [FAILS, str(-(2**63))]),
        (
            "a / b",
            {"a": [2**63 - 1, 1, 0, None], "b": [1, 0, 0, 0]},
            [str(2**63 - 1), FAILS, FAILS, None],
        ),
        ("-a % 2", {"a": ["5.5", "-3", "1" + "0" * 19]}, ["-1.5", "1", FAILS]),
        ("a == 12", {"a": ["12.0", "x", None]}, [True, False, False]),
        ("a != b", {"a": ["x", None], "b": pl.Series([None, None], dtype=pl.Int64)}, [True, False]),
        ("a < 12", {"a": ["9", "x", None]}, [True, FAILS, False]),
        ("a == 9007199254740993", {"a": ["9007199254740992"]}, [False]),
        ("a < b", {"a": ["9"], "b": ["10"]}, [False]),
        ("a && 1 / 0 > 1", {"a": ["false", "true", "maybe"]}, [False, FAILS, FAILS]),
        ("coalesce(a, left(b, -1))", {"a": ["x", None], "b": ["y", "y"]}, ["x", FAILS]),
        ("coalesce(left(a, -1), 'z')", {"a": ["x"]}, [FAILS]),
        (
            "a ? 1 : b ? 'two' : 2.5",
            {"a": [True, False, False], "b": [None, True, None]},
            ["1", "two", "2.5"],
        ),
        ("left('kelp', n)", {"n": ["1", "99999999999", "1.5", None]}, ["k", "kelp", FAILS, None]),
        ("right(s, 0) + substr(s, 9, 1)", {"s": ["kelp"]}, [""]),
        ("instr(s, t)", {"s": ["äöü", "ab", None], "t": ["ü", "", "a"]}, [2, 0, None]),
        ("replacestr(s, a, '$1')", {"s": ["a.b", None], "a": [".", "."]}, ["a$1b", None]),
        ("replacestr(s, '.', '$0')", {"s": ["a.b"]}, ["a$0b"]),
        (
            "matches_regex(s, r)",
            {"s": ["ab", "ab", "ab"], "r": ["a|ab", "(", None]},
            [True, FAILS, None],
        ),
        ("extract_regex(s, '(a)|(b)')", {"s": ["b", None]}, [["b", None, "b"], None]),
        ("split(s, '^]-')", {"s": ["a^b]c-d", ""]}, [list("abcd"), []]),
        ("lpad(s, 3, p)", {"s": ["a", "long", None], "p": [None, "x", "x"]}, ["  a", "long", None]),
        ("md5(s, 'us-ascii')", {"s": ["é", None]}, [hashlib.md5(b"?").hexdigest(), None]),
        ("upper(a)", {"a": [["x"], None]}, [FAILS, None]),
        ("[[a], [], [null]]", {"a": ["x"]}, [[["x"], [], [None]]]),
        ("a ? [] : [a]", {"a": [True, False]}, [[], [False]]),
        ("{'x': 1, 'y': 2, 'x': 3}[k]", {"k": ["x", "z"]}, [1, None]),
        ("${a.b}", {"a.b": ["flat", None], "a": [{"b": "1"}, {"b": "2"}]}, ["flat", "2"]),
        ("order or notes", {"order": [False], "notes": [True]}, [True]),
        ("'\\ud83d\\ude42\\d' + é$1", {"é$1": ["!"]}, ["🙂\\d!"]),
    ],
)
def test_edge_cases(source, columns, expected):
    assert evaluate(source, **columns) == expected


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a + sha265(b)", 'at character 5, there is no function "sha265". Did you mean "sha256"'),
        ("lower(a", "at character 8, the expression ends too soon"),
        ("unit price", "at character 6, 'price' is not expected"),
        ("substr(a)", r"substr\(s, start, length\)"),
        ("concat()", r"concat\(values…\)"),
        ("a.lower()", r"write this as lower\(s\)"),
        ("md5(a, 'EBCDIC')", "charset must be one of"),
        ("matches_regex(a, 'a)(b')", "regular expression is not valid"),
        ("1 + " * 1000 + "1", "nest at most"),
        ("a" + " " * 4096, "at most 4,096"),
        ("9223372036854775808", "too large"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_refused_with_its_place(source, message):
    with pytest.raises(DefinitionError, match=message):
        evaluate(source)


def test_any_column_name_can_be_quoted():
    rng = random.Random(1)
    names = ["size", "null", "[0]", "a.b", "$", "1st"]
    names += ["".join(rng.choices("ab.\\}{$ \n'\"é[*]", k=rng.randint(1, 6))) for _ in range(500)]
    for name in names:
        assert parse(quote_name(name)) == Reference((name,))


def test_deep_nesting_does_not_multiply_the_work():
    assert evaluate("n" + " * 1" * 90, n=["3"]) == ["3"]


@pytest.mark.parametrize(
    "source",
    [
        "lpad(s, 1000000000, 'x')",
        "rpad(s, n, 'x')",
        "replacestr(lpad(s, 9000, 'a'), 'a', lpad(s, 9000, 'a'))",
        "join(lpad(s, 9000, 'a'), explode(lpad(s, 9000, ',')))",
    ],
)
def test_a_huge_result_fails_before_it_is_made(source):
    assert evaluate(source, s=["a"], n=[10**15]) == [FAILS]
