import threading
from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.db.models import Sum

from apps.dataflows.execution import run_ended
from apps.dataflows.lifecycle import cancel_run, delete_dataflow, disable_dataflow, enable_dataflow
from apps.dataflows.models import Run
from apps.dataflows.replays import open_rows, replay_run
from apps.dataflows.runs import start_run
from apps.dataflows.schedules import set_schedule
from apps.dataflows.services import set_mapping
from apps.datasets.diagnostics import failed_rows, warned_rows
from apps.datasets.models import Batch, DataFile
from apps.datasets.revert import revert_refusal
from apps.datasets.schemas import update_schema
from apps.datasets.services import set_key
from apps.jobs.models import Job
from apps.monitoring.models import HourlyCount
from apps.orgs.models import AuditEntry
from apps.streams import lander, landing
from apps.streams.hours import close_past_hours
from apps.streams.models import Parcel
from apps.streams.selectors import gauges, streams
from forebay.engine import messages, pipeline
from forebay.engine.errors import Code, LoadError
from forebay.engine.prep.mapping import by_name
from tests.factories import MEMBER_MAPPING, finished, make_dataset, operator, stored
from tests.streams.sending import TEXT, Inlet, land_all, member, revert, with_fields


def heard(event, monkeypatch):
    subjects = []
    monkeypatch.setattr(event, "_listeners", [*event._listeners, subjects.append])
    return subjects


def test_hour_grows_with_each_landing_and_closes_as_completed(sandbox, later, monkeypatch):
    ended = heard(run_ended, monkeypatch)
    points = {"sourceType": "EXPRESSION", "source": "to_integer(points)", "destination": "points"}
    inlet = Inlet(sandbox, mapping=[*MEMBER_MAPPING[:3], points])
    sent = [member(n, points="many", tier="gold" if n < 46 else "tin") for n in range(63)]

    for part in (sent[:20], sent[20:50], sent[50:]):
        inlet.land(*part)
    close_past_hours()

    run, batch = Run.objects.get(), Batch.objects.get()
    for each in (run, batch):
        assert (each.received, each.warnings, each.ingested, each.failed) == (63, 63, 46, 17)
        assert [(error["code"], error["count"]) for error in each.errors] == [(Code.ENUM, 17)]
    assert (run.status, ended, len(inlet.ids)) == ("running", [], 46)
    assert [row["_line"] for row in failed_rows(batch, actor=operator())] == list(range(47, 64))
    assert len(list(warned_rows(batch, actor=operator()))) == 63
    assert HourlyCount.objects.aggregate(n=Sum("received"), bad=Sum("failed")) == {
        "n": 63,
        "bad": 17,
    }
    assert Job.objects.filter(kind=landing.Land.name).count() == 1
    later(1)
    close_past_hours()
    assert [each.get_status_display() for each in ended] == ["Completed"]


def test_next_hour_has_its_own_run_and_batch(later, inlet):
    inlet.land(member(1), member(2))
    later(3)
    inlet.land(member(3))

    runs = [
        (r.get_status_display(), r.received, len(r.batches)) for r in Run.objects.order_by("pk")
    ]
    assert runs == [("Success", 2, 1), ("Processing", 1, 1)]


def test_failed_rows_are_replayed_while_the_hour_is_open(later, inlet):
    inlet.land(member(1), member(2, tier="tin"))
    update_schema(inlet.dataset.schema, with_fields(tier=TEXT), actor=operator())
    inlet.land(member(3, tier="tin"), member(4, points="many"))
    run = inlet.stream.run

    replay = finished(replay_run(run, actor=operator()))
    inlet.land(member(5))

    assert (replay.status, replay.ingested, open_rows(run)) == ("success", 1, 1)
    assert (inlet.ids, len(run.batches)) == (["m1", "m2", "m3", "m5"], 2)


def test_bad_messages_fail_alone(inlet, monkeypatch):
    judge = pipeline.judge

    def choke(rows, transform):
        if "m5" in rows.parsed["id"]:
            raise RuntimeError
        return judge(rows, transform)

    monkeypatch.setattr(pipeline, "judge", choke)
    for odd in (b'{"id":1,"id":2}', b'{"id":"\\ud83d"}', b'{"id":' + b"[" * 99 + b"]" * 99 + b"}"):
        inlet.send(odd)
    accepted = inlet.stream.spooled_messages
    inlet.land(*map(member, range(4, 9)))

    failed = list(failed_rows(inlet.stream.batch, reveal=True, actor=operator()))
    assert inlet.ids == ["m4", "m6", "m7", "m8"]
    assert [row["_line"] for row in failed] == [*range(1, accepted + 1), accepted + 2]
    assert accepted >= 2 and "m5@shop.example" in failed[-1]["_corrupt_record"]


