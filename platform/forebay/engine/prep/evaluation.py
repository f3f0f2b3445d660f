"""Evaluates one expression on rows of any shape, with no schema: for `eval` and for previews."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from forebay.engine.convert.dates import INSTANT
from forebay.engine.dynamic import DYNAMIC
from forebay.engine.formats.json_values import tag_and_text
from forebay.engine.json_text import json_text
from forebay.engine.prep.compiler import Compiler
from forebay.engine.prep.containers import (
    batchwise,
    boxed,
    change_leaves,
    column,
    from_pairs,
    select,
)
from forebay.engine.prep.program import OverBudget
from forebay.engine.prep.sources import readings
from forebay.engine.prep.syntax import parse
from forebay.engine.prep.tree import references
from forebay.engine.prep.values import as_instant


@dataclass(frozen=True)
class Evaluated:
    json: str  # The value as JSON, so that a number keeps all its digits.
    warning: str | None = None


class Evaluator:
    """Raises DefinitionError for an expression that is refused."""

    def __init__(self, expression: str) -> None:
        node, read = parse(expression), readings("json")
        names = [name for reference in references(node) for name, _ in read(reference)]
        # With no column at all, nothing would say how many rows there are.
        self._columns = dict.fromkeys(names or [""], DYNAMIC)
        self._compiler = Compiler(self._columns, read)
        self._output = self._compiler.output_as(node, partial(batchwise, _spell))

    def evaluate(self, records: Sequence[Mapping[str, Any]]) -> list[Evaluated]:
        """One result for each record, whose values are those that JSON has."""
        columns = {
            name: from_pairs([tag_and_text(record.get(name)) for record in records])
            for name in self._columns
        }
        return list(self._run(pl.DataFrame(columns))) if records else []

    def _run(self, rows: pl.DataFrame) -> Iterator[Evaluated]:
        try:
            steps = self._compiler.run(rows)
        except OverBudget:
            if rows.height == 1:
                yield _failed("it needs more memory than one row may have")
            else:
                yield from self._run(rows[: rows.height // 2])
                yield from self._run(rows[rows.height // 2 :])
            return
        failure = pl.lit(None) if self._output.failure is None else self._output.failure
        for text, reason in steps.select(text=self._output.expr, reason=failure).iter_rows():
            yield _failed(reason) if reason else Evaluated(text or "null")


def _failed(reason: str) -> Evaluated:
    return Evaluated("null", f"The calculation failed: {reason}.")


def _spell(values: pl.Series) -> pl.Series:
    return json_text(boxed(change_leaves(values, _to_milliseconds)))


def _to_milliseconds(values: pl.Series) -> pl.Series:
    value = column(values.dtype)
    if not value.is_date_time:
        return values
    return select(values, as_instant(value).expr.dt.truncate("1ms").cast(INSTANT))
