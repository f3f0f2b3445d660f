"""A keyed dataset that several dataflows load into."""

import json

from apps.dataflows.replays import replay_dataflow
from apps.dataflows.services import set_mapping
from apps.datasets.revert import revert_batch
from apps.datasets.services import set_key
from apps.sources.selections import save_format
from forebay.engine.formats.base import Format
from forebay.engine.prep.mapping import by_name
from tests.engine.loading import TEXT, calculated, obj, rule
from tests.factories import finished, make_dataflow, make_dataset, operator, run_to_end, stored

# A value with a capital letter fails, until a mapping lowers it.
SCHEMA = obj(id=TEXT, v=TEXT | {"pattern": "^[^A-Z]*$"})


def keyed_dataset(sandbox, schema=SCHEMA, key=("id",)):
    dataset = make_dataset(sandbox, schema)
    set_key(dataset, key, actor=operator())
    return dataset


class Feed:
    """A folder of JSON files, and its dataflow."""

    def __init__(self, dataset, folder, error_threshold=100):
        folder.mkdir()
        self.folder, self.files = folder, 0
        self.dataflow = make_dataflow(
            dataset.sandbox,
            folder,
            dataset=dataset,
            mapping=by_name(dataset.schema.root, None),
            error_threshold=error_threshold,
            on_change="replace",
        )
        save_format(self.dataflow.selection, Format("json"), actor=operator())

    def write(self, rows, name=None):
        """Rows are records, or text such as "a=1 b=2"."""
        if isinstance(rows, str):
            pairs = (pair.split("=") for pair in rows.split())
            rows = [{"id": key or None, "v": value} for key, value in pairs]
        self.files += 1
        text = "".join(json.dumps(row) + "\n" for row in rows)
        (self.folder / (name or f"{self.files:04}")).write_text(text)

    def load(self, rows, name=None):
        self.write(rows, name)
        run = run_to_end(self.dataflow)
        assert run.status == "success", run.errors
        assert run.attempts.count() == 1
        return run.batches[0]

    def replay(self):
        """With a mapping that mends every value."""
        mapping = self.dataflow.rules
        set_mapping(
            self.dataflow, [rule("id", "id"), calculated("lower(v)", "v")], actor=operator()
        )
        run = finished(replay_dataflow(self.dataflow, actor=operator()))
        set_mapping(self.dataflow, mapping, actor=operator())
        assert run.status == "success", run.errors
        return run


def held(dataset):
    rows = stored(dataset)
    dataset.table.refresh_from_db()
    assert dataset.table.rows == len(rows)
    return " ".join(sorted(f"{row['id']}={row['v']}" for row in rows))


def revert(batch):
    revert_batch(batch, reload_source=False, actor=operator())