@pytest.mark.parametrize("step", [(pipeline, "judge"), (landing, "_unspool")])
def test_failing_landings_keep_the_spool_and_say_so_once(inlet, monkeypatch, step):
    stalled, resumed = (
        heard(e, monkeypatch) for e in (landing.stream_stalled, landing.stream_resumed)
    )
    inlet.send_all([member(1), member(2)])

    def fail(*_):
        raise LoadError(Code.STORAGE, "The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(*step, fail)
        land_all()
        land_all()

    assert (inlet.stream.problem, len(stalled)) == ("The disk is full.", 1)
    assert not (Batch.objects.exists() or Run.objects.exists() or DataFile.objects.exists())
    inlet.land(member(3))
    assert (inlet.ids, len(resumed)) == (["m1", "m2", "m3"], 1)


def test_what_arrives_during_a_landing_waits_for_the_next(inlet, monkeypatch):
    load = messages.load_messages
    inlet.send(member(1))

    with monkeypatch.context() as patch:
        patch.setattr(
            messages, "load_messages", lambda *a, **k: inlet.send(member(2)) and load(*a, **k)
        )
        land_all()

    found = gauges(streams().get())
    assert (inlet.ids, found.spooled_messages) == (["m1"], 1)
    assert found.lag > timedelta() and found.rate > 0 and sum(n for _, n in found.minutes) == 1
    land_all()
    assert inlet.ids == ["m1", "m2"]


def test_batch_reverted_during_a_landing_stays_reverted(later, inlet, monkeypatch):
    load = messages.load_messages
    inlet.land(member(1))
    inlet.send(member(2))

    with monkeypatch.context() as patch:
        batch = inlet.stream.batch
        patch.setattr(messages, "load_messages", lambda *a, **k: revert(batch) or load(*a, **k))
        land_all()
    land_all()

    assert (inlet.ids, inlet.stream.stalled_at) == (["m2"], None)


def test_disabled_dataflow_refuses_messages_and_keeps_those_it_has(inlet):
    inlet.send(member(1))
    disable_dataflow(inlet.flow, actor=operator())

    assert inlet.send(member(2)).status == inlet.send_all([member(2)]).status == 409
    land_all()
    assert inlet.ids == []
    enable_dataflow(inlet.flow, actor=operator())
    inlet.land(member(3))
    assert inlet.ids == ["m1", "m3"]


def test_mapping_that_no_longer_fits_holds_messages_until_it_is_mended(inlet):
    inlet.send(member(1, town="Oslo"))
    update_schema(inlet.dataset.schema, with_fields(["town"], town=TEXT), actor=operator())

    assert "no longer fits" in inlet.send(member(2)).json["detail"]
    land_all()
    assert "no longer fits" in inlet.stream.problem
    town = {"source": "town", "destination": "town"}
    set_mapping(inlet.flow, [*MEMBER_MAPPING, town], actor=operator())
    inlet.land(member(3, town="Rome"))
    assert [row["town"] for row in stored(inlet.dataset)] == ["Oslo", "Rome"]


def test_deleting_asks_before_it_drops_acknowledged_messages(inlet):
    inlet.land(member(1))
    inlet.send(member(2))

    with pytest.raises(ValidationError, match="have not landed"):
        delete_dataflow(inlet.flow, actor=operator())
    delete_dataflow(inlet.flow, drops_messages=True, actor=operator())

    assert (inlet.ids, inlet.send(member(3)).status, Parcel.objects.count()) == (["m1"], 409, 0)
    assert AuditEntry.objects.filter(detail="Dropped 1 waiting messages").exists()


def test_stream_cannot_be_run_scheduled_or_cancelled(inlet):
    inlet.land(member(1))

    for attempt in (
        lambda: start_run(inlet.flow, actor=operator()),
        lambda: start_run(inlet.flow, is_resync=True, actor=operator()),
        lambda: set_schedule(inlet.flow, "hour", actor=operator()),
        lambda: cancel_run(inlet.stream.run, actor=operator()),
    ):
        with pytest.raises(ValidationError, match="stream"):
            attempt()


def test_mapping_by_name_follows_its_schema_and_can_add_columns(later, sandbox):
    dataset = make_dataset(sandbox)
    rules = by_name(dataset.schema.root, None)
    inlet = Inlet(sandbox, dataset=dataset, mapping=rules, automatic=True, adds_new_columns=True)
    update_schema(dataset.schema, with_fields(town=TEXT), actor=operator())

    inlet.land({"id": "a", "emailHash": "x", "town": "Oslo"})
    inlet.land({"id": "b", "emailHash": "x", "age": 7})
    inlet.land({"id": "c", "emailHash": "x", "age": 8})

    assert [(r["town"], r["age"]) for r in stored(dataset)] == [
        ("Oslo", None),
        (None, 7),
        (None, 8),
    ]
    assert (inlet.stream.run.added_columns, Batch.objects.count()) == (["age"], 2)


def test_newest_message_keeps_its_key_and_a_revert_restores_the_rest(later, inlet, sandbox):
    set_key(inlet.dataset, ["id"], actor=operator())
    other = Inlet(sandbox, dataset=inlet.dataset)

    def points():
        return {row["id"]: row["points"] for row in stored(inlet.dataset)}

    other.land(member(1), member(2))
    inlet.land(member(3), member(4), member(1, points=10), member(1, points=11))
    inlet.land(member(1, points=12))
    inlet.land(member(2, points=20), member(1, points=13))
    run = inlet.stream.run
    assert points() == {"m1": 13, "m2": 20, "m3": 3, "m4": 4} and len(run.batches) == 1
    assert (run.received, run.skipped, run.inserted, run.updated) == (7, 1, 2, 4)

    other.land(member(1, points=14))
    assert points()["m1"] == 14 and revert_refusal(inlet.stream.batch)
    revert(other.stream.batch)
    revert(inlet.stream.batch)
    assert points() == {"m1": 1, "m2": 2}


def test_organisations_take_turns_at_the_threads(monkeypatch):
    flood = [lander.Due(number, 1, 1) for number in range(9)]
    monkeypatch.setattr(lander, "due_streams", lambda: [*flood, lander.Due(99, 2, 2)])
    started, release = [], threading.Event()
    monkeypatch.setattr(
        lander.Lander, "_land", lambda _, due: started.append(due) or release.wait()
    )
    turns = lander.Lander()

    turns.start_due()
    release.set()
    turns._pool.shutdown()

    assert sorted(due.stream_id for due in started) == [0, 1, 99]
