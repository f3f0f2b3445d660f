import socket
import threading
import time
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone
from ipaddress import ip_network

import polars as pl
import pytest

from forebay.connectors import mysql_rows, mysql_session
from forebay.connectors.base import Policy, SourceError
from forebay.connectors.mysql import MySQLConnector
from forebay.connectors.tables import Query, Span, table_path

PASSWORD = "pässwörd ✓"
# More than the sockets' buffers hold, so the server is still sending when a test steps in.
ENDLESS = "CREATE VIEW t AS SELECT REPEAT('x', 9000) AS body FROM n a, n b, n c, n d"


def connector(database, policy=None, /, **values):
    return MySQLConnector(database.values | values, policy or Policy(trusted=True))


def describe(database, name="t", /, **values):
    with connector(database, **values).snapshot() as snapshot:
        return snapshot.describe(table_path(database.name, name))


def scan(snapshot, query, touch=lambda: None):
    empty = pl.DataFrame(schema={column.name: pl.String for column in query.columns})
    return pl.concat([empty, *(chunk() for chunk in snapshot.scan(query, touch))])


def whole(snapshot, database, name="t"):
    table = snapshot.describe(table_path(database.name, name))
    return Query(table, table.columns)


def read(database, name="t", /, **values):
    with connector(database, **values).snapshot() as snapshot:
        return scan(snapshot, whole(snapshot, database, name))


def refusal(action, *arguments, **values):
    with pytest.raises(SourceError) as caught:
        action(*arguments, **values)
    return caught.value


def numbers(database, count):
    database.run("CREATE TABLE n (i int)")
    database.run("INSERT INTO n VALUES " + ", ".join(f"({i})" for i in range(count)))


def oldest_open(account, at_least):
    """The server renews its list of transactions only when nobody has read it for 0.1 s."""
    for _ in range(40):
        with account.snapshot() as snapshot:
            if snapshot.oldest_open >= at_least:
                break
        time.sleep(0.25)
    return snapshot.oldest_open


@pytest.fixture
def reader(mysql):
    """A user with no rights yet."""
    mysql.run(f"CREATE USER {mysql.name} IDENTIFIED BY '{PASSWORD}'")
    yield {"user": mysql.name, "password": PASSWORD}
    mysql.run(f"DROP USER {mysql.name}")


def test_browsing_shows_tables_and_views_of_the_accounts_database(mysql):
    mysql.run("CREATE TABLE t (a int)")
    mysql.run("CREATE VIEW v AS SELECT a FROM t")
    account = connector(mysql)

    [schema] = account.children("/")

    assert schema.path == f"/{mysql.name}/"
    found = [(entry.name, entry.is_view) for entry in account.children(schema.path)]
    assert found == [("t", False), ("v", True)]
    assert account.find(mysql.path("v")).is_view
    assert "does not exist" in str(refusal(account.find, mysql.path("T%25")))


def test_an_account_with_no_database_sees_all_but_the_servers_own(mysql):
    mysql.run("CREATE TABLE t (a int)")

    names = {entry.name for entry in connector(mysql, database="").children("/")}

    assert mysql.name in names
    assert not names & {"mysql", "sys", "information_schema", "performance_schema"}


def test_the_database_setting_confines_the_account(mysql):
    mysql.run("CREATE TABLE t (a int)")
    table, account = describe(mysql), connector(mysql, database="information_schema")

    assert list(account.walk(f"/{mysql.name}/")) == []
    with account.snapshot() as snapshot:
        query = Query(table, table.columns, span=Span(table.columns[0]))
        assert "does not exist" in str(refusal(snapshot.describe, table.path))
        assert "does not exist" in str(refusal(scan, snapshot, query))
        assert "does not exist" in str(refusal(snapshot.highest, query, lambda: None))


def test_a_table_is_described_with_its_key_and_indexes(mysql):
    mysql.run("CREATE TABLE t (a int, b int, c date, d date, PRIMARY KEY (b, a), KEY (c, d))")

    table = describe(mysql)

    assert table.primary_key == ("b", "a")
    assert [column.is_indexed for column in table.columns] == [False, True, True, False]
    assert [column.is_nullable for column in table.columns] == [False, False, True, True]


