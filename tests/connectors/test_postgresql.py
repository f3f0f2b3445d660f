import socket
import threading
import time
from datetime import UTC, date, datetime, timedelta
from ipaddress import ip_network

import polars as pl
import pytest

from forebay.connectors import postgresql_session
from forebay.connectors.base import Policy, SourceError
from forebay.connectors.postgresql import PostgreSQLConnector
from forebay.connectors.tables import Query, Span, table_path
from tests.servers import free_port, wait_for

LOOPBACK = Policy(networks=(ip_network("127.0.0.0/8"),))
OURS = "application_name = 'forebay source' AND datname = current_database()"


def idle():
    pass


def connector(server, policy=LOOPBACK, **values):
    return PostgreSQLConnector(server.values | values, policy)


def describe(account, name="t"):
    with account.snapshot() as snapshot:
        return snapshot.describe(table_path("public", name))


def scan(snapshot, query, touch=idle):
    frames = [chunk() for chunk in snapshot.scan(query, touch)]
    return pl.concat(frames).rows() if frames else []


def whole(snapshot, name="t"):
    table = snapshot.describe(table_path("public", name))
    return Query(table, table.columns)


def read(account, name="t"):
    with account.snapshot() as snapshot:
        return scan(snapshot, whole(snapshot, name))


def refusal(action, *arguments):
    with pytest.raises(SourceError) as caught:
        action(*arguments)
    return caught.value


def oldest_open(account):
    with account.snapshot() as snapshot:
        return snapshot.clock - snapshot.oldest_open, snapshot.oldest_open


@pytest.fixture
def reader(postgresql):
    """A role with no rights yet."""
    name = f"{postgresql.name}_reader"
    postgresql.run(f"CREATE ROLE {name} LOGIN")
    yield name
    postgresql.run(f"DROP OWNED BY {name}; DROP ROLE {name}")


def test_browsing_shows_every_kind_of_table(postgresql):
    postgresql.run("""
        CREATE SCHEMA sales; CREATE TABLE sales.parts (n int) PARTITION BY RANGE (n);
        CREATE TABLE low PARTITION OF sales.parts DEFAULT;
        INSERT INTO low SELECT generate_series(1, 1000); ANALYZE sales.parts;
        CREATE VIEW v AS SELECT 1 AS n; CREATE MATERIALIZED VIEW m AS SELECT 2 AS n;
        CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;
        CREATE FOREIGN TABLE f (n int) SERVER s; CREATE SEQUENCE q; CREATE TEMP TABLE own (n int)
    """)
    account = connector(postgresql)

    assert [entry.path for entry in account.children("/")] == ["/public/", "/sales/"]
    listed = {entry.name: entry.is_view for entry in account.children("/public/")}
    assert listed == {"f": False, "low": False, "m": True, "v": True}
    assert len(list(account.walk("/"))) == 5
    parts = account.find("/sales/parts")
    assert (parts.rows, parts.size) == (1000, account.find("/public/low").size)
    assert parts.size > 0
    assert account.find("/sales").is_folder
    assert read(account, "m") == [("2",)]
    for path in ("/public/none", "/none/", "/pg_catalog/pg_authid", "/a/b/c", "/public/%00"):
        assert not refusal(account.find, path).passing


def test_table_is_described_with_its_key_and_indexes(postgresql):
    postgresql.run("""
        CREATE TABLE t (a int, gone int, b text, c date, d date, PRIMARY KEY (b, a) INCLUDE (c));
        ALTER TABLE t DROP gone; CREATE INDEX ON t (c); CREATE INDEX ON t (d) WHERE a > 0
    """)
    table = describe(connector(postgresql))

    assert table.primary_key == ("b", "a")
    assert [(each.name, each.is_nullable, each.is_indexed) for each in table.columns] == [
        ("a", False, False),
        ("b", False, True),
        ("c", True, True),
        ("d", True, False),
    ]
    postgresql.run("CREATE TABLE heir () INHERITS (t)")
    assert describe(connector(postgresql)).primary_key == ()


def test_odd_names_are_only_names(postgresql):
    name = 'a/b%2F %s"; DROP {0} `'
    quoted = '"' + name.replace('"', '""') + '"'
    postgresql.run(f'CREATE TABLE {quoted} ({quoted} int, "^.*$" text, "*" text)')
    postgresql.run(rf"INSERT INTO {quoted} VALUES (5, 'x\y', 'z')")
    account = connector(postgresql)

    assert [entry.name for entry in account.walk("/")] == [name]
    assert read(account, name) == [("5", r"x\y", "z")]
    with account.snapshot() as snapshot:
        table = whole(snapshot, name).table
        assert snapshot.highest(Query(table, (), span=Span(table.columns[0], 1)), idle) == 5


