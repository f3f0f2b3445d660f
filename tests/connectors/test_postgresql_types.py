import json
import random

import pytest

from forebay.connectors import postgresql_session
from forebay.engine.sql_types import SqlKind
from tests.connectors.test_postgresql import connector, describe, read

TYPES = """
    CREATE EXTENSION citext; CREATE TYPE tier AS ENUM ('gold', 'a "b", c');
    CREATE DOMAIN price AS numeric(8, 2); CREATE DOMAIN cheap AS price CHECK (VALUE < 10);
    CREATE DOMAIN prices AS cheap[]; CREATE DOMAIN document AS jsonb; CREATE DOMAIN blob AS bytea;
    CREATE TYPE pair AS (a int, b text); CREATE TYPE public.int4 AS ENUM ('one')
"""
DEFAULTS = {
    "TimeZone": "Asia/Kolkata",
    "DateStyle": "German",
    "IntervalStyle": "postgres_verbose",
    "extra_float_digits": "-5",
    "bytea_output": "escape",
    "client_encoding": "LATIN1",
    "standard_conforming_strings": "off",
    "array_nulls": "off",
    "search_path": "nowhere",
}
UUID = "0b0e9a0e-5c1f-4d53-9c57-3f6f3d1c2a10"
# By kind: the declared type, what is inserted and, if it differs, what is read.
VALUES = {
    SqlKind.INTEGER: [("smallint", "-32768"), ("bigint", "9223372036854775807")],
    SqlKind.DECIMAL: [
        ("numeric", "0.000480000000000000000071"),
        ("numeric", "NaN"),
        ("numeric", "-Infinity"),
        ("numeric(3,-2)", "12345", "12300"),
        ("money", "-1234567.89"),
        ("cheap", "1.5", "1.50"),
    ],
    SqlKind.FLOAT: [
        ("real", "0.1"),
        ("float8", "0.30000000000000004"),
        ("float8", "1e+300"),
        ("float8", "-Infinity"),
    ],
    SqlKind.BOOLEAN: [("boolean", "true", "t")],
    SqlKind.DATE: [("date", "2031-04-09"), ("date", "infinity"), ("date", "0044-03-15 BC")],
    SqlKind.LOCAL_TIME: [("timestamp", "2031-04-09 10:15:00.000001"), ("timestamp", "-infinity")],
    SqlKind.INSTANT: [("timestamptz", "2031-04-09 10:15+02", "2031-04-09 08:15:00+00")],
    SqlKind.BINARY: [("bytea", r"\x00ff5c78", "00ff5c78"), ("blob", "", "")],
    SqlKind.JSON: [
        ("json", '{"a":\t12345678901234567.89, "b": "\\n"}'),
        ("jsonb", "null"),
        ("document", '{"a": [1.10]}'),
    ],
    SqlKind.TEXT: [
        ("text", 'Zoë😀\t\\N\n"{a,b}"'),
        ("text", "NULL"),
        ("char(4)", "ab", "ab  "),
        ("citext", "Ab"),
        ("uuid", UUID),
        ("tier", 'a "b", c'),
        ("public.int4", "one"),
        ("interval", "1 year 2 days -00:00:03.5", "P1Y2DT-3.5S"),
        ("time", "24:00:00"),
        ("timetz", "10:15:00.25+05:30"),
        ("inet", "10.0.0.1"),
        ("bit(4)", "0010"),
        ("int4range", "[1,5)"),
        ("tstzrange", "[2031-04-09 02:00+02,)", '["2031-04-09 00:00:00+00",)'),
        ("xml", "<a>b</a>"),
        ("point", "(1,2)"),
        ("pair", "(1,)"),
    ],
}


def test_every_type_is_spelled_alike_alone_and_in_an_array_whatever_the_defaults(postgresql):
    postgresql.run(TYPES)
    cases = [(kind, *case[:2], case[-1]) for kind, listed in VALUES.items() for case in listed]
    columns = (f"v{n} {case[1]}, a{n} {case[1]}[]" for n, case in enumerate(cases))
    postgresql.run(f"CREATE TABLE t ({', '.join(columns)})")
    values = ", ".join(f"%s::{of}, ARRAY[%s::{of}, NULL]::{of}[]" for _, of, *_ in cases)
    postgresql.run(f"INSERT INTO t VALUES ({values})", *(c[2] for c in cases for _ in range(2)))
    postgresql.run("INSERT INTO t DEFAULT VALUES")
    for name, value in DEFAULTS.items():
        postgresql.run(f"ALTER DATABASE {postgresql.name} SET {name} = '{value}'")

    columns = describe(connector(postgresql)).columns
    row, nulls = read(connector(postgresql))

    assert [(column.kind, column.is_array) for column in columns] == [
        (case[0], is_array) for case in cases for is_array in (False, True)
    ]
    assert list(row[::2]) == [case[3] for case in cases]
    assert [json.loads(array) for array in row[1::2]] == [[case[3], None] for case in cases]
    assert set(nulls) == {None}


def test_numbers_state_their_digits(postgresql):
    digits = {
        "int": (10, 0),
        "numeric": (None, None),
        "numeric(12,2)": (12, 2),
        "numeric(3,-2)": (5, 0),
        "numeric(2,5)": (5, 5),
        "numeric(6,1)[]": (6, 1),
        "money": (19, 2),
        "prices": (8, 2),
    }
    postgresql.run(TYPES)
    postgresql.run(f"CREATE TABLE t ({', '.join(f'c{n} {of}' for n, of in enumerate(digits))})")

    columns = describe(connector(postgresql)).columns

    assert [(column.precision, column.scale) for column in columns] == list(digits.values())


def test_arrays_keep_their_dimensions(postgresql):
    postgresql.run("""
        CREATE TABLE t (grid int[][], list int[], boxes box[]);
        INSERT INTO t VALUES ('{{1,2},{3,4}}', '{{1},{2}}', '{(1,1),(0,0);(2,2),(0,0)}'),
          ('{}', '{}', '{}')
    """)
    grid, _, boxes = describe(connector(postgresql)).columns

    assert (grid.declared, grid.kind, grid.is_array) == ("integer[][]", SqlKind.JSON, False)
    assert (boxes.kind, boxes.is_array) == (SqlKind.TEXT, False)
    assert read(connector(postgresql)) == [
        ("[[1,2],[3,4]]", '[["1"],["2"]]', "{(1,1),(0,0);(2,2),(0,0)}"),
        ("[]", "[]", "{}"),
    ]


@pytest.mark.parametrize("width", [1, 3])
def test_any_text_survives_chunking(postgresql, monkeypatch, width):
    monkeypatch.setattr(postgresql_session, "BLOCK_BYTES", 100)
    chance = random.Random(width)
    marks = [*"\t\n\r\b\f\v\\\"', #Nn.\x01\x1a\ufeff\u2028é", "\\N", "x^", "\\.", "y" * 500]

    def cell():
        return chance.choice([None, "", "".join(chance.choices(marks, k=chance.randint(1, 4)))])

    rows = [("",) * width, *(tuple(cell() for _ in range(width)) for _ in range(3000))]
    rows += [(None,) * width, ("",) * width, ("",) * width]
    postgresql.run(f"CREATE TABLE t ({', '.join(f'c{n} text' for n in range(width))})")
    with postgresql.connect().cursor().copy("COPY t FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)

    assert sorted(read(connector(postgresql)), key=repr) == sorted(rows, key=repr)
