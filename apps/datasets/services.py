"""Datasets, and reading their records."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from django.core.exceptions import ValidationError
from django.db import transaction

from apps.datasets.installation import get_lake
from apps.datasets.models import Dataset, Schema, Table
from apps.orgs.actors import Actor
from apps.orgs.audit import save_change
from apps.orgs.permissions import Permission
from forebay.engine.export import records
from forebay.engine.table import read_table


@transaction.atomic
def create_dataset(name: str, schema: Schema, *, description: str = "", actor: Actor) -> Dataset:
    sandbox = schema.sandbox
    actor.require(Permission.MANAGE_DATASETS, sandbox)
    if Dataset.objects.filter(name=name).exists():
        raise ValidationError(f"There is already a dataset named {name}.")
    dataset = Dataset(
        sandbox=sandbox,
        name=name,
        description=description,
        schema=schema,
        table=Table.objects.create(sandbox=sandbox),
        quarantine=Table.objects.create(sandbox=sandbox),
        warned=Table.objects.create(sandbox=sandbox),
    )
    save_change(actor, dataset)
    return dataset


def find_dataset(name: str) -> Dataset | None:
    """By its name, or else its slug."""
    return Dataset.objects.filter(name=name).first() or Dataset.objects.filter(slug=name).first()


def read_dataset(dataset: Dataset, *, actor: Actor) -> Iterator[pa.RecordBatch]:
    """Its records as of this call, oldest first. Iterating needs no database or scope."""
    actor.require(Permission.VIEW_DATASETS, dataset.sandbox)
    keys = list(dataset.table.live_files.values_list("key", flat=True))
    return read_table(get_lake(), keys, dataset.schema.root)


def preview_dataset(dataset: Dataset, *, limit: int = 100, actor: Actor) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    for batch in read_dataset(dataset, actor=actor):
        found += records(batch.slice(0, limit - len(found)))
        if len(found) == limit:
            break
    return found
