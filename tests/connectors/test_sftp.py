import os
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_network

import asyncssh
import pytest
from cryptography.hazmat.primitives import serialization

from apps.sources.accounts import create_account
from apps.sources.selections import select
from forebay.connectors import ssh
from forebay.connectors.base import Policy, SourceError
from forebay.connectors.sftp import SFTPConnector
from tests.factories import dataflow_from, members_csv, operator, run_to_end, stored
from tests.servers import free_port, wait_for
from tests.sftp_server import SftpServer

OPERATOR = Policy(trusted=True)
CONTENT = random.Random(1).randbytes(300_000)


@pytest.fixture
def server():
    server = SftpServer()
    yield server
    server.stop()


@pytest.fixture
def root(tmp_path):
    put(tmp_path / "in/a.bin", CONTENT)
    return tmp_path / "in"


@pytest.fixture
def connect(server, root):
    def connect(policy=OPERATOR, **settings):
        return SFTPConnector(server.account | {"folder": str(root)} | settings, policy)

    return connect


def put(path, content, modified=1000):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    os.utime(path, (modified, modified))


def read(source, path):
    with source.open(source.find(str(path))) as file:
        return file.read()


def fault(action, match):
    with pytest.raises(SourceError, match=match) as caught:
        action()
    return caught.value


def test_dataflow_loads_each_file_once_and_fetches_it_once(sandbox, server, root):
    put(root / "day=1/m.csv", members_csv(2))
    for unfinished in ("m.csv.part", "m.csv.filepart", "m.TMP"):
        put(root / "day=1" / unfinished, members_csv(1))
    values = server.account | {"folder": str(root)}
    account = create_account(sandbox, "sftp", "Shop", values, actor=operator())
    dataflow = dataflow_from(select(account, f"{root}/day=*/", actor=operator()), on_change="add")

    run = run_to_end(dataflow)
    assert (run.ingested, run.files_without_data) == (2, 3)
    assert server.bytes_sent == len(members_csv(2))

    put(root / "day=1/m.csv", members_csv(2), modified=2000)
    assert run_to_end(dataflow).files_already_loaded == 1
    assert len(stored(dataflow.dataset)) == 2


def test_unpinned_key_is_shown_and_no_credential_is_sent(connect, server):
    error = fault(connect(host_key="").test, "enter it as the host key")

    assert server.account["host_key"] in error.message
    assert server.sign_ins == []


def test_changed_key_is_a_lasting_fault_and_no_credential_is_sent(connect, server):
    other = asyncssh.generate_private_key("ssh-ed25519").get_fingerprint()

    assert not fault(connect(host_key=other).test, "host key has changed").passing
    assert server.sign_ins == []


def test_any_of_the_servers_keys_may_be_pinned(connect, server):
    assert connect(host_key=f"256 {server.keys[1].get_fingerprint()} (ECDSA)").test() == []


@pytest.mark.parametrize("kind", ["ssh-ed25519", "ecdsa-sha2-nistp256", "ssh-rsa"])
def test_private_key_with_a_passphrase(connect, server, kind):
    key = asyncssh.generate_private_key(kind)
    values = {"auth": "key", "private_key": key.export_private_key("pkcs8-pem", "open").decode()}
    fault(connect(**values, passphrase="shut").test, "could not be read")
    fault(connect(**values, passphrase="open").test, "refused the user name or the private key")

    server.allowed_keys.append(key)

    assert connect(**values, passphrase="open").test() == []


def test_private_key_in_opensshs_format_as_a_browser_sends_it(connect, server):
    server.allowed_keys.append(key := asyncssh.generate_private_key("ssh-ed25519"))
    locked = serialization.PrivateFormat.OpenSSH.encryption_builder().kdf_rounds(1).build(b"open")
    text = key.pyca_key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, locked
    )
    pasted = text.decode().replace("\n", "\r\n").strip()

    assert connect(auth="key", private_key=pasted, passphrase="open").test() == []