def test_role_gets_only_what_it_may_read(postgresql, reader):
    postgresql.run(f"""
        CREATE TABLE t (id int PRIMARY KEY, town text); CREATE TABLE hidden (n int);
        INSERT INTO t VALUES (1, 'Leeds'); GRANT SELECT (town) ON t TO {reader}
    """)
    account = connector(postgresql, user=reader)

    assert [entry.name for entry in account.walk("/")] == ["t"]
    assert read(account) == [("Leeds",)]
    assert describe(account).primary_key == ()
    assert "may not read it" in refusal(read, account, "hidden").message


def test_snapshot_does_not_see_later_commits(postgresql):
    postgresql.run("CREATE TABLE t AS SELECT 1 AS n")

    with connector(postgresql).snapshot() as snapshot:
        postgresql.run("UPDATE t SET n = 2")
        assert scan(snapshot, whole(snapshot)) == [("1",)]


@pytest.mark.parametrize(
    "change",
    [
        "TRUNCATE part; INSERT INTO part VALUES (1)",
        "CREATE TABLE new AS TABLE part; CREATE OR REPLACE VIEW t AS TABLE new",
    ],
)
def test_table_rewritten_after_the_snapshot_is_not_taken_for_empty(postgresql, change):
    postgresql.run("CREATE TABLE part AS SELECT 1 AS n; CREATE VIEW t AS TABLE part")

    with connector(postgresql).snapshot() as snapshot:
        postgresql.run(change)
        assert refusal(scan, snapshot, whole(snapshot)).passing


def test_oldest_open_counts_other_transactions_of_this_database(postgresql):
    account, other = connector(postgresql), postgresql.connect()
    postgresql.connect("postgres").execute("BEGIN; SELECT")

    with account.snapshot():
        assert oldest_open(account)[1] == timedelta()
    other.execute("BEGIN")
    [(began,)] = other.execute("SELECT now()")
    assert oldest_open(account)[0] == began


def test_advised_grant_reveals_open_transactions(postgresql, reader):
    account = connector(postgresql, user=reader)
    postgresql.connect().execute("BEGIN; SELECT")
    [advice] = account.test()
    assert oldest_open(account)[1] == timedelta()

    postgresql.run(advice.partition("run: ")[2])

    assert account.test() == []
    assert oldest_open(account)[1] > timedelta()


@pytest.mark.parametrize(
    ("declared", "day"),
    [
        ("date", lambda day: date(2031, 4, day)),
        ("timestamp", lambda day: datetime(2031, 4, day)),
        ("timestamptz", lambda day: datetime(2031, 4, day, tzinfo=UTC)),
    ],
)
def test_spans_and_the_highest_delta(postgresql, declared, day):
    postgresql.run(f"""
        SET TIME ZONE 'UTC'; CREATE TABLE t (id text, at {declared});
        INSERT INTO t VALUES ('n', NULL), ('-', '-infinity'), ('b', '0044-03-15 BC'),
          ('1', '2031-04-01'), ('2', '2031-04-02'), ('y', '12000-01-01'), ('+', 'infinity')
    """)
    with connector(postgresql).snapshot() as snapshot:
        table = whole(snapshot).table

        def within(*bounds):
            return Query(table, table.columns[:1], span=Span(table.columns[1], *bounds))

        def ids(*bounds):
            return "".join(id for (id,) in scan(snapshot, within(*bounds)))

        assert (ids(), ids(None, None, True)) == ("b12y+", "n-b12y+")
        assert (ids(day(1), day(2)), ids(day(2), None, True)) == ("1", "n-2y+")
        assert ids(None, day(1)) == "b"
        found = [snapshot.highest(within(), idle, skip) for skip in range(3)]
        assert found == [day(2), day(1), None]
        assert snapshot.highest(within(None, day(2), True), idle) == day(1)


def test_wide_rows_come_in_small_chunks_and_a_scan_can_be_left(postgresql):
    postgresql.run("CREATE VIEW t AS SELECT repeat('x', 3000000), generate_series(1, 100000)")

    with connector(postgresql).snapshot() as snapshot:
        chunks = snapshot.scan(whole(snapshot), idle)
        assert [len(next(chunks)()) <= 6 for _ in range(3)] == [True] * 3
        chunks.close()
        wait_for(lambda: not postgresql.run(f"SELECT 1 FROM pg_stat_activity WHERE {OURS}"), 10)


