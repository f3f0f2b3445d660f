"""Random histories of two dataflows into one keyed dataset, checked against a model."""

import itertools
import random
from dataclasses import dataclass

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from apps.dataflows.replays import open_rows
from apps.datasets import compaction
from apps.datasets.models import Batch, DataFile
from forebay.engine import upsert, writer
from tests.datasets.keyed import Feed, held, keyed_dataset, revert
from tests.factories import sweep


@dataclass(frozen=True, order=True)
class Row:
    batch: int
    position: int
    key: str
    value: str
    file: tuple


class History:
    """The model does every batch that stands again from the start, so a revert leaves no trace."""

    def __init__(self, dataset, feeds, random):
        self.dataset, self.feeds, self.random = dataset, feeds, random
        self.numbers = itertools.count()
        # Each has a batch, the rows that it took, and the earlier file that it replaced.
        self.steps = []

    def model(self):
        records, still_open = {}, set()
        for batch, rows, replaced in self.steps:
            records = {k: row for k, row in records.items() if (row.batch, row.file) != replaced}
            still_open = {row for row in still_open if (row.batch, row.file) != replaced}
            for row in rows:
                if row.value.isupper() and not batch.replays_id:
                    still_open.add(row)
                else:
                    still_open.discard(row)
                    records[row.key] = max(row, records.get(row.key, row))
        return records, still_open

    def load(self):
        choose, number = self.random.choice, self.random.randrange(2)
        file = (number, choose(["same", f"new{next(self.numbers)}", f"new{next(self.numbers)}"]))
        pairs = [
            (choose("abcdefghijklmnopqrst"), f"{choose('vvV')}{next(self.numbers)}")
            for _ in range(choose([1, 2, 7]))
        ]
        before = len(self.model()[0])
        batch = self.feeds[number].load(" ".join(map("=".join, pairs)), file[1])
        rows = [Row(batch.pk, at, *pair, file) for at, pair in enumerate(pairs)]
        earlier = [b.pk for b, taken, _ in self.steps if not b.replays_id and taken[0].file == file]
        replaced = {gone for _, _, gone in self.steps}
        earlier = [(pk, file) for pk in earlier if (pk, file) not in replaced]
        self.steps.append((batch, rows, earlier[-1] if earlier else None))
        records = self.model()[0]
        assert batch.ingested == sum(row.batch == batch.pk for row in records.values())
        assert batch.received == batch.ingested + batch.failed + batch.skipped == len(rows)
        assert batch.inserted - batch.removed == len(records) - before

    def replay(self):
        number, still_open = self.random.randrange(2), self.model()[1]
        if any(row.file[0] == number for row in still_open):
            for batch in sorted(self.feeds[number].replay().batches, key=lambda batch: batch.pk):
                rows = [row for row in still_open if row.batch == batch.replays_id]
                self.steps.append((batch, rows, None))

    def revert(self):
        batches = list(Batch.objects.filter(status="success").order_by("-completed_at"))
        if not batches:
            return
        batch = self.random.choice(batches[:1] * len(batches) + batches)
        try:
            revert(batch)
        except ValidationError as error:
            assert batch != batches[0] or "no longer kept" in error.message
            return
        self.steps = [
            step for step in self.steps if batch.pk not in (step[0].pk, step[0].replays_id)
        ]

    def wait_for_readers(self):
        self.sweep(DataFile.objects.filter(replaced_by=None))

    def wait_a_week(self):
        self.sweep(DataFile.objects.all())

    def sweep(self, files):
        files.exclude(kept_until=None).update(kept_until=timezone.now())
        sweep()

    def check(self):
        records, still_open = self.model()
        expected = sorted(f"{key}={row.value.lower()}" for key, row in records.items())
        assert held(self.dataset) == " ".join(expected)
        assert sum(open_rows(feed.dataflow) for feed in self.feeds) == len(still_open)


STEPS = {
    History.load: 10,
    History.replay: 3,
    History.revert: 7,
    History.wait_for_readers: 2,
    History.wait_a_week: 0.5,
}


@pytest.mark.parametrize("seed", [1, 2])
def test_every_history_leaves_the_newest_row_of_each_key(sandbox, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(writer, "KEYED_FILE_ROWS", (4, 12)[seed % 2])
    monkeypatch.setattr(upsert, "ROWS_IN_MEMORY", 6)
    monkeypatch.setattr(compaction, "MOST_SMALL_FILES", 2)
    dataset = keyed_dataset(sandbox)
    feeds = [Feed(dataset, tmp_path / name) for name in "xy"]
    history = History(dataset, feeds, random.Random(seed))

    for step in history.random.choices(list(STEPS), list(STEPS.values()), k=35):
        step(history)
        history.check()
