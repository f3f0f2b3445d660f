"""A batch's failed rows and its file manifest."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec

from apps.datasets.installation import get_lake
from apps.datasets.models import Batch
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change
from apps.orgs.keys import derive_key
from apps.orgs.permissions import Permission
from forebay.engine.prep.mapping import masked_columns
from forebay.engine.quarantine import FailedRow, read_failed

MASK = "********"
PREVIEW_ROWS = 100


def quarantine_key(batch: Batch) -> bytes:
    return derive_key(f"quarantine {batch.sandbox_id}")


def has_failed_rows(batch: Batch) -> bool:
    """False once they have expired, or if diagnostics were off."""
    return batch.dataset.quarantine.live_files.filter(batch=batch).exists()


def failed_rows(batch: Batch, *, reveal: bool = False, actor: Actor) -> Iterator[dict[str, Any]]:
    """Each bad row's source columns and reasons. Iterating needs no database or scope."""
    actor.require(Permission.VIEW_DATASETS, batch.sandbox)
    if reveal:
        actor.require(Permission.UNMASK, batch.sandbox)
        log_change(actor, "Reveal", batch, "Read the masked values of its failed rows")
    hidden = None if reveal else masked_columns(batch.mapping)
    paths = dict(batch.inputs.values_list("number", "path"))
    keys = batch.dataset.quarantine.live_files.filter(batch=batch).values_list("key", flat=True)
    rows = read_failed(get_lake(), list(keys), quarantine_key(batch))
    return (_present(row, paths[row.input], hidden) for row in rows)


def manifest(batch: Batch) -> list[dict[str, Any]]:
    return [
        dict(row) for row in batch.inputs.values("path", "version", "size", "received", "rejected")
    ]


def json_lines(rows: Iterable[dict[str, Any]]) -> Iterator[bytes]:
    """In chunks, since a write for each row is slow."""
    rows, encoder = iter(rows), msgspec.json.Encoder()
    while chunk := list(islice(rows, 1000)):
        yield encoder.encode_lines(chunk)


def _present(row: FailedRow, path: str, hidden: set[str] | None) -> dict[str, Any]:
    shown = {
        name: MASK if hidden and name in hidden and value is not None else value
        for name, value in row.values.items()
    }
    if row.raw is not None:
        shown = {"_corrupt_record": row.raw if hidden is None else MASK}
    errors = [
        # Here a code is only its middle number.
        {"code": error.code.split("-")[1], "message": error.message}
        | ({"column": error.column} if error.column else {})
        | ({"field": error.field} if error.field else {})
        for error in row.errors
    ]
    return shown | {"_filename": path, "_line": row.position, "_errors": errors}
