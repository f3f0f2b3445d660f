import random
import struct

import polars as pl
import pytest

from forebay.connectors import mysql_rows
from forebay.connectors.base import SourceError
from forebay.connectors.tables import Query
from tests.connectors.test_mysql import connector, describe, read

AWKWARD = "tab\t line\n\r 'q' \"q\" back\\slash \\N nul\0 😀 ÿ% "
LONG = "1234567890" * 3 + "12345." + "1234567890" * 3
ID = "123e4567-e89b-12d3-a456-426614174000"
# The type, its kind, and pairs of a value in SQL and its spelling.
CASES = [
    ("tinyint(1)", "integer", [("2", "2"), ("-128", "-128")]),
    ("smallint unsigned", "integer", [("65535", "65535")]),
    ("mediumint", "integer", [("-8388608", "-8388608")]),
    ("int(6) zerofill", "integer", [("42", "42"), ("0", "0")]),
    ("bigint", "integer", [(str(-(2**63)), str(-(2**63)))]),
    ("bigint unsigned", "integer", [(str(2**64 - 1), str(2**64 - 1))]),
    ("bigint zerofill", "integer", [(str(2**64 - 1), str(2**64 - 1)), ("7", "7")]),
    ("year", "integer", [("2155", "2155"), ("0", "0")]),
    ("decimal(65,30)", "decimal", [(LONG, LONG), (f"-{LONG}", f"-{LONG}")]),
    ("decimal(65,30) zerofill", "decimal", [(LONG, LONG)]),
    ("decimal(8,2) zerofill", "decimal", [("0.5", "0.50")]),
    ("float", "float", [("0.1", "0.1"), ("16777216", "16777216"), ("1.2345678", "1.2345678")]),
    ("float(7,3) zerofill", "float", [("1.25", "1.25")]),
    ("double", "float", [("0.1e0 + 0.2e0", "0.30000000000000004"), ("5e-324", "5e-324")]),
    ("double(10,4) zerofill", "float", [("2.5", "2.5")]),
    ("bit(1)", "boolean", [("1", "t"), ("0", "f")]),
    ("bit(5)", "text", [("5", "00101")]),
    ("bit(64)", "text", [(str(2**64 - 1), "1" * 64)]),
    ("char(5)", "text", [("'ab'", "ab"), ("''", "")]),
    ("text", "text", [(f"x'{AWKWARD.encode().hex()}'", AWKWARD), ("'NULL'", "NULL")]),
    ("varchar(9) charset latin1", "text", [("'Besançon€'", "Besançon€")]),
    ("varchar(9) charset cp1251", "text", [("'Что?'", "Что?")]),
    ("varchar(9) charset sjis", "text", [("'表?'", "表?")]),
    ("varchar(9) charset utf16", "text", [("'😀'", "😀")]),
    ("enum('a,b','unsigned')", "text", [("'a,b'", "a,b")]),
    ("set('x','y')", "text", [("'y,x'", "x,y"), ("''", "")]),
    ("binary(3)", "binary", [("x'FF'", "ff0000")]),
    ("blob", "binary", [("x'00FBFEFF0A'", "00fbfeff0a"), ("''", "")]),
    ("json", "json", [('\'{"a": [1, "é"]}\'', '{"a": [1, "é"]}'), ("'null'", "null")]),
    ("longtext", "text", [("'{'", "{")]),
    ("date", "date", [(f"'{day}'", day) for day in ("2031-04-09", "0000-00-00", "2029-00-17")]),
    ("datetime", "local-time", [("0", "0000-00-00 00:00:00")]),
    ("datetime(6)", "local-time", [("'9999-12-31 23:59:59.25'", "9999-12-31 23:59:59.250000")]),
    ("timestamp(3) null", "instant", [("'2031-04-09 15:45:00.5'", "2031-04-09 10:15:00.500")]),
    ("time(2)", "text", [("'-838:59:58.5'", "-838:59:58.50"), ("'25:00'", "25:00:00.00")]),
    ("point", "binary", [("POINT(1, 2)", struct.pack("<IBIdd", 0, 1, 1, 1, 2).hex())]),
]
ONLY_MARIADB = [
    ("uuid", "text", [(f"'{ID}'", ID)]),
    ("inet6", "text", [("'2001:DB8::1'", "2001:db8::1")]),
]


