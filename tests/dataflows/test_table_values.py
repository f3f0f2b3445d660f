"""Values, from real tables to the stored dataset."""

import json
import time
from dataclasses import replace

import pytest

from apps.datasets.diagnostics import failed_rows
from apps.sources.accounts import create_account
from apps.sources.selections import first_input, preview_selection, save_format, select
from forebay.engine.prep.mapping import by_name
from forebay.engine.schema.infer import infer
from tests.engine.loading import DATE, DOUBLE, INTEGER, MONEY, TEXT, obj, rule
from tests.factories import dataflow_from, make_dataset, operator, run_to_end, stored


class Loaded:
    def __init__(self, sandbox, database, schema=None, mapping=None, **format):
        actor = operator()
        account = create_account(sandbox, database.kind, "Shop", database.values, actor=actor)
        selection = select(account, database.path("t"), actor=actor)
        self.preview = preview_selection(selection, actor=actor)[1].rows
        self.schema = schema or infer([first_input(selection)], selection.format).schema
        dataset = make_dataset(sandbox, self.schema)
        mapping = mapping or by_name(dataset.schema.root, None)
        flow = dataflow_from(selection, dataset=dataset, mapping=mapping, error_threshold=100)
        save_format(selection, replace(selection.format, **format), actor=actor)
        self.run = run_to_end(flow)
        assert self.run.status == "success", self.run.cause
        self.records = stored(dataset)
        self.failed = [row for batch in self.run.batches for row in failed_rows(batch, actor=actor)]

    def column(self):
        """The values that were stored, and those that failed."""
        assert all(row["_errors"][0]["message"] for row in self.failed)
        return [row["x"] for row in self.records], [row["x"] for row in self.failed]


def fill(database, kind, *literals):
    if not database.is_postgresql:
        database.run("SET sql_mode = 'ALLOW_INVALID_DATES'")
    database.run(f"CREATE TABLE t (x {kind})")
    database.run(f"INSERT INTO t VALUES ({'), ('.join(literals)})")


def test_leading_zeros(sandbox, source_db):
    fill(source_db, "varchar(9)", "'00420'", "''", "'NA'", "NULL")

    done = Loaded(sandbox, source_db)

    assert (done.schema["properties"], done.preview[0]) == ({"x": TEXT}, {"x": "00420"})
    assert done.column() == (["00420", "", "NA", None], [])


def test_big_integers(sandbox, source_db):
    kind = "numeric(20)" if source_db.is_postgresql else "bigint unsigned"
    fill(source_db, kind, "7300000000000000111", "NULL", "18446744073709551615")

    done = Loaded(sandbox, source_db, obj(x=INTEGER))

    assert done.column() == ([7300000000000000111, None], ["18446744073709551615"])


@pytest.mark.parametrize(
    ("field", "kept"),
    [
        (TEXT, ["3.5", "0.000480000000000000000071"]),
        (MONEY, ["3.50"]),
        (MONEY | {"precision": 30, "scale": 24}, [f"{'3.5':0<26}", "0.000480000000000000000071"]),
    ],
)
def test_decimals_with_no_declared_scale(sandbox, postgresql, field, kept):
    fill(postgresql, "numeric", "3.5", "0.000480000000000000000071")

    values, failed = Loaded(sandbox, postgresql, obj(x=field)).column()

    assert (values, failed) == (kept, ["0.000480000000000000000071"][len(kept) - 1 :])


def test_dropped_digits(sandbox, source_db):
    source_db.run("CREATE TABLE t (x decimal(6,3), doc json)")
    doc = """'{"n": 12345678901234567.89}'"""
    source_db.run(f"INSERT INTO t VALUES (1.239, {doc}), (1.230, {doc})")

    done = Loaded(sandbox, source_db, obj(x=MONEY, n=TEXT), [rule("x", "x"), rule("doc.n", "n")])

    assert done.records == [{"x": "1.23", "n": "12345678901234567.89"}]
    assert done.column()[1] == ["1.239"]


@pytest.mark.parametrize(
    ("field", "expected"),
    [(DOUBLE, ([2.25, "NaN", "-Infinity"], [])), (MONEY, (["2.25"], ["NaN", "-Infinity"]))],
)
def test_nan_and_infinity(sandbox, postgresql, field, expected):
    fill(postgresql, "float8", "2.25", "'NaN'", "'-Infinity'")

    done = Loaded(sandbox, postgresql, obj(x=field))

    assert done.column() == expected
    assert "NaN" in json.dumps([done.preview, done.records, done.failed], allow_nan=False)


def test_impossible_dates(sandbox, source_db):
    bad = ["0000-00-00", "2029-00-17", "2029-02-30"]
    if source_db.is_postgresql:
        bad = ["infinity", "0044-03-15 BC", "12345-01-01"]
    fill(source_db, "date", *map(repr, ["2031-04-09", *bad]))

    done = Loaded(sandbox, source_db)

    assert (done.schema["properties"], done.column()) == ({"x": DATE}, (["2031-04-09"], bad))