def test_odd_names_are_only_names(mysql):
    mysql.run("CREATE TABLE `a``/%s {0}'` (`%s``; --` int, `^.*$` float, `{}` json, `*` blob)")
    mysql.run("INSERT INTO `a``/%s {0}'` VALUES (1, 0.1, '2', 'a')")

    rows = read(mysql, "a`/%s {0}'")

    assert (rows.columns, rows.rows()) == (
        ["%s`; --", "^.*$", "{}", "*"],
        [("1", "0.1", "2", "61")],
    )


def test_a_user_gets_only_the_columns_that_it_may_read(mysql, reader):
    mysql.run("CREATE TABLE t (a int, b int, c longtext, PRIMARY KEY (a, b))")
    mysql.run(f"GRANT SELECT (a, c), INSERT (b) ON t TO {mysql.name}")

    assert read(mysql, **reader).columns == ["a", "c"]
    assert describe(mysql, **reader).primary_key == ()


def test_rights_through_a_role_are_enough(mysql, reader):
    role = f"{mysql.name}_role"
    mysql.run("CREATE TABLE t (a int PRIMARY KEY, b json)")
    mysql.run(f"CREATE ROLE {role}")
    try:
        mysql.run(f"GRANT SELECT ON t TO {role}")
        mysql.run(f"GRANT {role} TO {mysql.name}")
        word = "FOR" if "MariaDB" in mysql.run("SELECT VERSION()")[0][0] else "TO"
        mysql.run(f"SET DEFAULT ROLE {role} {word} {mysql.name}")
        table = describe(mysql, **reader)
    finally:
        mysql.run(f"DROP ROLE {role}")

    assert ([column.kind for column in table.columns], table.primary_key) == (
        ["integer", "json"],
        ("a",),
    )


def test_a_snapshot_does_not_see_later_commits(mysql):
    numbers(mysql, 3)

    with connector(mysql).snapshot() as snapshot:
        mysql.run("INSERT INTO n VALUES (9)")
        query = whole(snapshot, mysql, "n")

        assert scan(snapshot, query)["i"].to_list() == ["0", "1", "2"]
        assert scan(snapshot, replace(query, limit=2)).height == 2
        assert snapshot.highest(replace(query, span=Span(query.columns[0])), lambda: None) == 2
        assert abs(snapshot.clock - datetime.now(UTC)) < timedelta(minutes=1)


def test_a_view_cannot_write(mysql):
    numbers(mysql, 1)
    mysql.run("CREATE FUNCTION f() RETURNS int DETERMINISTIC BEGIN DELETE FROM n; RETURN 1; END")
    mysql.run("CREATE VIEW t AS SELECT f() AS a")

    assert "read-only" in str(refusal(read, mysql))
    assert mysql.run("SELECT i FROM n") == [(0,)]


def test_the_advised_grant_reveals_open_transactions(mysql, reader):
    numbers(mysql, 1)
    mysql.run(f"GRANT SELECT ON n TO {mysql.name}")
    account, writer = connector(mysql, **reader), mysql.connect()
    writer.begin()
    writer.cursor().execute("INSERT INTO n VALUES (1)")

    [advice] = account.test()
    with account.snapshot() as snapshot:
        assert snapshot.oldest_open == timedelta()
    mysql.run(advice.partition("run: ")[2])

    assert account.test() == []
    assert timedelta() < oldest_open(account, timedelta.resolution) < timedelta(hours=1)


def test_tables_without_transactions_are_named(mysql):
    mysql.run("CREATE TABLE old (a int) ENGINE=MyISAM")
    mysql.run("CREATE TABLE t (a int)")

    [advice] = connector(mysql).test()

    assert "no transactions: old." in advice


