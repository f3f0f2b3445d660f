"""A row filter means in a database what it means in a mapping."""

import random

import pytest

from forebay.connectors.base import Policy, SourceError
from forebay.connectors.mysql_dialect import MySQLDialect
from forebay.connectors.postgresql import PostgreSQL
from forebay.connectors.registry import connector_class
from forebay.connectors.sql import select
from forebay.connectors.tables import Query
from forebay.engine.prep.evaluation import Evaluator

NAMES = ("id", "a", "b", "n", "price", "flag")
ROWS = [
    (1, "gold", "gold", 1, 1.5, True),
    (2, "Gold", "gold", 7, 0.1, False),
    (3, "gold ", None, -7, 19.99, None),
    (4, None, None, None, None, None),
    (5, "", "Éa", 0, -2.25, True),
    (6, "göld", "GÖLD", 2147483647, 0, False),
    (7, "\t50%_off\u00a0\n", "o'k\\", 10, 3, True),
    (8, "Zoo😀", "apple", 3, 0.3, False),
]
AS_IN_A_MAPPING = r"""
a == "gold"
"gold" != a
a == b
a != b
a == null
a != null
a == ""
not (a == "gold")
a < "gold"
a >= b
not (n > 1)
n == 1 or n == 7 or n == -7
n == "7"
n > 0.5 and n < 7.5
n == 7.0
n + 1 > 2147483647
n * n > 100
n / 2 == 3.5
n / 3 > 0.33333333
n % 4 == -3
-n > 0
n - -1 == 2
price * 3 == 59.97
price + 0.2 == 0.3
price > n
flag
not flag
flag == false
flag != true
flag == (n > 1)
(n > 1) == null
(n > 1) != null
(n > 1) == false
n > null
null
lower(a) == "gold"
upper(a) == b
lower(b) == "éa"
lower(a) == lower(b)
trim(a) == "50%_off"
rtrim(a) == "gold"
ltrim(a) == a
left(a, 2) == "go"
left(a, 9) == "gold"
left(a, 5) == "\t50%_"
left(a, 0) == ""
right(a, 1) == "😀"
instr(a, "old") >= 0
instr(a, "G") == 0
instr(a, "l") == 2
instr(a, "%") < 0
instr(a, b) >= 0
instr(a, "") == 0
size_of(a) == 4
is_empty(a)
is_empty(n)
a.equals(b)
a.equalsIgnoreCase(b)
b == "o'k\\"
a == "x' OR '1'='1"
a == "%s"
coalesce(b, a, "none") == "gold "
coalesce(n, 5) == 5
(flag ? a : b) == "gold"
iif(n > 1, flag, true)
""".strip().splitlines()


@pytest.fixture
def kept(source_db):
    """The ids of the rows of the table `t` that a filter keeps."""
    account = connector_class(source_db.kind)(source_db.values, Policy(trusted=True))

    def kept(*conditions, zone="UTC"):
        with account.snapshot() as snapshot:
            table = snapshot.describe(source_db.path("t"))
            found = {}
            for condition in conditions:
                chunks = snapshot.scan(
                    Query(table, table.columns[:1], condition, zone), lambda: None
                )
                found[condition] = sorted(int(id) for chunk in chunks for id in chunk()["id"])
        return found if len(conditions) > 1 else found[conditions[0]]

    return kept


def fill(db):
    db.run(
        "CREATE TABLE t (id int, a varchar(20), b text, n int, price decimal(8,2), flag "
        + ("boolean)" if db.is_postgresql else "bit(1)) CHARSET utf8mb4")
    )
    for row in ROWS:
        db.run("INSERT INTO t VALUES (%s, %s, %s, %s, %s, %s)", *row)


def by_the_engine(condition):
    results = Evaluator(condition).evaluate([dict(zip(NAMES, row, strict=True)) for row in ROWS])
    assert not any(result.warning for result in results), condition
    return [row[0] for row, result in zip(ROWS, results, strict=True) if result.json == "true"]


def test_database_keeps_the_rows_that_a_mapping_would(source_db, kept):
    fill(source_db)
    chance = random.Random(4)
    shapes = ("not ({}) and ({})", "not (({}) or ({}))", "({}) or not ({})")
    mixed = [chance.choice(shapes).format(*chance.sample(AS_IN_A_MAPPING, 2)) for _ in range(15)]
    conditions = [*AS_IN_A_MAPPING, *mixed]

    assert kept(*conditions) == {condition: by_the_engine(condition) for condition in conditions}


