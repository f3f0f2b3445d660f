"""Takes source rows through a plan's mapping, conversion and validation."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from threading import Lock

import polars as pl

from forebay.engine.convert.columns import convert_columns
from forebay.engine.convert.reasons import why_not
from forebay.engine.errors import Code
from forebay.engine.nesting import without
from forebay.engine.plan import Plan
from forebay.engine.prep.assembly import assemble
from forebay.engine.prep.compiler import Compiler
from forebay.engine.prep.program import OverBudget
from forebay.engine.prep.rules import Rule, blaming, parse_rules, wanted_columns
from forebay.engine.prep.sources import readings
from forebay.engine.prep.tree import references
from forebay.engine.prep.values import Value
from forebay.engine.schema.fields import Path
from forebay.engine.schema.parse import parse_schema
from forebay.engine.validation import Problem, Validator

# Rows and values made at once. A source may have tiny rows, and feed a wide schema.
MAX_ROWS = 250_000
MAX_CELLS = 4_000_000
_TOO_LARGE = "The calculated fields of this row need more memory than one row may have."


@dataclass(frozen=True)
class Mapped:
    """Consecutive source rows, the record that each gave, and what is wrong with any."""

    rows: pl.DataFrame
    records: dict[str, pl.Series]
    problems: list[Problem]


class Transform:
    """Compiled once for each set of source types. Any number of threads may share one."""

    def __init__(self, plan: Plan, columns: Collection[str] | None = None) -> None:
        self.root = parse_schema(plan.schema)
        self._format = plan.format
        self._rules = parse_rules(plan.mapping, self.root)
        self._readings = readings(plan.format.kind, columns)
        self.wanted = wanted_columns(self._rules, self._readings)
        self._validator = Validator(self.root)
        self._compiled: dict[str, tuple[Compiler, list[Value]]] = {}
        self._lock = Lock()
        self._source_columns: dict[Path, str] = {}
        indexes = (step for r in self._rules for step in r.destination if isinstance(step, int))
        self._width = sum(1 for _ in self.root.walk()) + sum(indexes)

    def apply(self, rows: pl.DataFrame) -> Iterator[Mapped]:
        """All the rows, in order: in one slice, unless that would take too much memory."""
        start, length = 0, min(rows.height, MAX_ROWS, MAX_CELLS // self._width) or 1
        while True:
            part = rows.slice(start, length)
            try:
                yield self._map(part)
            except OverBudget:
                if length > 1:
                    length = (length + 1) // 2
                    continue
                problem = Problem(Code.MAPPING, (), _TOO_LARGE, pl.Series([0], dtype=pl.UInt32))
                yield Mapped(part, assemble(self.root, [], 1), [problem])
            start += length
            if start >= rows.height:
                return

    def source_column(self, path: Path) -> str:
        """The source column behind a destination, or "" if there is none."""
        if path not in self._source_columns:
            above = [rule for rule in self._rules if rule.path == path[: len(rule.path)]]
            rule = max(above, key=lambda rule: len(rule.path), default=None)
            read = references(rule.source) if rule else []
            self._source_columns[path] = self._readings(read[0])[0][0] if read else ""
        return self._source_columns[path]

    def _map(self, rows: pl.DataFrame) -> Mapped:
        values, problems = self._calculate(rows)
        columns = convert_columns(values, [rule.target for rule in self._rules], self._format)
        parts = []
        for rule, column in zip(self._rules, columns, strict=True):
            parts.append((rule.destination, column.values))
            for miss in column.misses:
                code = Code.MAPPING if rule.calculated else Code.TYPE
                reason = why_not(miss.field, self._format)
                problems.append(Problem(code, rule.below(miss.path), reason, miss.rows))
        records = assemble(self.root, parts, rows.height)
        broken = [
            _unexplained(problem, problems)
            for problem in self._validator.problems(list(records.values()))
        ]
        return Mapped(rows, records, problems + [found for found in broken if len(found.rows)])

    def _calculate(self, rows: pl.DataFrame) -> tuple[list[pl.Series], list[Problem]]:
        compiler, outputs = self._compile(rows.schema)
        steps = compiler.run(rows)
        columns: list[pl.Series] = []
        problems: list[Problem] = []
        for rule, output in zip(self._rules, outputs, strict=True):
            values = steps.get_column(output.expr.meta.output_name())
            if output.failure is not None:
                reasons = steps.get_column(output.failure.meta.output_name())
                if reasons.null_count() < len(reasons):
                    problems += _failures(rule, reasons)
                    values = without(values, reasons.is_not_null())
            columns.append(values)
        return columns, problems

    def _compile(self, schema: pl.Schema) -> tuple[Compiler, list[Value]]:
        key = repr(schema)
        with self._lock:
            if key not in self._compiled:
                compiler, outputs = Compiler(schema, self._readings), []
                for rule in self._rules:
                    with blaming(rule.label):
                        outputs.append(compiler.output(rule.source))
                self._compiled[key] = compiler, outputs
            return self._compiled[key]


def _failures(rule: Rule, reasons: pl.Series) -> Iterator[Problem]:
    for reason in reasons.drop_nulls().unique(maintain_order=True):
        rows = (reasons == reason).arg_true()
        yield Problem(Code.MAPPING, rule.path, f"The calculation failed: {reason}.", rows)


def _unexplained(problem: Problem, earlier: list[Problem]) -> Problem:
    """A value that failed to convert or calculate is null, but is not also reported as missing."""
    rows = problem.rows
    if problem.code is Code.REQUIRED:
        for other in earlier:
            if all(a == b for a, b in zip(problem.path, other.path, strict=False)):
                rows = rows.filter(~rows.is_in(other.rows.implode()))
    return replace(problem, rows=rows)
