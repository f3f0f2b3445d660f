"""What the values of one field show about its type."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal

import polars as pl

from forebay.engine.convert.columns import convert_columns
from forebay.engine.convert.dates import WEEKDAY
from forebay.engine.convert.numbers import plainly, written_with
from forebay.engine.formats.base import Format
from forebay.engine.schema.fields import INTEGER_BITS, Field, Kind
from forebay.engine.schema.notes import OTHER_ORDER, count_habits
from forebay.engine.schema.spelling import Tally, tally_numbers

ORDERS: tuple[Literal["dmy", "mdy"], ...] = ("dmy", "mdy")
NEAR = 0.9

# Conversion takes more than these, but would not give it back: `007`, `+1`, `yes`, `20240131`.
_WHOLE = r"0|-?[1-9][0-9]*"
_SMALL_WHOLE = r"0|-?[1-9][0-9]{0,14}"
_NUMBER = r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_NOT_FINITE = r"NaN|nan|-?(?:inf|Inf|Infinity)"
_BOOLEAN = r"(?i:true|false)"
_ISO_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_SLASH = r"(?:[-/ ]|[.,] ?)"
_NTH = r"[0-9]{1,2}(?:st|nd|rd|th)?"
_MONTH = rf"(?:{_SLASH}[0-9]{{1,2}}{_SLASH}|{_SLASH}?[A-Za-z]{{3,9}}{_SLASH}?)"
_DAY = (
    rf"{WEEKDAY}?(?:[0-9]{{4}}{_MONTH}[0-9]{{1,2}}|{_NTH}{_MONTH}[0-9]{{4}}"
    rf"|[A-Za-z]{{3,9}}{_SLASH}{_NTH}{_SLASH}[0-9]{{4}})"
)
_TIME = r"(?:[Tt]|,? +(?:at )?)[0-9]{1,2}:[0-9]{2}[-+:., \u202f0-9A-Za-z]*"
_DIGITS_IN_THREES = r"[0-9]{1,3}(?: [0-9]{3})+"
_SAFE_DIGITS = 15
_DOUBLE_DIGITS = 17
_DECIMAL_DIGITS = 38
_SIGNED_BITS: dict[object, int] = {
    **{pl.Int8(): 8, pl.Int16(): 16, pl.Int32(): 32},
    **{pl.UInt8(): 16, pl.UInt16(): 32},
}


@dataclass
class Evidence:
    filled: int = 0  # Values that are neither null nor a null word.
    # Values that a kind would hold unchanged; for dates, under each date order.
    fits: Counter[tuple[Kind, str]] = field(default_factory=Counter)
    wholes: int = 0
    finite: int = 0
    codes: int = 0  # Such as 12E4, which is a number only among fractions.
    # The most digits before and after the point, and significant ones.
    before: int = 0
    after: int = 0
    significant: int = 0
    dtypes: set[pl.DataType] = field(default_factory=set)  # Those of Parquet's values.
    spellings: Tally = field(default_factory=Tally)
    spaced: int = 0  # Values such as 612 345 678.
    habits: Counter[str] = field(default_factory=Counter)  # Values that each note applies to.

    def add(self, other: "Evidence") -> None:
        self.filled += other.filled
        self.fits += other.fits
        self.wholes += other.wholes
        self.finite += other.finite
        self.codes += other.codes
        self.before = max(self.before, other.before)
        self.after = max(self.after, other.after)
        self.significant = max(self.significant, other.significant)
        self.dtypes |= other.dtypes
        self.spellings += other.spellings
        self.spaced += other.spaced
        self.habits += other.habits

    def orders(self) -> set[str]:
        """The date orders under which every value is a date, if the values need an order."""
        for kind in (Kind.DATE, Kind.DATETIME):
            orders: set[str] = {order for order in ORDERS if self._all(kind, order)}
            if orders and not self._all(kind):
                return orders
        return set()

    def verdict(self, date_order: str) -> Field:
        if self.dtypes:
            return self._typed_verdict()
        # If no number is written otherwise, they may as well be phone numbers.
        if self.spaced == self.filled:
            return Field("", Kind.STRING)
        for kind in (Kind.BOOLEAN, Kind.LONG):
            if self._all(kind):
                return Field("", kind)
        for kind in (Kind.DATE, Kind.DATETIME):
            if self._all(kind) or self._all(kind, date_order):
                return Field("", kind)
        # Whole numbers too large for a long are identifiers.
        if self.finite and self.wholes + self.codes < self.filled:
            decimal = self._decimal()
            if self._all(Kind.DOUBLE) and not (decimal and self.significant > _DOUBLE_DIGITS):
                return Field("", Kind.DOUBLE)
            if decimal:
                return decimal
        return Field("", Kind.STRING)

    def near_miss(self) -> tuple[Kind, int] | None:
        """The kind that most values fit, if that is nearly all, and how many do not."""
        kinds = [Kind.BOOLEAN, Kind.LONG, Kind.DATE, Kind.DATETIME]
        if self.finite > self.wholes + self.codes:
            kinds.append(Kind.DOUBLE)
        counts = {kind: max(self.fits[kind, order] for order in ("", *ORDERS)) for kind in kinds}
        best = max(counts, key=counts.__getitem__)
        misfits = self.filled - counts[best]
        # In a short file, one stray value is already more than a tenth.
        is_near = counts[best] >= NEAR * self.filled or (misfits == 1 and counts[best] > 2)
        return (best, misfits) if misfits and is_near and not self.dtypes else None

    def note(self) -> str:
        """Why a column that is mostly dates or numbers is text, if a known spelling is why."""
        if self.orders():
            return OTHER_ORDER
        typed = max(self.fits.values(), default=0) + self.habits.total()
        return self.habits.most_common()[0][0] if self.habits and typed > self.filled / 2 else ""

    def _all(self, kind: Kind, order: str = "") -> bool:
        return 0 < self.filled == self.fits[kind, order]

    def _decimal(self) -> Field | None:
        if not self._all(Kind.DECIMAL) or self.before + self.after > _DECIMAL_DIGITS:
            return None
        return Field("", Kind.DECIMAL, precision=_DECIMAL_DIGITS, scale=self.after)

    def _typed_verdict(self) -> Field:
        kinds = [_nearest(dtype) for dtype in self.dtypes]
        if len(kinds) == 1 and not self.filled:
            return kinds[0]
        if all(each.kind in INTEGER_BITS for each in kinds) and self._all(Kind.LONG):
            return max(kinds, key=lambda each: INTEGER_BITS[each.kind])
        if len(kinds) == 1 and kinds[0].kind is Kind.DECIMAL:
            return kinds[0]
        for kind in (Kind.BOOLEAN, Kind.DATE, Kind.DATETIME, Kind.DOUBLE):
            if any(each.kind is kind for each in kinds) and self._all(kind):
                return Field("", kind)
        return self._decimal() or Field("", Kind.STRING)


def _nearest(dtype: pl.DataType) -> Field:
    if isinstance(dtype, pl.Decimal):
        return Field("", Kind.DECIMAL, precision=dtype.precision or 38, scale=dtype.scale)
    if dtype.is_integer():
        bits = _SIGNED_BITS.get(dtype, 64)
        return Field("", next(kind for kind in INTEGER_BITS if INTEGER_BITS[kind] == bits))
    kinds: dict[object, Kind] = {
        pl.Float32: Kind.DOUBLE,
        pl.Float64: Kind.DOUBLE,
        pl.Boolean: Kind.BOOLEAN,
        pl.Date: Kind.DATE,
        pl.Datetime: Kind.DATETIME,
    }
    return Field("", kinds.get(dtype.base_type(), Kind.STRING))


def weigh_typed(values: pl.Series, format: Format) -> Evidence:
    """Values that have a type of their own keep it, as long as they convert to it."""
    if values.dtype == pl.Null:
        return Evidence()
    values, nearest = values.drop_nulls(), _nearest(values.dtype)
    evidence = Evidence(len(values), dtypes={values.dtype})
    kinds = [Kind.LONG, Kind.DOUBLE] if nearest.kind in INTEGER_BITS else [nearest.kind]
    if values.dtype.is_integer() or nearest.kind is Kind.DECIMAL:
        evidence.fits[Kind.DECIMAL, ""] = len(values)
        evidence.before, evidence.after = (nearest.precision or 20) - nearest.scale, nearest.scale
    for kind in set(kinds) - {Kind.STRING, Kind.DECIMAL}:
        evidence.fits[kind, ""] = len(values) - len(_refused(values, kind, format))
    return evidence


def weigh_text(values: pl.Series, format: Format, *, quoted: bool = False) -> Evidence:
    """`quoted` values are JSON strings, which are never numbers or booleans."""
    values = values.drop_nulls()
    evidence = Evidence(len(values))
    if not quoted:
        # The commonest values, which need no further look.
        small, values = _split(values, _SMALL_WHOLE)
        evidence.wholes = evidence.finite = len(small)
        evidence.before = _most(small.str.len_bytes()) if len(small) else 0
        for kind in (Kind.LONG, Kind.DOUBLE, Kind.DECIMAL):
            evidence.fits[kind, ""] = len(small)
    if not len(values):
        return evidence
    null_words = [*map(pl.escape_regex, format.null_words), *([] if quoted else [""])]
    blank = f"(?i:{'|'.join(null_words)})" if null_words else r"\b\B"
    day = _ISO_DAY if quoted else _DAY
    typed = f"{blank}|(?:{day})(?:{_TIME})?"
    if quoted:
        values, _ = _split(values, typed)
    else:
        numeric = f"{written_with('.')}|{written_with(',')}"
        values, others = _split(values, rf"\s*(?:{typed}|{numeric}|{_NOT_FINITE}|{_BOOLEAN})\s*")
        values = values.str.strip_chars()
        evidence.habits = count_habits(others)
    blanks, values = _split(values, blank)
    evidence.filled -= len(blanks)
    if not quoted:
        written, values = _split(values, numeric)
        # What a conversion would not give back, such as `007,5`, says nothing about the mark.
        odd, written = _split(written, r"(?:\+|-?0[0-9]).*")
        evidence.spellings = tally_numbers(written, format)
        evidence.spellings["other"] += len(others) + len(odd) + len(values)
        evidence.spaced = len(_split(written, _DIGITS_IN_THREES)[0])
        values = pl.concat([values, plainly(written, format.decimal_mark).drop_nulls()])
        format = replace(format, decimal_mark="")

    wholes, values = _split(values, _WHOLE)
    fractions, values = _split(values, _NUMBER)
    evidence.add(_weigh_numbers(wholes, fractions, format))
    days, values = _split(values, day)
    times, values = _split(values, f"(?:{day}){_TIME}")
    _weigh_dates(evidence, days, Kind.DATE, format)
    _weigh_dates(evidence, times, Kind.DATETIME, format)
    booleans, values = _split(values, _BOOLEAN)
    not_finite, _ = _split(values, _NOT_FINITE)
    evidence.fits[Kind.BOOLEAN, ""] = len(booleans)
    evidence.fits[Kind.DOUBLE, ""] += len(not_finite)
    return evidence


def _weigh_numbers(wholes: pl.Series, fractions: pl.Series, format: Format) -> Evidence:
    evidence = Evidence(wholes=len(wholes), finite=len(wholes) + len(fractions))
    if not evidence.finite:
        return evidence
    scientific, fractions = _split(fractions, ".*[eE].*")
    if format.kind == "delimited":
        evidence.codes = len(_split(scientific, "[0-9]+[eE][0-9]+")[0])
    long_wholes, long_fractions = (
        each.filter(each.str.len_bytes() > _SAFE_DIGITS) for each in (wholes, fractions)
    )
    long = pl.concat([long_wholes, long_fractions])
    rounded = _refused(pl.concat([long, scientific]), Kind.DOUBLE, format)
    evidence.fits[Kind.LONG, ""] = len(wholes) - len(_refused(long_wholes, Kind.LONG, format))
    evidence.fits[Kind.DOUBLE, ""] = evidence.finite - len(rounded)
    evidence.fits[Kind.DECIMAL, ""] = evidence.finite - len(scientific)

    # A minus sign counts as a digit, which errs on the safe side.
    lengths = fractions.str.len_bytes()
    points = fractions.str.find(".", literal=True)
    evidence.before = max(_most(wholes.str.len_bytes()), _most(points))
    evidence.after = _most(lengths - points - 1)
    digits = long.str.replace(".", "", literal=True).str.strip_chars("-0")
    evidence.significant = _most(digits.str.len_bytes())
    return evidence


def _weigh_dates(evidence: Evidence, values: pl.Series, kind: Kind, format: Format) -> None:
    if not len(values):
        return
    refused = _refused(values, kind, replace(format, date_order=""))
    evidence.fits[kind, ""] = len(values) - len(refused)
    for order in ORDERS:
        if format.date_order in ("", order):
            ordered = replace(format, date_order=order)
            evidence.fits[kind, order] = len(values) - len(_refused(refused, kind, ordered))


def _split(values: pl.Series, pattern: str) -> tuple[pl.Series, pl.Series]:
    """The values that match as a whole, and the others."""
    if not len(values):
        return values, values
    matches = values.str.contains(rf"\A(?:{pattern})\z")
    if matches.all():
        return values, values.clear()
    if not matches.any():
        return values.clear(), values
    return values.filter(matches), values.filter(~matches)


def _refused(values: pl.Series, kind: Kind, format: Format) -> pl.Series:
    if not len(values):
        return values
    [column] = convert_columns([values], [Field("", kind)], format)
    return values.filter(column.values.is_null())


def _most(numbers: pl.Series) -> int:
    most = numbers.max()
    return most if isinstance(most, int) else 0
