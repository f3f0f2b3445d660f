"""The ends of the data path: files in the lake, or a preview."""

from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any

import polars as pl

from forebay.engine.formats.base import POSITION, Input
from forebay.engine.json_text import json_rows
from forebay.engine.lake import Lake
from forebay.engine.nesting import constant
from forebay.engine.pipeline import Pipeline, Progress
from forebay.engine.plan import BATCH, INPUT, Outcome, Plan
from forebay.engine.quarantine import failed_rows, quarantine_writer
from forebay.engine.verdict import Verdict
from forebay.engine.writer import Writer

_WRITES_AHEAD = 2
_PREVIEW_PIECE_SIZE = 256 * 1024


def load(
    plan: Plan,
    inputs: Mapping[int, Input],
    *,
    batch: int,
    lake: Lake,
    folder: str,
    key: bytes,
    progress: Progress,
) -> Outcome:
    """Writes good rows and rejected ones under `folder`, which the caller commits or deletes.

    Inputs are read in the order of their numbers. `progress` may raise to stop the load.
    """
    pipeline = Pipeline(plan, inputs, progress)
    good = Writer(lake, lambda number: f"{folder}/part-{number:05}.parquet")
    bad = quarantine_writer(lake, folder, key)

    def write(verdict: Verdict) -> None:
        good.write(_in_batch(verdict.accepted, batch))
        if plan.diagnostics and verdict.rejected.height:
            # A copy, or a few rejected rows would keep the text of their whole block alive.
            bad.write(_in_batch(verdict.rejected, batch).to_arrow())

    # One thread writes, which keeps the order.
    writing: deque[Future[None]] = deque()
    with good, bad, ThreadPoolExecutor(1) as thread, closing(pipeline.verdicts()) as verdicts:
        for verdict in verdicts:
            writing.append(thread.submit(write, verdict))
            if len(writing) > _WRITES_AHEAD:
                writing.popleft().result()
        for written in writing:
            written.result()
    pipeline.outcome.files, pipeline.outcome.quarantine = good.files, bad.files
    return pipeline.outcome


def preview_mapping(plan: Plan, input: Input, limit: int = 100) -> list[dict[str, Any]]:
    """What the first rows would become: each a record, or None and the errors that reject it."""
    found: dict[int, dict[str, Any]] = {}
    pipeline = Pipeline(plan, {0: input}, piece_size=_PREVIEW_PIECE_SIZE)
    with closing(pipeline.verdicts()) as verdicts:
        for verdict in verdicts:
            accepted = verdict.accepted.head(limit)
            records = json_rows(accepted.drop(INPUT, POSITION))
            for position, record in zip(accepted[POSITION], records, strict=True):
                found[position] = {"record": record, "errors": []}
            for row in failed_rows(verdict.rejected.head(limit)):
                errors = [
                    {"code": error.code.value, "field": error.field, "message": error.message}
                    for error in row.errors
                ]
                found[row.position] = {"record": None, "errors": errors}
            if len(found) >= limit:
                break
    return [found[position] for position in sorted(found)[:limit]]


def _in_batch(rows: pl.DataFrame, batch: int) -> pl.DataFrame:
    numbers = constant(BATCH, batch, rows.height)
    return rows.clone().insert_column(rows.get_column_index(INPUT), numbers)
