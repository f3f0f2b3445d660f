"""The ends of the data path: files in the lake, a dry run, or a preview."""

from collections import defaultdict, deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any

from forebay.engine.formats.base import POSITION, Input
from forebay.engine.json_text import json_rows
from forebay.engine.lake import Lake
from forebay.engine.pipeline import Pipeline, Progress
from forebay.engine.plan import INPUT, Outcome, Plan
from forebay.engine.quarantine import FailedRow, failed_rows
from forebay.engine.sink import open_sink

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
    # One thread writes, which keeps the order.
    writing: deque[Future[None]] = deque()
    with (
        open_sink(
            pipeline.outcome,
            batch=batch,
            lake=lake,
            folder=folder,
            key=key,
            diagnostics=plan.diagnostics,
        ) as sink,
        ThreadPoolExecutor(1) as thread,
        closing(pipeline.verdicts()) as verdicts,
    ):
        for each in verdicts:
            writing.append(thread.submit(sink.write, each.accepted, each.rejected, each.warned))
            if len(writing) > _WRITES_AHEAD:
                writing.popleft().result()
        for written in writing:
            written.result()
    return pipeline.outcome


def dry_run(
    plan: Plan, inputs: Mapping[int, Input], progress: Progress, limit: int = 100
) -> tuple[Outcome, list[FailedRow]]:
    """The outcome that a load would have, and the first rows that it would reject."""
    pipeline = Pipeline(plan, inputs, progress)
    sample: list[FailedRow] = []
    with closing(pipeline.verdicts()) as verdicts:
        for verdict in verdicts:
            sample += failed_rows(verdict.rejected.head(limit - len(sample)))
    return pipeline.outcome, sample


def preview_mapping(plan: Plan, input: Input, limit: int = 100) -> list[dict[str, Any]]:
    """What the first rows would become. One that is rejected or skipped has no record."""
    found: dict[int, dict[str, Any]] = defaultdict(lambda: {"record": None, "errors": []})
    pipeline = Pipeline(plan, {0: input}, piece_size=_PREVIEW_PIECE_SIZE)
    with closing(pipeline.verdicts()) as verdicts:
        for verdict in verdicts:
            accepted = verdict.accepted.head(limit)
            records = json_rows(accepted.drop(INPUT, POSITION))
            for position, record in zip(accepted[POSITION], records, strict=True):
                found[position]["record"] = record
            for position in verdict.skipped[POSITION].head(limit):
                found[position]["skipped"] = True
            for name, rows in (("errors", verdict.rejected), ("warnings", verdict.warned)):
                for row in failed_rows(rows.head(limit)):
                    found[row.position][name] = [
                        {"code": error.code.value, "field": error.field, "message": error.message}
                        for error in row.errors
                    ]
            if len(found) >= limit:
                break
    return [found[position] for position in sorted(found)[:limit]]