def test_times_that_name_no_zone_are_read_in_the_dataflows(source_db, kept):
    wall, instant = ("timestamp", "timestamptz")
    if not source_db.is_postgresql:
        wall, instant = "datetime", "timestamp NULL"
    source_db.run("SET TIME ZONE 'UTC'" if source_db.is_postgresql else "SET time_zone = '+00:00'")
    source_db.run(f"CREATE TABLE t (id int, day date, wall {wall}, seen {instant})")
    for id, at in ((1, "2031-04-08 20:00:00"), (2, "2031-04-09 01:00:00"), (3, None)):
        source_db.run("INSERT INTO t VALUES (%s, %s, %s, %s)", id, at and at[:10], at, at)
    wanted = {
        'seen >= "2031-04-09"': [1, 2],
        'seen >= "2031-04-09T00:00:00Z"': [2],
        'seen == date("2031-04-09 01:30")': [1],
        'wall >= date("2031-04-09")': [2],
        'wall == "2031-04-08T14:30:00Z"': [1],
        'day == "2031-04-09"': [2],
        'day < "2031-04-09 00:00:01"': [1, 2],
        'day != "2031-04-09"': [1, 3],
        "day < wall": [1, 2],
    }

    assert kept(*wanted, zone="Asia/Kolkata") == wanted


def test_columns_of_other_types_compare_as_they_are_loaded(source_db, kept):
    if source_db.is_postgresql:
        source_db.run("CREATE EXTENSION citext; CREATE TYPE tier AS ENUM ('gold', 'basic')")
        columns = 'tier tier, name citext, big numeric(20), ratio real, "a%s""`b" bytea, key uuid'
    else:
        columns = "tier enum('gold', 'basic'), name varchar(9) CHARSET latin1, big bigint unsigned"
        columns += ', ratio float, `a%s"``b` blob, `key` char(36)'
    key = "0b0e9a0e-5c1f-4d53-9c57-3f6f3d1c2a10"
    source_db.run(f"CREATE TABLE t (id int, {columns})")
    source_db.run(f"INSERT INTO t VALUES (1, 'gold', 'Zoë', {2**64 - 1}, 0.1, 'x', '{key}')")
    source_db.run("INSERT INTO t VALUES (2, 'basic', 'zoe', 0, 0.5, NULL, NULL)")
    wanted = {
        'TIER == "gold" or tier == "no such"': [1],
        'tier < "c"': [2],
        'name == "zoe"': [2],
        'name == "Zoë" or name == "😀"': [1],
        f'big == "{2**64 - 1}"': [1],
        f'big == "{2**64 - 2}"': [],
        "big - 1 < 0": [2],
        "ratio == 0.1": [1],
        "ratio > 0.1": [2],
        '${a%s"`b} == null': [2],
        f'key == "{key}"': [1],
        f'key == "{key.upper()}" or key == "none"': [],
    }

    assert kept(*wanted) == wanted


def test_common_filters_use_an_index(source_db):
    db, dialect = source_db, PostgreSQL() if source_db.is_postgresql else MySQLDialect()
    db.run("CREATE TABLE t (id int, code varchar(9), day date, price decimal(8,2))")
    numbers = "generate_series(1, 3000) seq" if db.is_postgresql else "seq_1_to_3000"
    days = "date '2020-01-01' + " + ("seq" if db.is_postgresql else "INTERVAL seq DAY")
    db.run(f"INSERT INTO t SELECT seq, concat('c', seq), {days}, seq FROM {numbers}")
    for key in ("id", "day", "price", "code text_pattern_ops" if db.is_postgresql else "code"):
        db.run(f"CREATE INDEX by_{key.split()[0]} ON t ({key})")
    db.run("ANALYZE t" if db.is_postgresql else "ANALYZE TABLE t")
    with connector_class(db.kind)(db.values, Policy(trusted=True)).snapshot() as snapshot:
        table = snapshot.describe(db.path("t"))
    conditions = ("id == 5 or id == 9", "id < -1", "id == null", "price > 2999.5", 'code == "c7"')

    for condition in (*conditions, 'left(code, 4) == "c299"', 'day < "2020-01-05"'):
        query = Query(table, table.columns, condition)
        sql = select(query, dialect, [dialect.quote(column.name) for column in table.columns])
        plan = db.run(f"EXPLAIN {sql.text}", *sql.values)
        assert "by_" in str(plan if db.is_postgresql else plan[0][5]), condition


def test_filter_that_a_database_cannot_evaluate_is_refused_with_the_reason(source_db, kept):
    fill(source_db)
    reasons = {
        'sha256(a) == "x"': '"sha256" cannot be used like this in a row filter. A database can',
        "prize > 1": 'no column "prize". Did you mean "price"?',
        "a == 5": "at character 3, a value is a number, but text is needed",
        'n == "five"': "a number is needed",
        "n": "n is a number, but true or false is needed",
        "1 / n > 0": "divide only by a number other than zero",
        "n % 0 == 1": "divide only by a number other than zero",
        'a + b == "x"': "cannot join text",
        'date("31/01/2024") == null': "write a time as",
        'a == "\\u0000"': "cannot hold the character",
        "left(a, -1) == b": '"left" cannot be used like this',
        "1=1; DROP TABLE t": "is not expected",
    }

    for condition, reason in reasons.items():
        with pytest.raises(SourceError, match="The row filter cannot be used") as refusal:
            kept(condition)
        assert reason in refusal.value.message
        assert not refusal.value.passing
