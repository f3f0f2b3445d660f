import polars as pl
import pytest

from forebay.engine.errors import Code, DefinitionError
from forebay.engine.prep import program
from forebay.engine.prep.mapping import by_name, check_mapping, hashed, masked_columns
from forebay.engine.schema.parse import parse_schema
from tests.engine.loading import INTEGER, TEXT, array, calculated, map_of, obj, rule, run

ORDER = obj(
    "id",
    id=TEXT,
    home=obj("city", city=TEXT, zip=INTEGER),
    tels=array(TEXT),
    items=array(obj(sku=TEXT, qty=INTEGER)),
    ids=map_of(array(obj(id=TEXT))),
    **{"unit price": INTEGER, "a.b": TEXT},
)
ROOT = parse_schema(ORDER)
ID = rule("1", "id", "STATIC")


def mapped(tmp_path, content, field, *mapping):
    return [row[field] for row in run(tmp_path, ORDER, content, mapping=[ID, *mapping]).records()]


def test_flat_columns_make_an_object_only_where_one_has_a_value(tmp_path):
    rules = rule("c", "home.city"), rule("z", "home.zip")
    loaded = run(tmp_path, ORDER, "c,z\nTartu,5\n,NA\n,7\n,x\n", mapping=[ID, *rules])

    assert [row["home"] for row in loaded.records()] == [{"city": "Tartu", "zip": 5}, None]
    assert loaded.errors() == [[(Code.REQUIRED, "home.city")], [(Code.TYPE, "home.zip")]]


def test_arrays_are_written_by_position(tmp_path):
    rules = rule("a", "tels[0]"), rule("b", "tels[2]")

    tels = mapped(tmp_path, "a,b,n\n1,2,1\n3,,2\n,,3\n", "tels", *rules)

    assert tels == [["1", None, "2"], ["3"], None]


def test_mappings_into_one_array_line_up(tmp_path):
    rows = [{"lines": [{"code": "K1"}, {"code": "K2"}], "n": [4]}, {"n": [5]}, {"n": []}, {}]
    rules = rule("lines[*].code", "items[*].sku"), rule("n", "items[*].qty")

    assert mapped(tmp_path, rows, "items", *rules) == [
        [{"sku": "K1", "qty": 4}, {"sku": "K2", "qty": None}],
        [{"sku": None, "qty": 5}],
        [],
        None,
    ]


def test_an_explicit_child_beats_the_copy(tmp_path):
    rows = [{"buyer": {"city": "Tartu", "zip": "bad", "other": 1}, "z": 5}]
    rules = rule("buyer", "home"), rule("z", "home.zip")

    assert mapped(tmp_path, rows, "home", *rules) == [{"city": "Tartu", "zip": 5}]


def test_an_explicit_child_beats_the_copy_inside_an_array(tmp_path):
    rows = [{"lines": [{"sku": "k", "qty": 1}, None]}]
    rules = rule("lines", "items"), calculated("[upper(lines[0].sku)]", "items[*].sku")

    assert mapped(tmp_path, rows, "items", *rules) == [[{"sku": "K", "qty": 1}, None]]


def test_a_map_is_filled_by_key(tmp_path):
    rules = rule("e", "ids.Email[0].id"), rule("p", 'ids["Phone no"][0].id')

    assert mapped(tmp_path, "e,p,n\na,,1\n,,2\n,b,3\n", "ids", *rules) == [
        {"Email": [{"id": "a"}]},
        None,
        {"Phone no": [{"id": "b"}]},
    ]


def test_a_calculated_object_fills_a_map(tmp_path):
    rules = [calculated('{"Email": [{"id": e}]}', "ids")]

    assert mapped(tmp_path, "e\na\n", "ids", *rules) == [{"Email": [{"id": "a"}]}]
    assert mapped(tmp_path, "e\na\n", "ids", calculated("{}", "ids")) == [{}]


@pytest.mark.parametrize(
    "content",
    [
        "a.b\nx\n",
        [{"a.b": "x"}],
        [{"a": {"b": "x"}}],
        pl.DataFrame({"a.b": ["x"]}),
        pl.DataFrame({"a": [{"b": "x"}]}),
    ],
)
def test_a_dotted_name_is_a_column_or_a_path(tmp_path, content):
    assert mapped(tmp_path, content, "a.b", rule("${a.b}", "a\\.b")) == ["x"]


def test_a_failed_calculation_rejects_its_row_once(tmp_path):
    mapping = [calculated("left(s, n)", "id"), calculated("10 / n", "unit price")]

    loaded = run(tmp_path, ORDER, "s,n\nkelp,2\nkelp,-1\nkelp,4\n", mapping=mapping)

    assert [(row["id"], row["unit price"]) for row in loaded.records()] == [("ke", 5)]
    assert loaded.errors() == [[(Code.MAPPING, "id")], [(Code.MAPPING, "unit price")]]
    assert "in left, a position or length is negative" in loaded.failed()[0].errors[0].message


def test_rows_that_grow_are_mapped_a_few_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(program, "MAX_SLICE_BYTES", 50_000)
    lengths = [5000] * 10 + [60_000] + [5000] * 10
    text = "n\n" + "".join(f"{length}\n" for length in lengths)

    loaded = run(tmp_path, ORDER, text, mapping=[calculated("lpad('', n, 'x')", "id")])

    assert [len(row["id"]) for row in loaded.records()] == [5000] * 20
    assert [(row.position, row.errors[0].code) for row in loaded.failed()] == [(12, Code.MAPPING)]


