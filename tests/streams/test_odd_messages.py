import json

import pytest

from apps.dataflows.replays import open_rows, replay_run
from apps.datasets.diagnostics import failed_rows
from apps.datasets.schemas import update_schema
from forebay.engine.prep.mapping import by_name
from tests.factories import make_dataset, operator, stored, work
from tests.streams.sending import TEXT, Inlet, land_all, member, with_fields

RECORD = {"id": "m1", "emailHash": "a"}


@pytest.fixture
def unmapped(sandbox):
    dataset = make_dataset(
        sandbox, with_fields(place={"type": "object", "properties": {"a": TEXT}})
    )
    return Inlet(
        sandbox, dataset=dataset, mapping=by_name(dataset.schema.root, None), automatic=True
    )


@pytest.mark.parametrize("more", [{"colour": "red"}, {"place": {"colour": "red"}}])
def test_with_no_mapping_an_unknown_field_fails_its_message(unmapped, more):
    assert "colour" in unmapped.send(RECORD | more, query="syncValidation=true").json["detail"]

    unmapped.land(RECORD | more, RECORD | {"id": "m2"})

    assert unmapped.ids == ["m2"]
    assert "INGEST-1906-400" in json.dumps(unmapped.stream.run.errors)


def test_a_replay_keeps_an_unknown_field_until_the_schema_has_it(unmapped):
    unmapped.land(RECORD | {"colour": "red"})
    run, schema = unmapped.stream.run, unmapped.dataset.schema

    replay_run(run, actor=operator())
    work()
    assert (unmapped.ids, open_rows(run)) == ([], 1)

    fields = schema.definition["properties"] | {"colour": TEXT}
    update_schema(schema, schema.definition | {"properties": fields}, actor=operator())
    replay_run(run, actor=operator())
    work()
    assert [row["colour"] for row in stored(unmapped.dataset)] == ["red"]


@pytest.mark.parametrize("body", [{"messages": [member(1)]}, [member(1)], b'{"a":1}\n{"a":2}\n'])
def test_several_messages_at_the_address_for_one_are_refused_with_the_way(inlet, body):
    reply = inlet.send(body)

    assert reply.status == 400 and "/collection/batch/" in reply.json["detail"]
    assert inlet.stream.spooled_messages == 0


@pytest.mark.parametrize("lone", [{"data": [member(1), member(2)]}, {"messages": ["hi"]}, {}])
def test_a_lone_message_that_holds_a_list_is_one_row(inlet, lone):
    inlet.land(lone)

    assert (inlet.stream.run.received, inlet.stream.run.failed) == (1, 1)


def test_a_message_of_which_nothing_is_mapped_is_kept_whole_as_a_failed_row(sandbox):
    dataset = make_dataset(sandbox, {"type": "object", "properties": {"id": TEXT}})
    shop = Inlet(sandbox, dataset=dataset, mapping=[{"source": "id", "destination": "id"}])
    wrapped = {"body": {"xdmEntity": {"id": "m2"}}}

    shop.land({"id": "m1", "more": 1}, wrapped, {"ID": "m3"}, {"id": []})

    run = shop.stream.run
    assert (shop.ids, run.received, run.ingested, run.failed) == (["m1", "m3"], 4, 2, 2)
    rows = {row["_line"]: row for row in failed_rows(run.batches[0], reveal=True, actor=operator())}
    assert json.loads(rows[2]["_corrupt_record"]) == wrapped


def test_half_an_emoji_refuses_its_own_message_alone(inlet):
    texts = ("\U0001f600", "\ud83d", "\\ud83d")

    reply = inlet.send_all(member(1, id=text) for text in texts)
    land_all()

    assert [each.get("statusCode") for each in reply.json["responses"]] == [None, 400, None]
    assert inlet.ids == [texts[0], texts[2]]
