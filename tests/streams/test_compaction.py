from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from apps.dataflows.replays import open_rows, replay_run
from apps.datasets import compaction, replays
from apps.datasets.diagnostics import failed_rows, warned_rows
from apps.datasets.models import Batch, DataFile, Table
from apps.datasets.schemas import update_schema
from apps.datasets.services import read_dataset
from apps.jobs.services import enqueue
from tests.factories import (
    MEMBER_MAPPING,
    finished,
    make_dataflow,
    members_csv,
    operator,
    run_to_end,
    stored,
    sweep,
    work,
)
from tests.streams.sending import TEXT, Inlet, land_all, member, revert, with_fields

pytestmark = pytest.mark.usefixtures("later")


def compact(dataset):
    enqueue(compaction.CompactDataset, dataset.pk, sandbox_id=dataset.sandbox_id)
    work()


def once_before(monkeypatch, module, name, step):
    real = getattr(module, name)

    def first(*args, **options):
        monkeypatch.setattr(module, name, real)
        step()
        return real(*args, **options)

    monkeypatch.setattr(module, name, first)


def test_stream_stays_in_few_files(sandbox, monkeypatch, lake):
    monkeypatch.setattr(compaction, "MOST_SMALL_FILES", 3)
    points = {"sourceType": "EXPRESSION", "source": "to_integer(points)", "destination": "points"}
    inlet = Inlet(sandbox, mapping=[*MEMBER_MAPPING[:3], points])
    dataset = inlet.dataset
    inlet.land(member(0))
    reader = read_dataset(dataset, actor=operator())

    for number in range(1, 13):
        inlet.land(member(number, points="many"), {"id": []} if number % 3 else {"tier": "tin"})

    batch, tables = inlet.stream.batch, (dataset.table, dataset.quarantine, dataset.warned)
    assert max(table.live_files.count() for table in tables) <= 4
    assert inlet.ids == [f"m{number}" for number in range(13)]
    assert [Table.objects.get(pk=table.pk).rows for table in tables] == [13, 12, 12]
    assert [row["_line"] for row in failed_rows(batch, actor=operator())] == list(range(3, 26, 2))
    assert {row["points"] for row in warned_rows(batch, actor=operator())} == {"many"}
    assert sum(rows.num_rows for rows in reader) == 1
    DataFile.objects.exclude(removed_in=None).update(kept_until=timezone.now())
    sweep()
    assert all(any(path.iterdir()) for path in lake.rglob("*") if path.is_dir())
    assert len(inlet.ids) == 13


def test_past_hours_share_a_file_and_can_still_be_reverted(inlet, later):
    for number in range(4):
        inlet.land(member(number))
        later(2)
    compact(inlet.dataset)
    assert inlet.dataset.table.live_files.count() == 1

    for batch in Batch.objects.order_by("pk")[:3:2]:
        revert(batch)

    assert inlet.ids == ["m1", "m3"]


@pytest.mark.parametrize("hours", [0, 2])
def test_rows_reverted_during_a_compaction_stay_removed(inlet, later, monkeypatch, hours):
    inlet.land(member(1), member(2, tier="tin"))
    inlet.land(member(3), member(4, tier="tin"))
    batch = inlet.stream.batch
    later(hours)
    once_before(monkeypatch, compaction, "merge_files", lambda: revert(batch))

    compact(inlet.dataset)

    assert (inlet.ids, open_rows(inlet.flow)) == ([], 0)


def test_landing_during_a_compaction_disturbs_neither(inlet, monkeypatch):
    inlet.land(member(1))
    inlet.land(member(2))
    inlet.send(member(3))
    once_before(monkeypatch, compaction, "merge_files", land_all)

    compact(inlet.dataset)

    assert inlet.ids == ["m1", "m2", "m3"]
    assert [file.rows for file in inlet.dataset.table.live_files] == [2, 1]


def test_replay_is_undisturbed_and_can_be_reverted_after_a_compaction(inlet, later, monkeypatch):
    for number in (1, 3):
        inlet.land(member(number), member(number + 1, tier="tin"))
    update_schema(inlet.dataset.schema, with_fields(tier=TEXT), actor=operator())
    once_before(monkeypatch, replays, "replay", lambda: compact(inlet.dataset))

    replay = finished(replay_run(inlet.stream.run, actor=operator()))
    later(2)
    compact(inlet.dataset)

    assert (replay.status, inlet.ids) == ("success", ["m1", "m3", "m2", "m4"])
    revert(replay.batches[0])
    compact(inlet.dataset)
    assert (inlet.ids, open_rows(inlet.flow)) == (["m1", "m3"], 2)
    assert finished(replay_run(inlet.stream.run, actor=operator())).ingested == 2


def test_small_runs_are_merged_and_a_file_can_still_be_replaced(sandbox, tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "MOST_SMALL_FILES", 2)
    dataflow = make_dataflow(sandbox, tmp_path, on_change="replace")

    def load(name, first):
        Batch.objects.update(completed_at=F("completed_at") - timedelta(hours=2))
        (tmp_path / f"{name}.csv").write_bytes(members_csv(1, first=first))
        return run_to_end(dataflow).batches[0]

    def ids():
        return [row["id"] for row in stored(dataflow.dataset)]

    first, *_ = [load(name, number) for number, name in enumerate("abcd")]
    assert [file.rows for file in dataflow.dataset.table.live_files] == [3, 1]
    replacing = load("b", 10)
    assert ids() == ["m0", "m2", "m3", "m10"]

    revert(first)
    revert(replacing)
    assert ids() == ["m1", "m2", "m3"]
