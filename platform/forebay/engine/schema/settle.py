"""Settles a format's date order and decimal mark for a schema that was supplied."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import polars as pl

from forebay.engine.convert.dates import read_instants
from forebay.engine.errors import DefinitionError, LoadError
from forebay.engine.formats.base import Format, Input, Piece
from forebay.engine.formats.reader import read_pieces
from forebay.engine.formats.text import HEAD
from forebay.engine.nesting import dtype_of
from forebay.engine.plan import Plan
from forebay.engine.prep.rules import parse_rules, wanted_columns
from forebay.engine.prep.sources import readings
from forebay.engine.prep.tree import Reference
from forebay.engine.schema.fields import NESTED
from forebay.engine.schema.leaves import leaves
from forebay.engine.schema.parse import parse_schema
from forebay.engine.schema.spelling import CLEAR, ask_date_order, settle_mark, tally_numbers

_YEAR_LAST = r"^(?:[A-Za-z]+\.?,? )?[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{4}"
Settled = tuple[Format, list[str]]


def settle_format(
    inputs: Sequence[Input], plan: Plan, progress: Callable[[int], None] = lambda _: None
) -> Settled:
    """The format with what the data proves, and the questions that the data leaves open.

    All the rows are read only if the first ones need a setting. `progress` is given the stored
    bytes read so far. A fault of a file or of the mapping is left for the load to report.
    """
    format = plan.format
    with suppress(LoadError, DefinitionError):
        dates, numbers = _typed_columns(plan)
        if inputs and (wanted := dates | numbers):
            first = islice(read_pieces(inputs[0], format, wanted, size=HEAD), 1)
            if _settle(first, dates, numbers, format, lambda _: None) != (format, []):
                every = (piece for each in inputs for piece in read_pieces(each, format, wanted))
                return _settle(every, dates, numbers, format, progress)
    return format, []


def _typed_columns(plan: Plan) -> tuple[dict[str, pl.DataType], dict[str, pl.DataType]]:
    """The columns passed through into dates and into numbers, where that setting is open."""
    format, dates, numbers = plan.format, [], []
    for rule in parse_rules(plan.mapping, parse_schema(plan.schema)):
        if isinstance(rule.source, Reference):
            fields = [rule.target, *(field for _, field in rule.target.walk())]
            types = [dtype_of(field) for field in fields if field.kind not in NESTED]
            if not format.date_order and any(dtype.is_temporal() for dtype in types):
                dates.append(rule)
            elif not format.decimal_mark and types and all(t.is_numeric() for t in types):
                numbers.append(rule)
    read = readings(format.kind)
    return wanted_columns(dates, read), wanted_columns(numbers, read)


def _settle(
    pieces: Iterable[Piece],
    dates: Mapping[str, pl.DataType],
    numbers: Mapping[str, pl.DataType],
    format: Format,
    progress: Callable[[int], None],
) -> Settled:
    orders: defaultdict[str, Counter[str]] = defaultdict(Counter)
    marks: defaultdict[str, Counter[str]] = defaultdict(Counter)
    done = 0
    for piece in pieces:
        block = piece()
        for name in {**dates, **numbers}:
            for _, values in leaves(block.rows[name].alias("value"), ()):
                if values.dtype == pl.String:
                    texts = values.drop_nulls().str.strip_chars()
                    if name in dates:
                        orders[name] += _tally_dates(texts)
                    else:
                        marks[name] += tally_numbers(texts, format)
        done += block.size
        progress(done)
    format, unordered = _settle_order(orders, format)
    mark, unmarked = settle_mark(marks, format)
    return replace(format, decimal_mark=mark), unordered + unmarked


def _tally_dates(texts: pl.Series) -> Counter[str]:
    tally = Counter(all=len(texts))
    found = texts.filter(texts.str.contains(_YEAR_LAST)).value_counts()
    if len(found):
        dmy, mdy = (read_instants(found["value"], order).is_not_null() for order in ("dmy", "mdy"))
        for name, matches in {"dmy": dmy & ~mdy, "mdy": mdy & ~dmy, "either": dmy & mdy}.items():
            tally[name] = int(found["count"].filter(matches).sum())
    return tally


def _settle_order(tallies: Mapping[str, Counter[str]], format: Format) -> Settled:
    total = sum(tallies.values(), Counter[str]())
    proof = total["dmy"] + total["mdy"]
    if proof and max(total["dmy"], total["mdy"]) >= CLEAR * proof:
        return replace(format, date_order="dmy" if total["dmy"] > total["mdy"] else "mdy"), []
    # A few strays among dates that need no order are bad rows, and no reason to stop.
    return format, ask_date_order(
        name
        for name, tally in tallies.items()
        if tally["dmy"] + tally["mdy"] + tally["either"] > (1 - CLEAR) * tally["all"]
    )
