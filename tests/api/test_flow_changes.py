"""Changes to a flow, or to its source connection, once it has loaded."""

import pytest

from apps.api.flow_specs import TABLES
from apps.dataflows.models import Dataflow
from apps.sources.selections import save_format
from apps.sources.tables import choose_rows
from apps.sources.uploads import create_upload_selection
from apps.streams.models import Stream
from forebay.engine.formats.base import Format
from tests.api.flowing import Script, counts, put
from tests.api.loopback import watch_transactions
from tests.api.test_connections import connect
from tests.factories import (
    dataflow_from,
    make_dataflow,
    make_dataset,
    members_csv,
    operator,
    stored,
    work,
)
from tests.streams.sending import Inlet, member

PEOPLE = {"type": "object", "properties": {"n": {"type": "integer"}, "city": {"type": "string"}}}


@pytest.fixture
def api(sandbox, s3):
    return Script(sandbox, s3)


@pytest.fixture
def people(api, postgresql):
    """The id of a source connection."""
    postgresql.run("CREATE TABLE people (n int PRIMARY KEY, city text, age int)")
    postgresql.run("INSERT INTO people VALUES (1, 'Oslo', 30), (2, 'Rome', 40)")
    account, params = connect(api, postgresql), {"tableName": "people"}
    return api.make("sourceConnections", baseConnectionId=account, params=params)


def delta(name):
    return {"name": "Copy", "params": {"deltaColumn": {"name": name}}}


def columns(*names):
    return put("/params/columns", [{"name": name} for name in names])


def test_delta_column_is_checked_with_no_transaction_open(api, people, monkeypatch):
    dataset, awaited = make_dataset(api.sandbox, PEOPLE), watch_transactions(monkeypatch)

    flow = api.flow(people, dataset, spec=TABLES, transformations=[delta("n")])
    changed = api.patch("flows", flow, put("/transformations/1", delta("age")))

    assert changed["transformations"][1]["params"]["deltaColumn"]["name"] == "age"
    wrong = [put("/name", "Other"), put("/transformations/1", delta("city"))]
    assert "deltaColumn" in api.refused("PATCH", f"/flows/{flow}", wrong)
    assert api.read("flows", flow) == changed
    assert not awaited


def test_source_connection_keeps_the_columns_that_a_flow_reads(api, people):
    dataset = make_dataset(api.sandbox, PEOPLE)
    flow = api.flow(people, dataset, spec=TABLES)

    assert "city" in api.refused("PATCH", f"/sourceConnections/{people}", [columns("n")], 409)
    api.patch("sourceConnections", people, columns("n", "city"))

    assert counts(api.last_run(flow)) == ("success", 2, 2, 0, 0)
    assert sorted(row["city"] for row in stored(dataset)) == ["Oslo", "Rome"]


def test_source_connection_does_not_undo_a_flows_own_condition(api, people):
    flow = api.flow(people, make_dataset(api.sandbox, PEOPLE), spec=TABLES)
    choose_rows(Dataflow.objects.get().selection, [], "age < 35", actor=operator())

    wider = [put("/params/condition", "age < 99")]
    assert "own condition" in api.refused("PATCH", f"/sourceConnections/{people}", wider, 409)

    assert counts(api.last_run(flow)) == ("success", 1, 1, 0, 0)


def test_rename_keeps_a_setting_that_the_wire_does_not_show(api, tmp_path):
    selection = make_dataflow(api.sandbox, tmp_path).selection
    save_format(selection, strict := Format(rejects_unknown=True), actor=operator())

    api.patch("sourceConnections", selection.public_id, put("/name", "Renamed"))

    selection.refresh_from_db()
    assert (selection.name, selection.format) == ("Renamed", strict)


def test_columns_are_ignored_made_optional_and_widened(api):
    api.upload("in/a.csv", members_csv(1))
    flow, dataset = api.members()
    work()

    api.upload("in/b.csv", b"id,email,tier,points,size\nm2,b@x.example,gold,2,9\n")
    run = api.run(flow)
    assert run["drift"]["newColumns"] == ["size"]
    assert api.act(run, "ignore_column", column="size")["id"] == run["id"]

    api.upload("in/c.csv", b"id,email,points,size\nm3,c@x.example,3,9\n")
    run = api.run(flow)
    assert (run["drift"]["newColumns"], run["drift"]["vanishedColumns"]) == ([], ["tier"])
    assert counts(api.act(run, "make_optional", column="tier")) == ("success", 1, 1, 0, 0)

    api.upload("in/d.csv", b"id,email,tier,points\nm4,d@x.example,gold,A4\n")
    assert counts(api.act(api.run(flow), "widen_field", field="points")) == ("success", 1, 1, 0, 0)
    assert [row["points"] for row in stored(dataset)] == ["1", "2", "3", "A4"]


def test_upload_that_was_only_tried_is_withdrawn(api):
    dataflow = dataflow_from(create_upload_selection(api.sandbox, actor=operator()))
    files, path = f"/flows/{dataflow.public_id}/files", {"path": "a.csv"}
    api.call("POST", files, members_csv(2), name="a.csv", dryRun=True)
    work()

    api.call("POST", f"{files}/action", path, op="withdraw")

    assert "No upload" in api.refused("POST", f"{files}/action", path, op="withdraw")
    api.call("POST", files, members_csv(1, first=7), name="b.csv")
    work()
    assert [row["id"] for row in stored(dataflow.dataset)] == ["m7"]


def test_stream_with_waiting_messages_is_deleted_only_if_they_may_be_dropped(api):
    inlet = Inlet(api.sandbox)
    assert inlet.send(member(1)).status == 200
    path = f"/flows/{inlet.flow.public_id}"

    assert "dropMessages=true" in api.refused("DELETE", path, status=409)
    assert inlet.stream.spooled_messages == 1
    api.call("DELETE", path, dropMessages=True, expect=204)

    assert not Stream.objects.exists()
