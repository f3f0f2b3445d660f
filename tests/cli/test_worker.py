"""Real processes, killed in the middle of a run."""

import json
import os
import signal
import socket
import sqlite3
from contextlib import closing

import pytest

from tests.factories import members_csv
from tests.servers import listens, wait_for

ROWS = 400_000
QUEUE_A_RUN = """
from apps.dataflows.models import Dataflow
from apps.dataflows.runs import start_run
from apps.jobs.scope import every_sandbox
from apps.orgs.actors import Actor
from apps.orgs.services import ensure_operator
with every_sandbox():
    start_run(Dataflow.objects.get(), actor=Actor(ensure_operator()))
"""


@pytest.fixture
def ingest(forebay, tmp_path):
    """The command for a dataflow that has loaded one row, and has a large file waiting."""
    forebay.environment["FOREBAY_LEASE_SECONDS"] = "3"
    folder = tmp_path / "in"
    folder.mkdir()
    (folder / "a.csv").write_bytes(members_csv(1, first=0))
    command = ["ingest", folder, "--dataset", "members", "--json"]
    assert forebay.run(*command).returncode == 0
    (folder / "b.csv").write_bytes(members_csv(ROWS))
    return command


def ask(forebay, sql):
    with closing(sqlite3.connect(forebay.home / "forebay.sqlite3", timeout=30)) as database:
        return [value for (value,) in database.execute(sql)]


def kill_in_mid_run(forebay, process):
    wait_for(lambda: ask(forebay, "select key from datasets_stagingfolder"), pause=0.002)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert ask(forebay, "select status from dataflows_run") == ["success", "running"]
    assert exported(forebay) == [0]


def exported(forebay):
    lines = forebay.run("export", "members", "--format", "csv").stdout.splitlines()
    return [int(line.split(",")[3]) for line in lines[1:]]


def test_run_of_a_killed_worker_is_done_once_by_the_next(forebay, ingest):
    assert forebay.run("shell", "-c", QUEUE_A_RUN).returncode == 0
    kill_in_mid_run(forebay, forebay.start("worker"))

    forebay.start("worker")

    wait_for(lambda: ask(forebay, "select status from dataflows_run") == ["success", "success"])
    assert exported(forebay) == list(range(ROWS + 1))


def test_killed_ingest_is_marked_failed_and_the_same_command_then_works(forebay, ingest):
    kill_in_mid_run(forebay, forebay.start(*ingest))

    assert json.loads(forebay.run(*ingest).stdout)["ingested"] == ROWS

    assert ask(forebay, "select status from dataflows_run") == ["success", "failed", "success"]
    assert "was stopped" in ask(forebay, "select errors from dataflows_run")[1]
    assert exported(forebay) == list(range(ROWS + 1))


def test_up_refuses_a_port_in_use(forebay):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = forebay.run("up", "--port", taken.getsockname()[1])

    assert (done.returncode, "already in use" in done.stderr) == (2, True)


def test_portal_and_worker_stop_when_up_is_killed(forebay):
    forebay.up()
    wait_for(lambda: ask(forebay, "select name from jobs_worker"))

    forebay.processes[0].kill()

    wait_for(lambda: not listens(int(forebay.url.rpartition(":")[2])))
    wait_for(lambda: not ask(forebay, "select name from jobs_worker"))
