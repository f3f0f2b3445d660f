"""Parts mapped rows into the accepted and the rejected, and counts why."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from forebay.engine.errors import Code
from forebay.engine.formats.base import POSITION, Unreadable
from forebay.engine.plan import INPUT, Fault
from forebay.engine.schema.fields import show_path
from forebay.engine.transform import Mapped, Transform

# Beside a rejected row's source columns: its errors as a JSON array, and its text if unparsable.
ERRORS = "_fb_errors"
RAW = "_fb_raw"


@dataclass(frozen=True)
class Rows:
    """Consecutive source rows, of one input or several. Both parts carry INPUT."""

    parsed: pl.DataFrame
    unreadable: list[tuple[int, Unreadable]]


@dataclass(frozen=True)
class Verdict:
    accepted: pl.DataFrame  # The schema's fields, INPUT and POSITION.
    rejected: pl.DataFrame  # The source's columns, INPUT, POSITION, ERRORS and RAW.
    codes: Counter[Code]
    faults: Counter[Fault]


def judge(rows: Rows, transform: Transform) -> Iterator[Verdict]:
    """Every row lands in exactly one verdict, and the verdicts are in source order."""
    waiting, left = rows.unreadable, rows.parsed.height
    for mapped in transform.apply(rows.parsed):
        left -= mapped.rows.height
        due = len(waiting)
        if left:
            end = (mapped.rows[INPUT][-1], mapped.rows[POSITION][-1])
            due = sum((input, row.position) < end for input, row in waiting)
        yield _with_unreadable(_verdict(mapped, transform), waiting[:due])
        waiting = waiting[due:]


def _verdict(mapped: Mapped, transform: Transform) -> Verdict:
    rows = mapped.rows
    records = pl.DataFrame({**mapped.records, INPUT: rows[INPUT], POSITION: rows[POSITION]})
    codes, faults = Counter[Code](), Counter[Fault]()
    if not mapped.problems:
        return Verdict(records, _explained(rows.clear(), pl.Series(dtype=pl.String)), codes, faults)

    found: dict[tuple[Fault, str], pl.Series] = {}
    for problem in mapped.problems:
        fault = Fault(problem.code, show_path(problem.path), problem.reason)
        key = (fault, transform.source_column(problem.path))
        found[key] = (
            pl.concat([found[key], problem.rows]).unique() if key in found else problem.rows
        )
    for (fault, _), places in found.items():
        faults[fault] += len(places)
    for code in dict.fromkeys(fault.code for fault in faults):
        with_code = (places.alias("") for (f, _), places in found.items() if f.code is code)
        codes[code] = pl.concat(with_code).n_unique()

    texts = pl.Series([_error_text(fault, column) for fault, column in found])
    counts = pl.Series([len(places) for places in found.values()])
    errors = (
        pl.DataFrame(
            {
                "row": pl.concat(places.alias("") for places in found.values()),
                "error": texts.repeat_by(counts).explode(empty_as_null=False),
            }
        )
        .group_by("row")
        .agg(pl.col("error").str.join(","))
        .sort("row")
    )
    good = pl.repeat(True, rows.height, eager=True).scatter(errors["row"], False)
    rejected = _explained(rows[errors["row"]], "[" + errors["error"] + "]")
    return Verdict(records.filter(good), rejected, codes, faults)


def _with_unreadable(verdict: Verdict, rows: list[tuple[int, Unreadable]]) -> Verdict:
    if not rows:
        return verdict
    kinds = [(Fault(row.code, "", row.reason), row.column) for _, row in rows]
    texts = {kind: f"[{_error_text(*kind)}]" for kind in set(kinds)}
    unreadable = pl.DataFrame(
        {
            INPUT: [input for input, _ in rows],
            POSITION: [row.position for _, row in rows],
            ERRORS: [texts[kind] for kind in kinds],
            RAW: [row.raw for _, row in rows],
        }
    )
    return Verdict(
        verdict.accepted,
        pl.concat([verdict.rejected, unreadable], how="diagonal").sort(INPUT, POSITION),
        verdict.codes + Counter(row.code for _, row in rows),
        verdict.faults + Counter(fault for fault, _ in kinds),
    )


def _explained(rows: pl.DataFrame, errors: pl.Series) -> pl.DataFrame:
    return rows.hstack([errors.alias(ERRORS), errors.clear(len(errors)).alias(RAW)])


def _error_text(fault: Fault, column: str) -> str:
    return json.dumps([fault.code, fault.field, column, fault.reason])
