"""Random histories of one dataflow, checked after each step against a model of its rows."""

import csv
import io
import itertools
import json
import random
from dataclasses import dataclass, field
from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.db.models import F
from django.utils import timezone

from apps.dataflows.replays import open_rows, replay_dataflow, upload_corrections
from apps.dataflows.services import set_mapping, update_dataflow
from apps.datasets.diagnostics import failed_rows_csv
from apps.datasets.models import Batch, DataFile, Table
from apps.datasets.revert import revert_batch
from apps.datasets.schemas import update_schema
from apps.sources.selections import save_format
from forebay.engine.formats.base import Format
from tests.factories import (
    MEMBER_MAPPING,
    MEMBER_SCHEMA,
    finished,
    make_dataflow,
    operator,
    run_to_end,
    stored,
    sweep,
)

LOWER_TIER = {"sourceType": "EXPRESSION", "source": "lower(tier)", "destination": "tier"}


@dataclass
class Load:
    """One version of a file in one batch, and what became of each of its rows."""

    batch: Batch
    path: str
    rows: list
    fates: dict
    replaced_by: Batch | None = None
    is_reverted: bool = False
    is_expired: bool = False
    is_stale: bool = False


@dataclass
class History:
    dataflow: object
    folder: object
    kind: str
    random: random.Random
    files: dict = field(default_factory=dict)
    versions: dict = field(default_factory=dict)
    loads: list = field(default_factory=list)
    # For each replay's batch, the load and row that it closed.
    closed: dict = field(default_factory=dict)
    numbers: object = field(default_factory=itertools.count)
    lowers: bool = False
    is_wide: bool = False
    filters: bool = False
    replaces: bool = True

    def fate(self, row):
        if self.filters and row["points"] == "7":
            return "skipped"
        fits = (self.lowers or row["tier"] == "gold") and (self.is_wide or row["points"].isdigit())
        return "stored" if fits else "open"

    def live(self):
        return [load for load in self.loads if not load.replaced_by and not load.is_reverted]

    def still_open(self):
        loads = [load for load in self.live() if not load.is_expired]
        return [(load, r) for load in loads for r in load.rows if load.fates[r["id"]] == "open"]

    def write(self):
        choose = self.random.choice
        path = choose("abc")
        rows = [
            {
                "id": f"m{next(self.numbers)}",
                "email": "m@x.example",
                "tier": choose(["gold", "GOLD"]),
                "points": choose(["1", "7", "lots"]),
            }
            for _ in range(choose([1, 3]))
        ]
        self.versions.setdefault(path, []).append(rows)
        self.files[path] = rows = choose(self.versions[path][-2:])
        # Each file has its own names for the columns.
        header = ["id", "email", {"a": "tier", "b": "Tier", "c": "level"}[path], "points"]
        if self.kind == "json":
            lines = [json.dumps(dict(zip(header, row.values(), strict=True))) for row in rows]
        else:
            lines = map(",".join, [header, *(row.values() for row in rows)])
        (self.folder / path).write_text("\n".join(lines))

    def load(self):
        self.write()
        self.write()
        run = run_to_end(self.dataflow)
        assert run.status == "success", run.cause
        for path, rows in self.files.items():
            known = [load for load in self.loads if load.path == path and not load.replaced_by]
            replaced = [load for load in known if not load.is_reverted]
            if rows in [load.rows for load in (known[-1:] if self.replaces else known)]:
                replaced = [load for load in replaced if load.rows == rows]
                if not replaced or not [load for load in known if load.rows == rows][-1].is_stale:
                    continue
            elif not self.replaces:
                replaced = []
            assert run.batches, f"{path} was not loaded"
            for load in replaced:
                load.replaced_by = run.batches[0]
            fates = {row["id"]: self.fate(row) for row in rows}
            self.loads.append(Load(run.batches[0], path, rows, fates))

    def settle(self, run, tried):
        assert run.status == "success", run.cause
        for load, row in tried:
            load.fates[row["id"]] = self.fate(row)
            [batch] = [batch for batch in run.batches if batch.replays == load.batch]
            self.closed.setdefault(batch, []).append((load, row["id"]))

    def replay(self):
        run = finished(replay_dataflow(self.dataflow, actor=operator()))
        self.settle(run, self.still_open())

    def correct(self):
        if not self.still_open():
            return
        load, row = self.random.choice(self.still_open())
        text = b"".join(failed_rows_csv([load.batch], actor=operator())).decode("utf-8-sig")
        [line] = [line for line in csv.DictReader(io.StringIO(text)) if line["id"] == row["id"]]
        fix = {"points": "1"} | ({"tier": "gold"} if row["tier"] != "gold" else {})
        writer = csv.DictWriter(file := io.StringIO(), list(line))
        writer.writeheader()
        writer.writerow(line | fix)
        content = [file.getvalue().encode()]
        run = finished(upload_corrections(self.dataflow, "fixed.csv", content, actor=operator()))
        self.settle(run, [(load, row | fix)])

    def revert(self):
        batches = list(Batch.objects.filter(status="success").order_by("-pk"))
        if not batches:
            return
        batch, again = self.random.choice(batches[:1] * 3 + batches), self.random.random() < 0.5
        try:
            revert_batch(batch, reload_source=again, actor=operator())
        except ValidationError:
            return
        for load, name in self.closed.get(batch, []):
            load.fates[name] = "open"
        for load in self.loads:
            load.is_reverted |= load.batch == batch
            load.replaced_by = None if load.replaced_by == batch else load.replaced_by
        self.loads = [load for load in self.loads if not (again and load.batch == batch)]

    def configure(self):
        self.lowers, self.filters, self.replaces = (self.random.random() < 0.6 for _ in range(3))
        rules = [*MEMBER_MAPPING[:2], LOWER_TIER, MEMBER_MAPPING[3]]
        set_mapping(self.dataflow, rules if self.lowers else MEMBER_MAPPING, actor=operator())
        update_dataflow(
            self.dataflow,
            row_filter='points != "7"' if self.filters else "",
            on_change="replace" if self.replaces else "add",
            actor=operator(),
        )

    def ask_for_a_reload(self):
        """As a remedy for drift does."""
        self.dataflow.ledger.update(is_stale=True)
        for load in self.loads:
            load.is_stale = True

    def widen(self):
        fields = MEMBER_SCHEMA["properties"] | {"points": {"type": "string"}}
        schema = self.dataflow.dataset.schema
        update_schema(schema, MEMBER_SCHEMA | {"properties": fields}, actor=operator())
        self.is_wide = True

    def wait_a_week(self):
        DataFile.objects.exclude(kept_until=None).update(kept_until=timezone.now())
        sweep()

    def wait_a_month(self):
        Batch.objects.update(completed_at=F("completed_at") - timedelta(days=31))
        self.wait_a_week()
        for load in self.loads:
            load.is_expired = True

    def check(self):
        fates = [each for load in self.live() for each in load.fates.items()]
        expected = sorted((name, "gold") for name, fate in fates if fate == "stored")
        assert sorted((row["id"], row["tier"]) for row in stored(self.dataflow.dataset)) == expected
        assert open_rows(self.dataflow) == len(self.still_open())
        for table in Table.objects.all():
            assert table.rows == sum(file.rows for file in table.live_files)


STEPS = {
    History.load: 8,
    History.replay: 3,
    History.correct: 4,
    History.revert: 6,
    History.configure: 3,
    History.wait_a_week: 2,
    History.ask_for_a_reload: 2,
    History.widen: 0.5,
    History.wait_a_month: 0.5,
}


@pytest.mark.parametrize("seed", [1, 4])
def test_no_history_loses_or_doubles_a_row(sandbox, tmp_path, seed):
    kind = ("delimited", "json")[seed % 2]
    dataflow = make_dataflow(sandbox, tmp_path, error_threshold=100, on_change="replace")
    save_format(dataflow.selection, Format(kind, aliases=(("level", "tier"),)), actor=operator())
    history = History(dataflow, tmp_path, kind, random.Random(seed))

    for step in history.random.choices(list(STEPS), list(STEPS.values()), k=30):
        step(history)
        history.check()