def test_an_array_of_several_dimensions_fails_its_row(sandbox, postgresql):
    fill(postgresql, "int[]", "'{1,NULL}'", "'{{1},{2}}'")

    done = Loaded(sandbox, postgresql)

    assert done.column()[0] == [[1, None]]
    assert json.loads(done.failed[0]["x"]) == [["1"], ["2"]]
    assert "several dimensions" in done.failed[0]["_errors"][0]["message"]


@pytest.fixture
def worker_in_denver():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "America/Denver")
        time.tzset()
        yield
    time.tzset()


def test_a_local_time_is_read_in_the_dataflows_zone(sandbox, source_db, worker_in_denver):
    if source_db.is_postgresql:
        source_db.run(f"ALTER DATABASE {source_db.name} SET timezone = 'Asia/Kolkata'")
    kind = "timestamp" if source_db.is_postgresql else "datetime"
    fill(source_db, kind, "'2031-07-01 12:00'", "'2031-03-30 02:30'")

    done = Loaded(sandbox, source_db, time_zone="Europe/Oslo")

    assert done.column() == (["2031-07-01T10:00:00Z"], ["2031-03-30 02:30:00"])


UUID = "0b1f6f3e-5d0c-4c56-9a55-3c1f4f1f7e11"
# A type, a value of it, and what a new dataset then holds.
SHARED = [
    ("smallint", "-32768", -32768),
    ("int", "2147483647", 2147483647),
    ("bigint", "-9223372036854775808", -9223372036854775808),
    ("decimal(38,10)", f"-{'9' * 28}.{'9' * 10}", f"-{'9' * 28}.{'9' * 10}"),
    ("decimal(50,2)", f"{'9' * 48}.10", f"{'9' * 48}.10"),
    ("double precision", "0.30000000000000004e0", 0.30000000000000004),
    ("varchar(20)", "'Besançon \"q\",\t\n'", 'Besançon "q",\t\n'),
    ("text", "''", ""),
    ("date", "'9999-12-31'", "9999-12-31"),
    ("time", "'10:15:00'", "10:15:00"),
    ("json", "'{\"a\": [1.50]}'", '{"a": [1.50]}'),
]
POSTGRESQL = [
    ("real", "1.1", 1.1),
    ("numeric", "1.50", "1.50"),
    ("boolean", "false", False),
    ("uuid", f"'{UUID}'", UUID),
    ("jsonb", "'{\"a\":1}'", '{"a": 1}'),
    ("bytea", "'\\x00ff'", "00ff"),
    ("mood", "'glad'", "glad"),
    ("inet", "'10.0.0.1/8'", "10.0.0.1/8"),
    ("bit(3)", "B'101'", "101"),
    ("timestamp", "'2031-04-09 10:15:00.000001'", "2031-04-09T10:15:00.000001Z"),
    ("timestamptz", "'2031-04-09 10:15:00+05:30'", "2031-04-09T04:45:00Z"),
    ("timetz", "'10:15:00+02'", "10:15:00+02"),
    ("interval", "'1 month 2 days'", "P1M2D"),
    ("text[]", "ARRAY['a,b', '', NULL, 'NULL']", ["a,b", "", None, "NULL"]),
    ("numeric(4,2)[]", "'{1.5}'", ["1.50"]),
    ("boolean[]", "'{t,f}'", [True, False]),
    ("timestamptz[]", "'{2031-04-09 10:15+02}'", ["2031-04-09T08:15:00Z"]),
]
MYSQL = [
    ("tinyint unsigned", "255", 255),
    ("int unsigned", "4294967295", 4294967295),
    ("bigint unsigned", "18446744073709551615", "18446744073709551615"),
    ("int(6) zerofill", "42", 42),
    ("float", "1.1", 1.1),
    ("year", "2031", 2031),
    ("varbinary(4)", "x'00ff'", "00ff"),
    ("blob", "x''", ""),
    ("enum('sad','glad')", "'glad'", "glad"),
    ("set('a','b')", "'a,b'", "a,b"),
    ("datetime(6)", "'2031-04-09 10:15:00.000001'", "2031-04-09T10:15:00.000001Z"),
    ("timestamp null", "'2031-04-09 10:15:00'", "2031-04-09T04:45:00Z"),
    ("time", "'-838:59:59'", "-838:59:59"),
]


def test_every_common_type_fits_the_schema_that_it_gives(sandbox, source_db):
    if source_db.is_postgresql:
        source_db.run("CREATE TYPE mood AS ENUM ('sad', 'glad')")
    else:
        source_db.run("SET time_zone = '+05:30'")
    cases = SHARED + (POSTGRESQL if source_db.is_postgresql else MYSQL)
    kinds, literals, expected = zip(*cases, strict=True)
    source_db.run(f"CREATE TABLE t ({', '.join(f'c{n} {kind}' for n, kind in enumerate(kinds))})")
    nulls = ["NULL"] * len(cases)
    source_db.run(f"INSERT INTO t VALUES ({', '.join(literals)}), ({', '.join(nulls)})")

    done = Loaded(sandbox, source_db)

    assert done.failed == []
    values, blanks = (list(record.values()) for record in done.records)
    assert list(zip(kinds, values, strict=True)) == list(zip(kinds, expected, strict=True))
    assert blanks == [None] * len(cases)
