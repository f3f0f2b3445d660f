"""What needs a cluster of the tests' own: TLS, passwords, prepared transactions and a standby."""

import os
import shutil
import subprocess
import tempfile
from datetime import timedelta
from pathlib import Path

import psycopg
import pytest

from forebay.connectors.base import Policy
from forebay.connectors.sql import BAD_CERTIFICATE, NO_TLS, UNKNOWN_CERTIFICATE
from tests.connectors.test_postgresql import connector, oldest_open, read, refusal
from tests.servers import free_port

RULES = """
hostssl all certified 127.0.0.1/32 cert
host all guarded 127.0.0.1/32 scram-sha-256
host all postgres 127.0.0.1/32 trust
local all postgres trust
"""


class Cluster:
    def __init__(self, programs, folder):
        self.programs, self.folder, self.port = programs, folder, free_port()
        self.values = {"host": "localhost", "port": str(self.port), "user": "postgres"}
        self.values |= {"database": "postgres", "tls": "require"}
        self.owner = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self.owner:
            shutil.chown(folder, self.owner)
        self.call(programs / "initdb", "-D", "data", "-U", "postgres", "-E", "UTF8", "--no-sync")
        for name in ("localhost", "certified"):
            make = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
            files = ("-keyout", f"{name}.key", "-out", f"{name}.crt")
            self.call(*make.split(), "-subj", f"/CN={name}", *files)
        (folder / "data/pg_hba.conf").write_text(RULES)
        (folder / "data/postgresql.auto.conf").write_text(f"""
            port = {self.port}
            listen_addresses = '127.0.0.1'
            unix_socket_directories = '{folder}'
            ssl = on
            ssl_cert_file = '../localhost.crt'
            ssl_key_file = '../localhost.key'
            ssl_ca_file = '../certified.crt'
            max_prepared_transactions = 1
            fsync = off
        """)

    def call(self, *command):
        subprocess.run(command, cwd=self.folder, user=self.owner, check=True, capture_output=True)

    def control(self, *action):
        self.call(self.programs / "pg_ctl", "-D", "data", "-l", "log", "-w", *action)

    def run(self, sql):
        with psycopg.connect(f"host=127.0.0.1 port={self.port} user=postgres") as connection:
            connection.autocommit = True
            connection.execute(sql)

    def pem(self, name):
        return (self.folder / name).read_text()


@pytest.fixture(scope="module")
def cluster():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found and not os.environ.get("CI"):
        pytest.skip("PostgreSQL's initdb is not installed")
    # The server's user cannot enter pytest's own folders.
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(found[-1].parent, Path(folder))
        cluster.control("start")
        try:
            cluster.run("""
                CREATE ROLE certified LOGIN; CREATE ROLE guarded LOGIN PASSWORD 'open sesame';
                CREATE VIEW t AS SELECT n, repeat('x', n) FROM generate_series(1, 5000) n
            """)
            yield cluster
        finally:
            cluster.control("stop", "-m", "immediate")


def test_rows_are_the_same_over_tls(cluster):
    rows = [(str(n), "x" * n) for n in range(1, 5001)]

    assert (
        read(connector(cluster, tls="verify", ca_certificate=cluster.pem("localhost.crt"))) == rows
    )
    assert read(connector(cluster, tls="off")) == rows


def test_certificate_and_host_are_verified_by_default(cluster):
    def message(**values):
        return refusal(connector(cluster, tls="", **values).test).message

    authority = cluster.pem("localhost.crt")
    assert message() == UNKNOWN_CERTIFICATE
    assert message(ca_certificate=cluster.pem("certified.crt")) == UNKNOWN_CERTIFICATE
    assert message(ca_certificate=authority, host="127.0.0.1") == UNKNOWN_CERTIFICATE
    assert message(ca_certificate="nonsense") == BAD_CERTIFICATE
    assert connector(cluster, host="127.0.0.1").test() == []


@pytest.mark.parametrize("tls", ["verify", "require"])
def test_tls_never_falls_back_to_plain_text(postgresql, tls):
    if postgresql.run("SHOW ssl") == [("on",)]:
        pytest.skip("This machine's PostgreSQL offers TLS")

    assert refusal(connector(postgresql, tls=tls).test).message == NO_TLS


def test_client_certificate_is_presented(cluster):
    def account(**values):
        certificate = cluster.pem("certified.crt")
        return connector(cluster, user="certified", client_certificate=certificate, **values)

    assert "GRANT" in account(client_key=cluster.pem("certified.key")).test()[0]
    for key in ("", "nonsense", cluster.pem("localhost.key")):
        assert refusal(account(client_key=key).test).message == BAD_CERTIFICATE


def test_wrong_password_is_a_lasting_fault(cluster):
    error = refusal(connector(cluster, user="guarded", password="wrong").test)

    assert "user and password" in error.message
    assert not error.passing
    assert connector(cluster, user="guarded", password="open sesame").find("/").is_folder


def test_tenant_borrows_none_of_the_operators_credentials(cluster, tmp_path, monkeypatch):
    (tmp_path / ".postgresql").mkdir()
    files = {
        ".pgpass": "*:*:*:*:open sesame",
        ".pg_service.conf": "[own]\npassword=open sesame\noptions=-c role=nobody",
        ".postgresql/postgresql.crt": cluster.pem("certified.crt"),
        ".postgresql/postgresql.key": cluster.pem("certified.key"),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o600)
    monkeypatch.setenv("HOME", str(tmp_path))
    variables = {
        "PGAPPNAME": "first with the files alone",
        "PGPASSFILE": tmp_path / ".pgpass",
        "PGSSLCERT": tmp_path / ".postgresql/postgresql.crt",
        "PGSSLKEY": tmp_path / ".postgresql/postgresql.key",
        "PGPASSWORD": "open sesame",
        "PGSERVICE": "own",
        "PGTARGETSESSIONATTRS": "standby",
    }

    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
        assert "user and password" in refusal(connector(cluster, user="guarded").test).message
        assert "client certificate" in refusal(connector(cluster, user="certified").test).message
    assert connector(cluster).test() == []
    assert connector(cluster, Policy(trusted=True), user="guarded").find("/").is_folder


def test_only_the_operator_may_use_a_socket(cluster):
    values = {"host": str(cluster.folder), "tls": "off"}

    assert connector(cluster, Policy(trusted=True), **values).test() == []
    assert "socket's path" in refusal(connector(cluster, **values).test).message


def test_prepared_transaction_counts_as_open(cluster):
    cluster.run("BEGIN; CREATE TABLE late (n int); PREPARE TRANSACTION 'late'")
    assert oldest_open(connector(cluster))[1] > timedelta()

    cluster.run("COMMIT PREPARED 'late'")
    assert oldest_open(connector(cluster))[1] == timedelta()


def test_standby_is_named_and_its_lag_counts_as_open(cluster):
    cluster.run("CREATE TABLE replayed (n int)")
    cluster.control("stop", "-m", "immediate")
    cluster.call("touch", "data/standby.signal")
    cluster.control("start")
    try:
        assert "standby" in connector(cluster).test()[0]
        assert oldest_open(connector(cluster))[1] > timedelta()
        assert len(read(connector(cluster))) == 5000
    finally:
        cluster.control("promote")