def test_wrong_password_is_lasting_and_tried_once(connect, server):
    source = connect(password="guess")

    for _ in range(2):
        assert not fault(source.test, "refused the user name or the password").passing
    assert server.sign_ins == ["shop"]


def test_wrong_settings_are_named(connect, root):
    assert not fault(connect(port="ssh").test, "port must be").passing
    assert not fault(connect(folder=f"{root}/nope").test, "does not exist").passing
    assert fault(connect(port=str(free_port())).test, "did not answer").passing


def test_tenant_reaches_a_private_host_only_in_a_granted_network(connect, server):
    fault(connect(Policy()).test, "not a public address")
    assert not server.connections

    assert connect(Policy(networks=(ip_network("127.0.0.0/8"),))).test() == []


def test_paths_and_links_stay_under_the_root(connect, root):
    put(root.parent / "secret.csv", b"a\n1\n")
    (root / "out.csv").symlink_to(root.parent / "secret.csv")
    (root / "up").symlink_to(root.parent)
    (root / "same.bin").symlink_to(root / "a.bin")
    source = connect()
    listed = {entry.name: entry for entry in source.walk(source.root)}

    assert list(listed) == ["a.bin", "out.csv", "same.bin", "up"]
    assert read(source, root / "same.bin") == CONTENT
    fault(lambda: source.digest(listed["out.csv"]), "outside this account")
    for path in ("up/", "up/secret.csv", "../secret.csv"):
        with pytest.raises(SourceError, match="outside this account"):
            source.children(f"{root}/{path}")


def test_reads_from_any_place_though_the_server_gives_short_replies(connect, server, root):
    server.on_read = lambda offset, size: min(size, 10_000)
    source = connect()

    with source.open(source.find(f"{root}/a.bin")) as file:
        file.seek(-5, 2)
        assert file.read() == CONTENT[-5:]
        file.seek(7)
        assert file.read() == CONTENT[7:]


@pytest.mark.parametrize("channels", [1, 10])
def test_threads_share_one_connection_which_then_closes(
    connect, server, root, channels, monkeypatch
):
    monkeypatch.setattr(ssh, "IDLE_SECONDS", 0.5)
    server.max_channels = channels
    for number in range(24):
        put(root / f"{number}.bin", CONTENT[number:70_000])
    source = connect()

    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda number: read(source, root / f"{number}.bin"), range(24)))

    assert found == [CONTENT[number:70_000] for number in range(24)]
    assert server.sign_ins == ["shop"]
    wait_for(lambda: not server.connections)
    assert read(source, root / "a.bin") == CONTENT


@pytest.mark.parametrize("change", [lambda path: put(path, CONTENT[::-1], 1001), os.remove])
def test_file_that_changes_or_vanishes_midway_is_a_passing_fault(connect, server, root, change):
    def on_read(offset, size):
        if offset == 2**16:
            change(root / "a.bin")
        return size

    server.on_read = on_read

    assert fault(lambda: read(connect(), root / "a.bin"), "changed while").passing


def test_fresh_file_is_read_only_once_its_second_is_over(connect, server, root):
    (root / "a.bin").write_bytes(b"first")
    reads = []
    server.on_read = lambda offset, size: reads.append(time.time()) or size

    assert read(connect(), root / "a.bin") == b"first"
    assert int(min(reads)) > int((root / "a.bin").stat().st_mtime)


def test_dropped_connection_is_a_passing_fault(connect, server, root):
    server.on_read = lambda offset, size: server.drop_connections()

    assert fault(lambda: read(connect(), root / "a.bin"), "stopped answering").passing


def test_silent_server_is_given_up_on(connect, server, root, monkeypatch):
    monkeypatch.setattr(ssh, "REPLY_SECONDS", 0.5)
    server.on_read = lambda offset, size: None
    assert fault(lambda: read(connect(), root / "a.bin"), "stopped answering").passing

    with socket.create_server(("127.0.0.1", 0)) as mute:
        assert fault(connect(port=str(mute.getsockname()[1])).test, "stopped answering").passing