@pytest.mark.parametrize("index", ["", ", KEY (at)"])
@pytest.mark.parametrize("declared", ["date", "datetime(6)"])
def test_impossible_dates_are_blanks_and_never_the_highest(mysql, declared, index):
    real = ["0001-01-01", "2020-02-29", "2020-03-31", "9999-12-31"]
    odd = ["0000-00-00", "0000-01-01", "1950-00-17", "1970-00-00", "2019-02-29", "2020-03-00"]
    odd += ["2020-04-31", "2021-00-17", "2029-00-17", "9999-00-17", None]
    mysql.run("SET sql_mode = 'ALLOW_INVALID_DATES'")
    mysql.run(f"CREATE TABLE t (label text, at {declared}{index})")
    for day in real + odd:
        mysql.run("INSERT INTO t VALUES (%s, %s)", day, day)
    parse = (date if declared == "date" else datetime).fromisoformat

    with connector(mysql).snapshot() as snapshot:
        query = whole(snapshot, mysql)

        def within(*bounds):
            return replace(query, span=Span(query.columns[1], *bounds))

        for place, day in enumerate(real):
            before = scan(snapshot, within(None, parse(day)))["label"]
            after = scan(snapshot, within(parse(day), None, True))["label"]
            assert (sorted(before), set(after)) == (real[:place], {*real[place:], *odd})
        highest = [snapshot.highest(within(), lambda: None, skip) for skip in range(5)]
        assert highest == [*map(parse, reversed(real)), None]


def test_finding_blanks_uses_the_index(mysql):
    numbers(mysql, 100)
    mysql.run("CREATE TABLE t (at datetime, other int, KEY (at))")
    mysql.run("INSERT INTO t SELECT '2020-01-01' + INTERVAL a.i + 100 * b.i HOUR, 1 FROM n a, n b")
    mysql.run("INSERT INTO t SELECT at, 2 FROM t")
    mysql.run("ANALYZE TABLE t")

    with connector(mysql).snapshot() as snapshot:
        query = whole(snapshot, mysql)
        start = datetime(2020, 1, 1) + timedelta(hours=9999)
        rows = scan(snapshot, replace(query, span=Span(query.columns[0], start, None, True)))
        reads = snapshot._session.ask("SHOW SESSION STATUS LIKE 'Handler_read%%next'")

    assert rows.height == 2
    assert sum(int(count) for _, count in reads) < 1000


def test_instants_are_compared_in_any_zone_and_beyond_the_types_range(mysql):
    mysql.run("SET sql_mode = '', time_zone = '+00:00'")
    mysql.run("CREATE TABLE t (at timestamp(6) NULL, KEY (at))")
    mysql.run("INSERT INTO t VALUES (0), (NULL), ('2031-04-09 10:15:00.000001')")
    at = datetime(2031, 4, 9, 15, 45, 0, 1, timezone(timedelta(hours=5.5)))
    early, late = (datetime(year, 1, 1, tzinfo=UTC) for year in (1960, 9999))
    spans = [(at, None), (None, at), (at + timedelta.resolution, None, True), (early, late)]

    with connector(mysql).snapshot() as snapshot:
        query = whole(snapshot, mysql)
        queries = [replace(query, span=Span(query.columns[0], *span)) for span in spans]

        assert [scan(snapshot, each).height for each in queries] == [1, 0, 2, 1]
        assert [snapshot.highest(each, lambda: None) for each in queries] == [at, None, None, at]


def test_a_silent_query_is_touched_and_can_be_stopped(mysql, monkeypatch):
    for module in (mysql_rows, mysql_session):
        monkeypatch.setattr(module, "TOUCH_SECONDS", 0.02)
    mysql.run("CREATE VIEW t AS SELECT SLEEP(1) AS a")
    touches = iter(range(3))

    def touch():
        if next(touches) == 2:
            raise InterruptedError

    with connector(mysql).snapshot() as snapshot, pytest.raises(InterruptedError):
        scan(snapshot, whole(snapshot, mysql), touch)


