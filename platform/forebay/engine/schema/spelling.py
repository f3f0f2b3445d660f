"""Settles the decimal mark from how whole columns spell numbers, and words what stays open."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import polars as pl

from forebay.engine.convert.numbers import written_with
from forebay.engine.formats.base import Format

Mark = Literal["", ".", ","]
# How many values read only with a decimal point ("point", or "grouped" if they also have commas),
# only with a decimal comma ("comma"), both ways ("1.234", "1,234"), or as no number ("other").
Tally = Counter[str]

# The share of the proof that settles a setting. The rows that disagree fail.
CLEAR = 0.9


class Question(NamedTuple):
    """A setting of the format that the data leaves open, and why."""

    setting: Literal["date_order", "decimal_mark"]
    cause: str


def tally_numbers(texts: pl.Series, format: Format) -> Tally:
    """Of texts with no space around them."""
    if format.decimal_mark or format.kind == "json":
        return Tally()
    commas, points = (texts.str.contains(sign, literal=True) for sign in ",.")
    by_point, by_comma = (texts.str.contains(f"^(?:{written_with(mark)})$") for mark in ".,")
    found = {
        "point": by_point & ~by_comma & ~commas,
        "grouped": by_point & ~by_comma & commas,
        "comma": by_comma & ~by_point,
        "1.234": by_point & by_comma & points,
        "1,234": by_point & by_comma & commas,
        "other": ~by_point & ~by_comma,
    }
    tally = Tally({name: int(matches.sum()) for name, matches in found.items()})
    if format.kind == "excel":
        # A workbook's own numbers are spelled with whichever mark is set, so they prove nothing.
        del tally["point"], tally["1.234"]
    return +tally


def favours_point(format: Format) -> bool:
    """Where commas part the cells, a decimal comma is the exception and needs proof."""
    return format.kind == "delimited" and format.delimiter == ","


def settle_mark(tallies: Mapping[str, Tally], format: Format) -> tuple[Mark, list[Question]]:
    """The mark that the columns need, if any, and the question that they leave open."""
    total = sum(tallies.values(), Tally())
    point, comma = total["point"] + total["grouped"], total["comma"]
    if point and (favours_point(format) or point >= CLEAR * (point + comma)):
        return "." if total["grouped"] or total["1,234"] else format.decimal_mark, []
    if comma and comma >= CLEAR * (point + comma):
        return ",", []
    if comma:
        kinds, problem = (
            ["point", "grouped", "comma"],
            "have both decimal points and decimal commas",
        )
    else:
        kinds = ["1,234"] if favours_point(format) else ["1,234", "1.234"]
        problem = "have a point or a comma that could mark either decimals or thousands"
    columns = [name for name, tally in tallies.items() if any(tally[kind] for kind in kinds)]
    question = Question("decimal_mark", f"The numbers in {_named(columns)} {problem}.")
    return format.decimal_mark, [question] if columns else []


def ask_date_order(columns: Iterable[str]) -> list[Question]:
    names = list(columns)
    cause = f"The dates in {_named(names)} could have the day or the month first."
    return [Question("date_order", cause)] if names else []


def _named(columns: list[str], most: int = 10) -> str:
    rest = f" and {len(columns) - most:,} more columns" if len(columns) > most else ""
    return ", ".join(columns[:most]) + rest
