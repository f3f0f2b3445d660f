import json
import random

import polars as pl
import pytest

from forebay.engine.errors import Code
from forebay.engine.formats import json_rows
from tests.engine.formats.reading import JSON, in_memory, read, refusal

TEXT = pl.String()
NESTED = {
    "id": TEXT,
    "who": pl.Struct({"name": TEXT}),
    "tags": pl.List(TEXT),
    "ids": pl.Map(TEXT, pl.List(TEXT)),
}
# Few records are read by Python, and many by polars.
few_and_many = pytest.mark.parametrize("copies", [1, 100])


@pytest.mark.parametrize("size", [1, 30, 1000])
@pytest.mark.parametrize(
    ("content", "positions"),
    [
        ('{"a":"}x"}\r\n\r\n{"a":"],"}', [1, 3]),
        ('\ufeff [{"a":"}x","b":[{"a":1},{"a":2}]},{"a":"],"}]\n', [1, 2]),
        ('[\n {\n  "a": "}x"\n },\n {\n  "a": "],"\n }\n]', [1, 2]),
        ('\n{\n "a": "}x"\n}\n\n{\n "a": "],"\n}\n', [2, 6]),
    ],
)
def test_lines_arrays_and_pretty_objects_give_the_same_rows(content, positions, size):
    got = read(content, "a", JSON, size)
    assert (got.rows, got.positions) == ([("}x",), ("],",)], positions)
    assert got.size == len(content.encode())


@few_and_many
@pytest.mark.parametrize("number", ["12345678901234567.89", "1.50", "1E3", "-0", "9" * 50, "1e999"])
def test_numbers_keep_their_spelling(number, copies):
    trap = f'\\"a\\": {number}, [{number}]'
    flat = read(f'{{"a": {number},"b":"{trap}"}}\n' * copies, "a b", JSON)
    assert flat.rows == [(number, trap.replace("\\", ""))] * copies
    wanted = {"a": pl.List(TEXT), "b": TEXT}
    listed = read(f'{{"a":[{number},2],"b":"{trap}"}}\n' * copies, wanted, JSON)
    assert listed.rows == [([number, "2"], trap.replace("\\", ""))] * copies


def test_key_that_appears_late_is_read_or_reported():
    content = '{"n":1}\n' * 5000 + '{"n":2,"coupon":"FROG"}\n' + '{"n":1}\n' * 7
    assert read(content, "n coupon", JSON).rows[4999:5001] == [("1", None), ("2", "FROG")]
    assert read(content, "n", JSON).unread == {("coupon",)}


@few_and_many
def test_nested_values_arrive_in_the_wanted_shape(copies):
    record = '{"ID":1,"who":{"name":"Ida","age":3},"tags":[true,null],"ids":{"e":["x"]}}\n'
    got = read(record * copies + "{}", NESTED, JSON)
    assert got.rows[-2:] == [("1", {"name": "Ida"}, ["true", None], {"e": ["x"]}), (None,) * 4]
    assert got.unread == {("who", "age")}


@pytest.mark.parametrize(
    ("column", "value", "reason"),
    [
        ("id", '{"x":1.50}', "Expected a single value in id but found an object."),
        ("who", '"Ida"', "Expected an object in who but found a single value."),
        ("who", '{"name":[]}', "Expected a single value in who.name but found an array."),
        ("tags", "[[1]]", "Expected a single value in tags[*] but found an array."),
        ("ids", '{"secret":1}', "Expected an array in ids[*] but found a single value."),
    ],
)
def test_another_shape_fails_the_row_and_keeps_only_wanted_columns(column, value, reason):
    got = read('{"id":1}\n' * 99 + f'{{"ssn":"123","{column}":{value}}}', NESTED, JSON)
    [row] = got.unreadable
    assert (row.position, row.code, row.reason, row.column) == (100, Code.TYPE, reason, column)
    assert (row.raw, len(got.rows)) == (f'{{"{column}":{value}}}', 99)


@pytest.mark.parametrize("wanted", ["a", "other"])
@pytest.mark.parametrize(
    "bad",
    [
        *('{"a":"x', '{"a":"x",}', '{"a":"x""b":1}', '{"a":"x"}{"a":"y"}', "[1]", "null"),
        *('{"a":"x","a":"y"}', '{"a":"\\ud800"}', '{"a":' + "[" * 5000 + "]" * 5000 + "}"),
    ],
    ids=range(9),
)
def test_bad_line_fails_alone(bad, wanted):
    good = '{"a":"x","b":1}\n{"a":"x"}\n' * 50
    got = read(f"{good}{bad}\n{good}", wanted, JSON)
    assert (len(got.rows), got.failed) == (200, [(101, bad)])
    assert got.unreadable[0].code == Code.UNPARSABLE