@pytest.mark.parametrize(
    "mapping",
    [
        [calculated("[" + "s, " * 50 + "s]", "tels")],
        [rule("s", f"tels[{index}]") for index in range(50)],
        [rule("x" * 60_000, "tels[0]", "STATIC")],
    ],
)
def test_copies_of_a_value_count_against_the_memory_budget(tmp_path, monkeypatch, mapping):
    monkeypatch.setattr(program, "MAX_SLICE_BYTES", 50_000)

    loaded = run(tmp_path, ORDER, "s\n" + "x" * 2000, mapping=[ID, *mapping])

    assert "more memory" in loaded.failed()[0].errors[0].message


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({}, "must be a list"),
        ([ID, 5], "Mapping 2: it must be an object"),
        ([rule("a", "id", "MAGIC")], "sourceType"),
        ([rule(None, "id")], '"source" must be text'),
        ([ID, rule("a", "home.citty")], r'Mapping 2 \(to home.citty\).*mean "home.city"'),
        ([ID, rule("a", "${id}")], "Mapping 1 .* already fills"),
        ([ID, rule("a", "tels"), rule("b", "tels[0]")], "Mapping 2 .* already fills"),
        ([ID, rule("a", "tels"), rule("b", "tels[*]")], "Mapping 2 .* already fills"),
        ([ID, rule("a", "items.sku")], "items is an array"),
        ([ID, rule("a", "tels[1000000]")], "at most 999"),
        ([rule("a", "tels")], "requires id"),
        ([ID, rule("a", "home.zip")], "requires home.city"),
        ([rule("lower(a)", "id")], "Use EXPRESSION"),
        ([calculated("lowr(a)", "id")], 'Mapping 1 .*character 1.*mean "lower"'),
        ([calculated("explode(a)", "id")], "gives an array, but the field takes a single value"),
        ([calculated("true ? [1] : 1", "id")], "gives an array"),
        ([rule("a[*].b", "id")], "gives an array"),
        ([ID, rule("x", "home", "STATIC")], "the field takes an object"),
        ([ID, rule("x", "unit price", "STATIC")], "not a whole number"),
        ([rule("a", "id"), rule("a", "home")], "both as a single value and as an object"),
    ],
)
def test_a_bad_mapping_is_refused(mapping, message):
    with pytest.raises(DefinitionError, match=message):
        check_mapping(mapping, ROOT)


def test_a_source_must_be_a_known_column():
    assert check_mapping([{"source": " email", "destination": "id"}], ROOT, ["Email "]) == [
        rule("email", "id")
    ]
    with pytest.raises(DefinitionError, match=r'character 7.*"emial". Did you mean "email"'):
        check_mapping([calculated("lower(emial)", "id")], ROOT, ["email"])


def test_columns_are_matched_to_fields_by_name(tmp_path):
    columns = [" ID", "Home.City", "Unit Price", "extra"]
    mapping = check_mapping(by_name(ROOT, columns), ROOT, columns)

    [record] = run(
        tmp_path, ORDER, ",".join(columns) + "\n1,Tartu,3,x\n", mapping=mapping
    ).records()

    assert (record["id"], record["home"]["city"], record["unit price"]) == ("1", "Tartu", 3)


def test_a_column_is_masked_unless_the_hashed_value_is_also_passed_through():
    mapping = [
        calculated(f"Email == '' ? null : {hashed('email')}", "a"),
        calculated("md5(concat(person.phone, name))", "b"),
        rule("person.city", "c"),
        rule("name", "d"),
        rule("sha256(town)", "e", "STATIC"),
    ]

    assert masked_columns(mapping) - {"person.phone"} == {"email", "Email", "person"}


def test_one_column_spelled_two_ways_is_refused():
    root = parse_schema(obj(a=TEXT, b=TEXT))

    with pytest.raises(DefinitionError, match='write "QTY" as "qty"'):
        check_mapping([rule("qty", "a"), calculated("trim(QTY)", "b")], root, ["Qty"])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (calculated("price * 2", "x"), [2468, 3]),
        (calculated("to_decimal(trim(price)) / 1000", "x"), [1.234, 0.0015]),
        (calculated("coalesce(price, 0)", "x"), [1234, 1.5]),
        (calculated("price > 2 ? 1.125 : 0", "x"), [1.125, 0]),
        (calculated('replacestr(price, ",", ".")', "x"), [1.234, 1.5]),
        (calculated('replacestr(price, "€", "")', "x"), [1234, 1.5]),
        (calculated('split(concat(price, "|"), "|")[0] * 1', "x"), [1234, 1.5]),
        (calculated("max([price, 2])", "x"), [1234, 2]),
        (calculated("concat(price * 1)", "x"), [1234, 1.5]),
        (rule("1.500", "x", "STATIC"), [1.5, 1.5]),
    ],
)
def test_decimal_comma_is_for_the_files_numbers_and_not_the_mappings(tmp_path, given, expected):
    content = "id;price\na;1.234\nb;1,5\n"
    mapping = [rule("id", "id"), given]

    loaded = run(
        tmp_path,
        obj(id=TEXT, x={"type": "number"}),
        content,
        mapping=mapping,
        delimiter=";",
        decimal_mark=",",
    )

    assert [record["x"] for record in loaded.records()] == expected


def test_is_set_follows_a_path_into_parquet(tmp_path):
    content = pl.DataFrame({"o": [{"k": 1}, {"k": None}]})
    mapping = [calculated('is_set("o.k")', "x")]

    loaded = run(tmp_path, obj(x={"type": "boolean"}), content, mapping=mapping)

    assert loaded.records() == [{"x": True}, {"x": False}]