def test_silent_query_is_touched_and_can_be_stopped(postgresql, monkeypatch):
    monkeypatch.setattr(postgresql_session, "TOUCH_SECONDS", 0.05)
    postgresql.run("CREATE VIEW t AS SELECT pg_sleep(600)::text")
    touches = iter(range(3))

    with connector(postgresql).snapshot() as snapshot, pytest.raises(ZeroDivisionError):
        scan(snapshot, whole(snapshot), lambda: 1 / (2 - next(touches)))
    wait_for(lambda: not postgresql.run(f"SELECT 1 FROM pg_stat_activity WHERE {OURS}"), 10)


def test_server_that_stays_silent_is_given_up(postgresql, monkeypatch):
    monkeypatch.setattr(postgresql_session, "SCAN_SECONDS", 0.1)
    postgresql.run("CREATE VIEW t AS SELECT pg_sleep(600)::text")

    error = refusal(read, connector(postgresql))

    assert (error.passing, error.message) == (True, "The database took too long to answer.")


@pytest.mark.parametrize("stop", ["pg_terminate_backend", "pg_cancel_backend"])
def test_scan_that_breaks_off_is_a_passing_fault(postgresql, stop):
    postgresql.run("CREATE VIEW t AS SELECT repeat('x', 1000), generate_series(1, 10000000)")

    with connector(postgresql).snapshot() as snapshot:
        chunks = snapshot.scan(whole(snapshot), idle)
        next(chunks)
        postgresql.run(f"SELECT {stop}(pid) FROM pg_stat_activity WHERE {OURS}")
        error = refusal(list, chunks)
    assert (error.passing, error.path) == (True, "/public/t")


def test_locked_table_can_be_browsed_and_reading_it_is_a_passing_fault(postgresql, monkeypatch):
    monkeypatch.setattr(postgresql_session, "LOCK_SECONDS", 0.2)
    postgresql.run("CREATE TABLE t (n int)")
    postgresql.connect().execute("BEGIN; LOCK t")

    assert describe(connector(postgresql)).columns
    error = refusal(read, connector(postgresql))
    assert error.passing
    assert "lock" in error.message


def test_busy_or_absent_server_is_a_passing_fault(postgresql, reader):
    postgresql.run(f"ALTER ROLE {reader} CONNECTION LIMIT 0")

    assert refusal(connector(postgresql, user=reader).test).passing
    assert refusal(connector(postgresql, port=str(free_port())).test).passing


def test_port_with_something_else_gives_a_clear_error(postgresql):
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def greet():
            with listener.accept()[0] as client:
                client.sendall(b"SSH-2.0-other\r\n")
                time.sleep(0.1)

        threading.Thread(target=greet, daemon=True).start()
        error = refusal(connector(postgresql, port=str(listener.getsockname()[1])).test)
    assert "No PostgreSQL server answered" in error.message


def test_lasting_faults_name_their_cause_and_no_value(postgresql):
    postgresql.run("""
        CREATE TABLE t AS SELECT 'secret' AS word; CREATE VIEW bad AS SELECT word::int FROM t;
        CREATE SEQUENCE s; CREATE VIEW writes AS SELECT nextval('s');
        CREATE MATERIALIZED VIEW unfilled AS TABLE t WITH NO DATA
    """)
    account = connector(postgresql)
    errors = {
        "cannot be calculated": refusal(read, account, "bad"),
        "only reads": refusal(read, account, "writes"),
        "refresh it": refusal(read, account, "unfilled"),
        "does not exist": refusal(read, account, "none"),
        'database "none" does not exist': refusal(connector(postgresql, database="none").test),
        'role "none" does not exist': refusal(connector(postgresql, user="none").test),
        "from 1 to 65535": refusal(connector(postgresql, port="5432,5433").test),
        "Fill in the account's user": refusal(connector(postgresql, user="").test),
        "tls setting is not valid": refusal(connector(postgresql, tls="prefer").test),
    }

    for cause, error in errors.items():
        assert cause in error.message
        assert "secret" not in error.message
        assert not error.passing


def test_tenant_reaches_one_host_in_an_allowed_network(postgresql, tmp_path):
    assert "not a public address" in refusal(connector(postgresql, Policy()).test).message
    for host in (str(tmp_path), "127.0.0.1,127.0.0.1"):
        assert "one name or address" in refusal(connector(postgresql, host=host).test).message
    assert connector(postgresql, host="localhost").test() == []


@pytest.mark.parametrize("own_host", ["127.0.0.1", "localhost", "%2Frun%2Fpostgresql", ""])
def test_forebays_own_database_is_no_source(postgresql, own_host):
    def account(name):
        own = f"postgresql://{own_host}:5432/{name}"
        return connector(postgresql, Policy(trusted=True, reserved=("/home", own)))

    assert "Forebay's own database" in refusal(account(postgresql.name).test).message
    assert account("another").test() == []
