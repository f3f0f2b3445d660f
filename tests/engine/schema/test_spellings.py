"""A spelling is settled from the data, asked about or pointed out. It is never misread."""

from dataclasses import replace

import polars as pl
import pytest

from forebay.engine.errors import Code, LoadError
from forebay.engine.formats.base import Format
from forebay.engine.plan import Plan
from forebay.engine.schema.infer import infer
from forebay.engine.schema.settle import settle_format
from tests.engine.formats.reading import in_memory
from tests.engine.loading import DATE, DOUBLE, TEXT, array, calculated, obj, rule, run

SEMICOLONS = Format(delimiter=";")
PASSED = rule("v", "x")


def settled(*inputs, given=PASSED, field=DOUBLE, **options):
    inputs = [in_memory(each) if isinstance(each, str | bytes) else each for each in inputs]
    return settle_format(inputs, Plan(obj(x=field), [given], SEMICOLONS, **options))


def test_whole_numbers_at_the_start_do_not_hide_a_late_decimal_comma():
    start = "id;v\n" + f"{'a' * 100};1\n" * 20_000
    assert settled(start + "b;1.234\nc;1,5\n")[0].decimal_mark == ","
    assert settled(start, "id;v\nb;1.234\n")[1][0].setting == "decimal_mark"


def test_dates_that_start_late_settle_their_order():
    assert settled("id;v\na;\n", "id;v\nb;13/02/2024\n", field=DATE)[0].date_order == "dmy"


def test_a_faulty_file_does_not_stop_the_others_from_settling():
    assert settled(b"id;v\n\xff;1\n", "id;v\na;1,5\n", "other\n1\n")[0].decimal_mark == ","


def test_a_source_that_cannot_be_read_settles_nothing():
    def unreachable():
        raise LoadError(Code.SOURCE, "The store did not answer.")

    with pytest.raises(LoadError, match="did not answer"):
        settled(replace(in_memory("id;v\n"), open=unreachable))


def test_numbers_in_expressions_and_filters_settle_the_mark():
    given = calculated('replacestr(v, " €", "")', "x")
    assert settled("id;v\na;1.234 €\nb;1,5 €\n", given=given)[0].decimal_mark == ","
    assert settled("id;v\na;1.234\n", given=calculated("v * 2", "x"))[1]
    assert settled("id;v\na;1.234\n", field=TEXT, row_filter="v > 2")[1]
    assert not settled("id;v\na;1.234\n", given=calculated("trim(v)", "x"), field=TEXT)[1]


def test_the_mark_reaches_numbers_in_arrays_and_objects(tmp_path):
    schema = obj(parts=array(DOUBLE), pair=obj(n=DOUBLE, s=TEXT))
    mapping = [calculated('split(v, "|")', "parts"), calculated('{"n": w, "s": w}', "pair")]
    content = "v;w\n1.234|1,5;1.234\n1.5;1\n"

    loaded = run(tmp_path, schema, content, mapping=mapping, delimiter=";", decimal_mark=",")

    assert loaded.records() == [{"parts": [1234, 1.5], "pair": {"n": 1234, "s": "1.234"}}]
    assert loaded.outcome.rejected == 1


@pytest.mark.parametrize("source", ["v", "trim(v)", "concat(v)", "v + v - v", "coalesce(v, 0)"])
def test_the_mark_leaves_typed_numbers_alone(tmp_path, source):
    content, mapping = pl.DataFrame({"v": [1.234]}), [calculated(source, "x")]
    loaded = run(tmp_path, obj(x=DOUBLE), content, mapping=mapping, decimal_mark=",")
    assert loaded.records() == [{"x": 1.234}]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("1/2/24|12/31/23", "two-digit years"),
        ("2-Jan-24|31.12.23|1/2/24 10:30", "two-digit years"),
        ("1.5|(5)|7", "(5) or 5-"),
        ("1.5|1.234,5-", "(5) or 5-"),
        ("$5|-$1,200.50|7 €|12%", "currency"),
        ("a|b|Total", "total of the others"),
        ("1.2.3|a|(5)|b|c", None),
        ("TRUE|FALSE ", None),
    ],
)
def test_spreadsheet_habits_are_pointed_out(values, cause):
    content = "v;n\n" + "".join(f"{value};1\n" for value in values.split("|"))
    notes = infer([in_memory(content)], SEMICOLONS).notes
    assert cause in notes["v"] if cause else not notes


def test_dates_in_opposite_orders_are_pointed_out():
    assert set(infer([in_memory("a;b\n13/02/2024;02/13/2024\n")], SEMICOLONS).notes) == {"a", "b"}


def test_one_stray_value_in_a_short_file_is_a_near_miss():
    assert infer([in_memory("v\nkg\n1\n2\n3\n")], Format()).near_misses == {"v": ("long", 1)}
