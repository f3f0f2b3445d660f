"""Checks typed values against every constraint of their fields, at every depth."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction

import polars as pl

from forebay.engine.convert.columns import convert_columns
from forebay.engine.errors import Code
from forebay.engine.formats.base import Format
from forebay.engine.nesting import Elements, children
from forebay.engine.schema.fields import EACH, Field, Kind, Path

_URI_TEXT = r"(?:[A-Za-z0-9\-._~:/?#\[\]@!$&'()*+,;=]|%[0-9A-Fa-f]{2})*"
_FORMATS = {
    "uri": (rf"^[A-Za-z][A-Za-z0-9+.\-]*:{_URI_TEXT}$", "a full URI, such as https://host/path"),
    "uri-reference": (f"^{_URI_TEXT}$", "a URI or a relative reference"),
    "email": (r"^[^@\s]+@[^@\s.]+(?:\.[^@\s.]+)*$", "an email address"),
    "uuid": (r"^[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}$", "a UUID"),
}
_LISTED = 12  # Allowed values that a reason spells out.
_MISSING = "The value is required, but is missing or empty."

# A code, a reason, and an expression that is true for a value that breaks the constraint.
Check = tuple[Code, str, pl.Expr]


@dataclass(frozen=True)
class Problem:
    """Rows that fail in one way. The reason may cite the schema, but never a row."""

    code: Code
    path: Path
    reason: str
    rows: pl.Series


class Validator:
    """Checks the members of one field. A schema's root gives the validator of whole records."""

    def __init__(self, parent: Field) -> None:
        self._fields = parent.members
        self._inner = {n: Validator(field) for n, field in enumerate(self._fields) if field.members}
        self._checks = [
            (number, check)
            for number, field in enumerate(self._fields)
            for check in _checks(field, pl.col(str(number)))
        ]

    def problems(
        self, columns: Sequence[pl.Series], present: pl.Series | None = None
    ) -> Iterator[Problem]:
        """`present` marks the rows that have the parent, if not all do."""
        for field, values in zip(self._fields, columns, strict=True):
            if field.required and values.has_nulls():
                missing = values.is_null() if present is None else values.is_null() & present
                if missing.any():
                    yield Problem(Code.REQUIRED, (field.name,), _MISSING, missing.arg_true())
        if self._checks:
            frame = pl.DataFrame({str(number): columns[number] for number, _ in self._checks})
            broken = frame.select(
                check[2].alias(str(n)) for n, (_, check) in enumerate(self._checks)
            )
            for (number, (code, reason, _)), rows in zip(self._checks, broken, strict=True):
                if rows.any():
                    yield Problem(code, (self._fields[number].name,), reason, rows.arg_true())
        for number, inner in self._inner.items():
            for problem in inner._below(columns[number]):
                yield replace(problem, path=(self._fields[number].name, *problem.path))

    @property
    def _has_constraints(self) -> bool:
        own = self._checks or any(field.required for field in self._fields)
        return bool(own) or any(inner._has_constraints for inner in self._inner.values())

    def _below(self, parents: pl.Series) -> Iterator[Problem]:
        if not self._has_constraints:
            return
        if self._fields[0].name != EACH:
            yield from self.problems(list(children(parents).values()), parents.is_not_null())
            return
        elements = Elements.of(parents)
        for problem in self.problems([elements.values]):
            yield replace(problem, rows=elements.rows(problem.rows))


def _checks(field: Field, value: pl.Expr) -> Iterator[Check]:
    if field.enum is not None:
        listed = ", ".join(map(str, field.enum[:_LISTED]))
        more = f" and {len(field.enum) - _LISTED:,} more" if len(field.enum) > _LISTED else ""
        texts = pl.Series([str(allowed) for allowed in field.enum])
        allowed = convert_columns([texts], [field], Format())[0].values.drop_nulls()
        reason = f"The value is not one of those allowed: {listed}{more}."
        yield Code.ENUM, reason, ~value.is_in(allowed.implode())
    if field.pattern is not None:
        reason = f"The text does not match the pattern {field.pattern}"
        yield Code.PATTERN, reason, ~value.str.contains(field.pattern)
    if field.format in _FORMATS:
        pattern, noun = _FORMATS[field.format]
        yield Code.FORMAT, f"The text is not {noun}.", ~value.str.contains(pattern)
    yield from _length_checks(field, value)
    yield from _bound_checks(field, value)


def _length_checks(field: Field, value: pl.Expr) -> Iterator[Check]:
    if field.kind is Kind.ARRAY:
        length, reason = value.list.len(), "The array has too {} elements: the {} is {:,}."
    else:
        length, reason = value.str.len_chars(), "The text has too {} characters: the {} is {:,}."
    if field.min_length:
        yield (
            Code.RANGE,
            reason.format("few", "minimum", field.min_length),
            length < field.min_length,
        )
    if (limit := field.max_length) is not None:
        yield Code.RANGE, reason.format("many", "maximum", limit), length > limit


def _bound_checks(field: Field, value: pl.Expr) -> Iterator[Check]:
    bounds = (
        (field.minimum, "at least", False, True),
        (field.exclusive_minimum, "more than", True, True),
        (field.maximum, "at most", True, False),
        (field.exclusive_maximum, "less than", False, False),
    )
    for bound, words, inclusive, is_floor in bounds:
        if bound is not None:
            below = _below(field, value, bound, inclusive=inclusive)
            broken = below if is_floor else ~below
            if field.kind is Kind.DOUBLE:
                broken |= value.is_nan()
            yield Code.RANGE, f"The number must be {words} {bound:f}.", broken


def _below(field: Field, value: pl.Expr, bound: Decimal, *, inclusive: bool) -> pl.Expr:
    if field.kind is Kind.DOUBLE:
        return value <= float(bound) if inclusive else value < float(bound)
    # Compared in whole units of the last place, so that nothing passes through a float.
    units = Fraction(bound) * 10**field.scale
    highest = math.floor(units) if inclusive else math.ceil(units) - 1
    return value.to_physical().cast(pl.Int128) <= pl.lit(
        max(-(10**38), min(highest, 10**38)), pl.Int128
    )
