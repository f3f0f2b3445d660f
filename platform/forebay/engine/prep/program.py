"""Compiled expressions, as named steps that run in stages and within a memory budget.

A function may mention an argument several times. Were that a whole expression and not a step's
name, nested calls would grow exponentially.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache

import polars as pl

from forebay.engine.threads import THREADS

# Bytes that one calculated value, and all the steps over one slice of rows, may take.
MAX_VALUE_BYTES = 16 * 2**20
MAX_SLICE_BYTES = 384 * 2**20 // max(THREADS, 2)
_ROW_BYTES = 64  # Allowed per row for any text: a digest is long even if its input is short.
_FIXED_BYTES = 16  # And for a number, or a reason that all its rows share.


class OverBudget(Exception):
    """These rows need too much memory at once. Fewer may not."""


@dataclass
class _Stage:
    steps: list[pl.Expr] = field(default_factory=list)
    operands: Counter[str] = field(default_factory=Counter)
    sizes: list[str] = field(default_factory=list)
    row_bytes: int = 0


class Program:
    def __init__(self, columns: Mapping[str, pl.DataType]) -> None:
        self._types = dict(columns)
        self._depths = dict.fromkeys(columns, 0)
        self._stages: list[_Stage] = []
        self._outputs = Counter[str]()

    def add(
        self, expr: pl.Expr, size: pl.Expr | None = None, *, is_reason: bool = False
    ) -> tuple[pl.Expr, pl.DataType]:
        """Adds a step, and gives its column and type. `size` is a step that predicts its bytes."""
        # Inside `list.filter`, an element counts as a column with no name.
        operands = [name for name in expr.meta.root_names() if name]
        sizes = [] if size is None else [size.meta.output_name()]
        name = f"step{len(self._types)}"
        known = pl.LazyFrame(schema={operand: self._types[operand] for operand in operands})
        self._types[name] = known.select(expr.alias(name)).collect_schema()[name]
        depth = max((self._depths[operand] for operand in (*operands, *sizes)), default=0)
        self._depths[name] = depth + 1
        if depth == len(self._stages):
            self._stages.append(_Stage())
        stage = self._stages[depth]
        stage.steps.append(expr.alias(name))
        if is_reason or _is_fixed(self._types[name]):
            stage.row_bytes += _FIXED_BYTES
        else:
            stage.row_bytes += _ROW_BYTES
            stage.operands.update(operands)
        stage.sizes += sizes
        return pl.col(name), self._types[name]

    def keep(self, column: pl.Expr) -> None:
        """Notes an output. One that feeds several fields is copied for each when it is stored."""
        self._outputs[column.meta.output_name()] += 1

    def run(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with every step's column. Raises OverBudget before it would pass the budget."""
        spent = 0.0
        # Measuring text takes a pass over it.
        size_of = cache(lambda name: rows[name].estimated_size())
        for stage in self._stages:
            expected: float = stage.row_bytes * rows.height
            expected += _size(size_of, stage.operands)
            expected += sum(float(rows[name].sum()) for name in stage.sizes)
            if spent + expected > MAX_SLICE_BYTES:
                raise OverBudget
            before = rows.width
            rows = rows.lazy().with_columns(stage.steps).collect(engine="in-memory")
            spent += sum(map(size_of, rows.columns[before:]))
        copies = self._outputs - Counter(self._outputs.keys())
        if spent + _size(size_of, copies) > MAX_SLICE_BYTES:
            raise OverBudget
        return rows


def _size(size_of: Callable[[str], float], columns: Counter[str]) -> float:
    return sum(size_of(name) * times for name, times in columns.items())


def _is_fixed(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean
