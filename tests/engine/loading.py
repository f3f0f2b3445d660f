"""Runs real loads into a folder, for the engine's tests."""

import io
import json
from contextlib import nullcontext
from dataclasses import dataclass

import polars as pl

from forebay.engine.export import records
from forebay.engine.formats.base import Format, Input
from forebay.engine.lake import Lake
from forebay.engine.load import load
from forebay.engine.plan import Outcome, Plan
from forebay.engine.prep.mapping import by_name, check_mapping
from forebay.engine.quarantine import read_failed
from forebay.engine.schema.fields import Field
from forebay.engine.schema.parse import parse_schema
from forebay.engine.table import read_table

KEY = bytes(range(32))
TEXT = {"type": "string"}
INTEGER = {"type": "integer"}
DOUBLE = {"type": "number"}
BOOLEAN = {"type": "boolean"}
DATE = {"type": "string", "format": "date"}
INSTANT = {"type": "string", "format": "date-time"}
MONEY = {"type": "number", "meta:xdmType": "decimal", "precision": 24, "scale": 2}


def obj(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def array(items, **rules):
    return {"type": "array", "items": items, **rules}


def map_of(values):
    return {"type": "object", "additionalProperties": values}


def rule(source, destination, kind="ATTRIBUTE"):
    return {"sourceType": kind, "source": source, "destination": destination}


def calculated(source, destination):
    return rule(source, destination, "EXPRESSION")


def as_input(content):
    """Text is a delimited file, a list is JSON lines, and a frame is Parquet."""
    if isinstance(content, pl.DataFrame):
        content.write_parquet(file := io.BytesIO())
        kind, data = "parquet", file.getvalue()
    elif isinstance(content, list):
        kind, data = "json", "".join(json.dumps(row) + "\n" for row in content).encode()
    else:
        kind, data = "delimited", content.encode()
    return kind, Input("input", len(data), lambda: nullcontext(io.BytesIO(data)))


@dataclass
class Loaded:
    lake: Lake
    root: Field
    outcome: Outcome

    @property
    def keys(self):
        return [file.key for file in self.outcome.files]

    def batches(self, **options):
        return read_table(self.lake, self.keys, self.root, **options)

    def records(self, **options):
        return [record for batch in self.batches(**options) for record in records(batch)]

    def failed(self):
        return list(read_failed(self.lake, [file.key for file in self.outcome.quarantine], KEY))

    def errors(self):
        return [[(error.code, error.field) for error in row.errors] for row in self.failed()]


def run(
    path, schema, *contents, mapping=None, diagnostics=True, progress=None, lake=None, **format
):
    root = parse_schema(schema)
    kinds, inputs = zip(*map(as_input, contents), strict=True)
    rules = check_mapping(mapping or by_name(root, None), root)
    plan = Plan(schema, rules, Format(**{"kind": kinds[0], **format}), diagnostics)
    lake = lake or Lake(str(path))
    outcome = load(
        plan,
        dict(enumerate(inputs, 1)),
        batch=7,
        lake=lake,
        folder="batch",
        key=KEY,
        progress=progress or (lambda *_: None),
    )
    return Loaded(lake, root, outcome)