def test_every_type_is_spelled_exactly(mysql):
    cases = CASES + ONLY_MARIADB * ("MariaDB" in mysql.run("SELECT VERSION()")[0][0])
    mysql.run("SET sql_mode = '', time_zone = '+05:30'")
    columns = ", ".join(f"`{declared}` {declared}" for declared, _, _ in cases)
    mysql.run(f"CREATE TABLE t ({columns}) CHARSET utf8mb4")
    padded = [(pairs + [("NULL", None)] * 4)[:4] for _, _, pairs in cases]
    for row in zip(*padded, strict=True):
        mysql.run(f"INSERT INTO t VALUES ({', '.join(value for value, _ in row)})")

    rows, table = read(mysql), describe(mysql)

    assert {column.name: column.kind for column in table.columns} == {c[0]: c[1] for c in cases}
    assert set(rows.dtypes) == {pl.String}
    assert rows.to_dict(as_series=False) == {
        case[0]: [text for _, text in pairs] for case, pairs in zip(cases, padded, strict=True)
    }


def test_numbers_state_their_digits(mysql):
    mysql.run("CREATE TABLE t (a tinyint, b int unsigned, c bigint, d serial, e decimal(12,2))")

    digits = [(column.precision, column.scale) for column in describe(mysql).columns]

    assert digits == [(3, 0), (10, 0), (19, 0), (20, 0), (12, 2)]


def test_floats_keep_every_bit(mysql):
    seeded = random.Random(4)
    pairs = [struct.unpack("<fd", seeded.randbytes(12)) for _ in range(2000)]
    pairs = [pair for pair in pairs if all(abs(each) < float("inf") for each in pair)]
    mysql.run("CREATE TABLE t (f float, d double)")
    mysql.run("INSERT INTO t VALUES " + ", ".join(f"({f:.17e}, {d:.17e})" for f, d in pairs))

    assert read(mysql).cast({"f": pl.Float32, "d": pl.Float64}).rows() == pairs


def test_cells_of_any_length_and_content_survive_chunking(mysql, monkeypatch):
    monkeypatch.setattr(mysql_rows, "CHUNK_BYTES", 5000)
    seeded = random.Random(4)
    sizes = [0, 1, 4, 250, 251, 252, 255, 256, 65535, 65536] + [7] * 20

    def cell():
        return None if seeded.random() < 0.2 else seeded.randbytes(seeded.choice(sizes))

    # The last three look like the protocol's own end and error packets.
    rows = [(cell(), cell(), cell()) for _ in range(300)]
    rows += [(b"\5\0\0\1\xfe\0\0\2\0", b"\xff" * 9, None), (None,) * 3, (b"",) * 3]
    mysql.run("CREATE TABLE t (a mediumblob, b mediumblob, c mediumblob)")
    mysql.connect().cursor().executemany("INSERT INTO t VALUES (%s, %s, %s)", rows)

    assert read(mysql).select(pl.all().str.decode("hex")).rows() == rows


def test_rows_larger_than_a_packet_arrive_whole_and_alone(mysql):
    # With its 4 bytes of length, the second fills a packet to the byte.
    sizes = [1, 2**24 - 5, 2, 2**24, 3]
    mysql.run("CREATE TABLE sizes (n int)")
    mysql.run("INSERT INTO sizes VALUES " + ", ".join(f"({size})" for size in sizes))
    mysql.run("CREATE VIEW t AS SELECT REPEAT('x', n) AS body FROM sizes")

    with connector(mysql).snapshot() as snapshot:
        table = snapshot.describe(mysql.path("t"))
        chunks = [chunk() for chunk in snapshot.scan(Query(table, table.columns), lambda: None)]

    assert [chunk["body"].str.count_matches("x", literal=True).item() for chunk in chunks] == sizes


def test_a_row_past_the_limit_is_refused(mysql, monkeypatch):
    monkeypatch.setattr(mysql_rows, "MAX_ROW_BYTES", 16 << 20)
    mysql.run("CREATE VIEW t AS SELECT REPEAT('x', 9000000) AS a, REPEAT('y', 9000000) AS b")

    with pytest.raises(SourceError, match="larger than 16 MB"):
        read(mysql)


def test_a_view_is_never_cut_short_silently(mysql):
    mysql.run("CREATE TABLE parts (n int)")
    mysql.run("INSERT INTO parts VALUES (900000), (900000)")
    mysql.run("CREATE VIEW t AS SELECT GROUP_CONCAT(REPEAT('x', n)) AS a FROM parts")
    mysql.run("CREATE VIEW huge AS SELECT REPEAT('xx', n * 1000) AS a FROM parts")

    assert len(read(mysql).item()) == 1_800_001
    with pytest.raises(SourceError, match="max_allowed_packet"):
        read(mysql, "huge")


@pytest.mark.parametrize(("charset", "value"), [("cp1251", "3F98"), ("ucs2", "D800")])
def test_bytes_that_are_no_text_are_not_replaced(mysql, charset, value):
    mysql.run(f"CREATE TABLE t (label varchar(5) CHARSET {charset})")
    mysql.run(f"INSERT INTO t VALUES (x'{value}')")

    with pytest.raises(SourceError, match="label holds bytes that are no text"):
        read(mysql)