def test_a_server_that_stays_silent_is_given_up(mysql, monkeypatch):
    monkeypatch.setattr(mysql_session, "TOUCH_SECONDS", 0.02)
    monkeypatch.setattr(mysql_rows, "SILENT_SECONDS", 0.1)
    mysql.run("CREATE VIEW t AS SELECT SLEEP(1) AS a")

    assert refusal(read, mysql).passing


def test_a_scan_streams_and_can_be_left(mysql):
    numbers(mysql, 100)
    mysql.run(ENDLESS)

    with connector(mysql).snapshot() as snapshot:
        query = whole(snapshot, mysql)
        chunks = snapshot.scan(query, lambda: None)
        assert 1 < next(chunks)().estimated_size("mb") < 8
        chunks.close()

        assert "broke" in str(refusal(scan, snapshot, query))


@pytest.mark.parametrize("kill", ["KILL", "KILL QUERY"])
def test_a_scan_that_breaks_off_is_a_passing_fault(mysql, kill):
    numbers(mysql, 100)
    mysql.run(ENDLESS)

    with connector(mysql).snapshot() as snapshot:
        [(session,)] = snapshot._session.ask("SELECT CONNECTION_ID()")
        chunks = snapshot.scan(whole(snapshot, mysql), lambda: None)
        next(chunks)
        mysql.run(f"{kill} {session}")

        assert refusal(lambda: [chunk().height for chunk in chunks]).passing


def test_a_locked_or_emptied_table_is_a_passing_fault(mysql, monkeypatch):
    monkeypatch.setattr(mysql_session, "LOCK_SECONDS", 1)
    numbers(mysql, 1)

    with connector(mysql).snapshot() as snapshot:
        query = whole(snapshot, mysql, "n")
        mysql.run("TRUNCATE n")
        emptied = refusal(scan, snapshot, query)
    with connector(mysql).snapshot() as snapshot:
        mysql.run("LOCK TABLES n WRITE")
        locked = refusal(scan, snapshot, query)

    assert (emptied.passing, locked.passing) == (True, True)
    assert "emptied" in str(emptied)
    assert "lock" in str(locked)


def test_too_many_connections_is_a_passing_fault(mysql, reader):
    mysql.run(f"ALTER USER {mysql.name} WITH MAX_USER_CONNECTIONS 1")
    account = connector(mysql, **reader, database="")

    with account.snapshot():
        assert refusal(account.test).passing


def test_lasting_faults_name_their_cause_and_no_value(mysql, reader):
    mysql.run("CREATE TABLE n (a bigint)")
    mysql.run("INSERT INTO n VALUES (9000000000000000777)")
    mysql.run("CREATE VIEW t AS SELECT a * 9000000000000000777 AS a FROM n")
    faults = {
        "password": refusal(read, mysql, user=mysql.name, password="wrong"),
        "database does not exist": refusal(read, mysql, **reader),
        "/n does not exist": refusal(read, mysql, "n", **reader, database=""),
        "error 1690": refusal(read, mysql),
    }
    mysql.run("DROP TABLE n")
    faults["view rests on"] = refusal(read, mysql)

    for cause, fault in faults.items():
        assert cause in str(fault)
        assert not fault.passing
        assert "0777" not in str(fault).replace(mysql.name, "")


def test_a_tenant_reaches_only_allowed_networks(mysql):
    granted = Policy(networks=(ip_network("127.0.0.1/32"),))

    assert "not a public address" in str(refusal(connector(mysql, Policy()).test))
    assert connector(mysql, granted).test() == []


@pytest.mark.parametrize("greeting", [None, b"", b"SSH-2.0-Other\r\n", b"\2\0\0\0hi"])
def test_a_port_with_no_mysql_gives_a_clear_error(greeting):
    def greet():
        with listener.accept()[0] as client:
            client.sendall(greeting)

    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        if greeting is not None:
            listener.listen()
            threading.Thread(target=greet, daemon=True).start()
        values = {"host": "127.0.0.1", "port": str(listener.getsockname()[1]), "user": "u"}
        fault = refusal(MySQLConnector(values, Policy(trusted=True)).test)

    assert ("is not MySQL" in str(fault), fault.passing) == (bool(greeting), not greeting)
