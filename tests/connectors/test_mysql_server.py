"""Against a MariaDB of the tests' own, with TLS and the least helpful defaults."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pymysql
import pytest

from forebay.connectors.sql import BAD_CERTIFICATE, NO_TLS, UNKNOWN_CERTIFICATE
from tests.connectors.test_mysql import connector, oldest_open, read, refusal, scan, whole

SETUP = """
    SET GLOBAL sql_select_limit = 1, max_join_size = 1, max_statement_time = 0.000001,
        time_zone = '-07:00', max_allowed_packet = 65536, tx_isolation = 'READ-UNCOMMITTED',
        sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH,TRADITIONAL', autocommit = 0;
    CREATE DATABASE shop;
    CREATE TABLE shop.t (code char(4), at timestamp NULL, body longblob);
    CREATE TABLE shop.`it's\\` (a int);
    INSERT INTO shop.t VALUES ('a', FROM_UNIXTIME(86400), REPEAT('z', 6000000)), ('b', NULL, '');
    CREATE USER plain; GRANT SELECT, PROCESS ON *.* TO plain;
    CREATE USER certified REQUIRE X509; GRANT SELECT, PROCESS ON *.* TO certified
"""


def run(*command):
    subprocess.run(command, check=True, capture_output=True)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    program = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program and not os.environ.get("CI"):
        pytest.skip("mariadbd is not installed")
    folder = tmp_path_factory.mktemp("mariadb")
    certificate, key, address = folder / "cert.pem", folder / "key.pem", folder / "s"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    names = "subjectAltName=IP:127.0.0.1"
    run(*request.split(), "-addext", names, "-keyout", key, "-out", certificate)
    common = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
    common += ["--innodb-log-file-size=16M", f"--tmpdir={folder}"]
    run("mariadb-install-db", *common, "--skip-test-db", "--auth-root-authentication-method=normal")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    listen = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={address}"]
    tls = [f"--ssl-cert={certificate}", f"--ssl-key={key}", f"--ssl-ca={certificate}"]
    command = [program, *common, *listen, *tls, "--require-secure-transport"]
    with subprocess.Popen(command, env=os.environ | {"TZ": "IST-5:30"}) as process:
        try:
            while not address.exists():
                assert process.poll() is None
                time.sleep(0.05)
            with pymysql.connect(unix_socket=str(address), user="root", autocommit=True) as own:
                for statement in SETUP.split(";"):
                    own.query(statement)
                values = {"host": "127.0.0.1", "port": str(port), "user": "plain"}
                values["ca_certificate"] = certificate.read_text()
                yield SimpleNamespace(name="shop", values=values, own=own, key=key.read_text())
        finally:
            process.kill()


def test_rows_are_the_same_over_tls_whatever_the_defaults(server):
    rows = read(server)

    assert rows.drop("body").rows() == [("a", "1970-01-02 00:00:00"), ("b", None)]
    assert rows["body"].eq_missing("7a" * 6_000_000).to_list() == [True, False]
    assert read(server, "it's\\").columns == ["a"]


def test_an_open_transaction_is_timed_but_not_read(server):
    server.own.begin()
    server.own.query("INSERT INTO shop.t (code) VALUES ('c')")
    try:
        age = oldest_open(connector(server), timedelta.resolution)
        with connector(server).snapshot() as snapshot:
            assert scan(snapshot, whole(snapshot, server)).height == 2
    finally:
        server.own.rollback()

    assert timedelta() < age < timedelta(minutes=1)
    assert abs(snapshot.clock - datetime.now(UTC)) < timedelta(minutes=1)


def test_the_certificate_and_its_host_are_verified_unless_waived(server):
    assert str(refusal(connector(server, ca_certificate="").test)) == UNKNOWN_CERTIFICATE
    assert str(refusal(connector(server, host="localhost").test)) == UNKNOWN_CERTIFICATE
    assert str(refusal(connector(server, ca_certificate="nonsense").test)) == BAD_CERTIFICATE
    assert connector(server, ca_certificate="", tls="require").test() == []
    assert refusal(connector(server, tls="off").test).passing is False


def test_a_client_certificate_is_presented(server):
    client = {"user": "certified", "client_certificate": server.values["ca_certificate"]}

    assert connector(server, **client, client_key=server.key).test() == []
    assert "client certificate" in str(refusal(connector(server, user="certified").test))
    assert str(refusal(connector(server, **client).test)) == BAD_CERTIFICATE


@pytest.mark.parametrize("tls", ["", "verify", "require"])
def test_tls_never_falls_back_to_plain_text(mysql, tls):
    if mysql.connect().server_capabilities & pymysql.constants.CLIENT.SSL:
        pytest.skip("This server offers TLS")

    assert NO_TLS in str(refusal(connector(mysql, tls=tls).test))