def test_first_line_may_be_the_bad_one():
    got = read('{"a":\n{"a":2}\n{"a":3}\n', "a", JSON)
    assert (got.rows, got.failed) == ([("2",), ("3",)], [(1, '{"a":')])


@pytest.mark.parametrize("size", [8, 1000])
def test_bad_element_of_an_array_fails_alone(size):
    got = read('[{"a":1},{"a":oops},7,{"a":NaN}]', "a", JSON, size)
    assert (got.rows, got.failed) == ([("1",), ("NaN",)], [(2, '{"a":oops}'), (3, "7")])


@pytest.mark.parametrize("size", [4, 1000])
@pytest.mark.parametrize(
    "content", ["[", '[{"a":1}', '[{"a":1},', '[{"a":1},{"a', '{\n"a":1', '[{"a":1}]\n[{"a":2}]']
)
def test_document_that_is_cut_short_or_goes_on_is_refused(content, size):
    assert refusal(content, "a", JSON, size=size).code == Code.UNREADABLE_FILE


def test_empty_array_is_no_rows():
    assert read(" [ ] ", "a", JSON).rows == []


def test_each_record_picks_its_own_spelling_of_a_key():
    got = read('{"A":1}\n{"a":2}\n{"A":3,"a":4}\n' * 40, "a", JSON)
    assert got.rows == [("1",), ("2",), ("4",)] * 40


def test_key_named_like_a_hidden_column_is_an_ordinary_one():
    got = read('{"_fb_position":"x","":"y"}\n' * 50, "source_fb_position unnamed", JSON)
    assert (got.rows[0], got.positions[0]) == (("x", "y"), 1)


def test_python_reads_only_the_odd_records(monkeypatch):
    parse, seen = json_rows.parse_record, []
    monkeypatch.setattr(json_rows, "parse_record", lambda text: seen.append(text) or parse(text))
    record = '{"id":1.10,"who":{"name":"é\\n"},"tags":[1.5],"ids":{"e":[]}}\n'
    assert len(read(record * 500 + "{\n" + record * 500, NESTED, JSON).rows) == 1000
    assert seen == ["{"]


def random_record(rng):
    def scalar():
        return rng.choice([None, True, 7, -1.25, 1e22, 10**30, "", 'é"\\\n', "😀", '":1.0,', "[1]"])

    def sometimes_wrong(value):
        return rng.choice([scalar(), [], {}, [{}]]) if rng.random() < 0.02 else value

    record = {
        "id": scalar(),
        "who": {"name": sometimes_wrong(scalar()), **({"x": [1]} if rng.random() < 0.01 else {})},
        "tags": [scalar() for _ in range(rng.randrange(3))],
        "ids": {key: [scalar()] for key in "pq" if rng.random() < 0.5},
    }
    return {key: sometimes_wrong(value) for key, value in record.items() if rng.random() < 0.8}


@pytest.mark.parametrize("seed", range(3))
def test_result_is_the_same_for_any_piece_size_and_layout(seed, monkeypatch):
    rng = random.Random(seed)
    records = [random_record(rng) for _ in range(400)]
    lines = "\n".join(json.dumps(record, ensure_ascii=bool(seed)) for record in records)
    with monkeypatch.context() as patch:
        patch.setattr(json_rows, "sort_by_layout", lambda rows, _: ([], rows))
        expected = read(lines, NESTED, JSON)
    assert len(expected.rows) + len(expected.unreadable) == 400
    for content in (lines, json.dumps(records), json.dumps(records, indent=1)):
        for size in (700, 9000, 10**6):
            got = read(content, NESTED, JSON, size)
            assert (got.rows, got.positions) == (expected.rows, expected.positions)
            assert (got.unreadable, got.unread) == (expected.unreadable, expected.unread)


def test_a_block_gives_back_the_wanted_parts_of_a_record_as_written():
    text = '{"a": 1}\n\n{"a": 1.50, "x": 1, "b": [{"c": true, "y": 2}, {"c": "7"}]}\n'
    wanted = {"a": pl.String(), "b": pl.List(pl.Struct({"c": pl.String}))}
    [piece] = json_rows.json_pieces(in_memory(text), JSON, wanted, 1000)

    assert piece().original([3, 1]) == ['{"a":1.50,"b":[{"c":true},{"c":"7"}]}', '{"a":1}']
