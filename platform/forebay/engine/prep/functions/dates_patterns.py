"""The letters of a date pattern, and how each is written."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

import polars as pl

from forebay.engine.errors import DefinitionError
from forebay.engine.prep.functions import dates_zones as zones

MAX_PATTERN = 200

_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_TOKEN = re.compile(r"'((?:[^']|'')*)'|([A-Za-z])\2*|[^A-Za-z']+|(')")

# By letter, the most digits it has and its number for a wall time. Names are numbered from 1.
NUMBERS: dict[str, tuple[int, Callable[[pl.Expr], pl.Expr]]] = {
    "G": (1, lambda wall: (wall.dt.year() > 0) + 1),
    "y": (4, lambda wall: wall.dt.year()),
    "Y": (4, lambda wall: wall.dt.iso_year()),
    "Q": (1, lambda wall: wall.dt.quarter()),
    "M": (2, lambda wall: wall.dt.month()),
    "w": (2, lambda wall: wall.dt.week()),
    "W": (1, lambda wall: (wall.dt.day() - wall.dt.weekday() + 6) // 7 + 1),
    "D": (3, lambda wall: wall.dt.ordinal_day()),
    "d": (2, lambda wall: wall.dt.day()),
    "F": (1, lambda wall: (wall.dt.day() + 6) // 7),
    "E": (1, lambda wall: wall.dt.weekday()),
    "u": (1, lambda wall: wall.dt.weekday()),
    "a": (1, lambda wall: wall.dt.hour() // 12 + 1),
    "H": (2, lambda wall: wall.dt.hour()),
    "k": (2, lambda wall: (wall.dt.hour() + 23) % 24 + 1),
    "K": (2, lambda wall: wall.dt.hour() % 12),
    "h": (2, lambda wall: (wall.dt.hour() + 11) % 12 + 1),
    "m": (2, lambda wall: wall.dt.minute()),
    "s": (2, lambda wall: wall.dt.second()),
    "S": (3, lambda wall: wall.dt.millisecond()),
}
# By letter, how often it may be repeated.
ZONE_LETTERS = {"z": (1, 2, 3, 4), "Z": (1, 2, 3), "X": (1, 2, 3), "V": (2,), "O": (1, 4)}
_SAME = {"q": "Q", "L": "M"}


@dataclass(frozen=True)
class Token:
    """A letter and how often it is repeated, or literal text."""

    letter: str = ""
    count: int = 0
    text: str = ""

    @property
    def names(self) -> list[str]:
        """What is written for each number, if not digits."""
        if self.letter == "E" or (self.letter == "M" and self.count > 2):
            names = (_WEEKDAYS if self.letter == "E" else _MONTHS).split()
            return names if self.count > 3 else [name[:3] for name in names]
        eras = ["Before Christ", "Anno Domini"] if self.count > 3 else ["BC", "AD"]
        return {"G": eras, "a": ["AM", "PM"]}.get(self.letter, [])

    @property
    def is_short_year(self) -> bool:
        return self.letter in ("y", "Y") and self.count == 2

    @property
    def is_fraction(self) -> bool:
        return self.letter == "S" and self.count > 3


def tokenize(pattern: str) -> list[Token]:
    if not 0 < len(pattern) <= MAX_PATTERN:
        raise DefinitionError(f"a date pattern must have 1 to {MAX_PATTERN} characters.")
    tokens = []
    for match in _TOKEN.finditer(pattern):
        quoted, letter, unclosed = match.groups()
        letter, count = _SAME.get(letter, letter), len(match[0])
        if unclosed:
            raise DefinitionError("the date pattern has a ' that is not closed.")
        if not letter:
            text = match[0] if quoted is None else quoted.replace("''", "'") or "'"
            # Quotes alone are all doubled ones, with no text to enclose.
            tokens.append(Token(text=text if match[0].strip("'") else "'" * (count // 2)))
        elif letter in NUMBERS or count in ZONE_LETTERS.get(letter, ()):
            tokens.append(Token(letter, count))
        else:
            raise DefinitionError(
                f"{match[0]} means nothing in a date pattern. Put literal text in quotes: 'T'."
            )
    return tokens


def directive(token: Token) -> str | None:
    """The token as strftime spells it, if it can."""
    if not token.letter:
        return None if "\0" in token.text else token.text.replace("%", "%%")
    known = {"yyyy": "Y", "MM": "m", "dd": "d", "HH": "H", "mm": "M", "ss": "S"}
    known |= {"MMM": "b", "MMMM": "B", "EEE": "a", "EEEE": "A", "hh": "I", "a": "p"}
    found = known.get(token.letter * token.count)
    return found and f"%{found}"


def write(value: pl.Expr, pattern: str) -> pl.Expr:
    """A date-time as text, in its own zone."""
    wall = zones.wall_of(value)
    parts: list[pl.Expr] = []
    for is_plain, run in groupby(tokenize(pattern), lambda token: directive(token) is not None):
        tokens = list(run)
        if is_plain and any(token.letter for token in tokens):
            parts.append(wall.dt.to_string("".join(directive(token) or "" for token in tokens)))
        else:
            parts += [_written(token, value, wall) for token in tokens]
    return pl.when(value.is_not_null()).then(pl.concat_str(parts))


def _written(token: Token, value: pl.Expr, wall: pl.Expr) -> pl.Expr:
    if not token.letter:
        return pl.lit(token.text)
    if token.letter in ZONE_LETTERS:
        return _written_zone(token, value)
    if token.is_fraction:
        digits = wall.dt.microsecond().cast(pl.String).str.zfill(6)
        return digits.str.pad_end(token.count, "0").str.head(token.count)
    number = NUMBERS[token.letter][1](wall)
    if token.names:
        return pl.lit(pl.Series(token.names)).gather(number - 1)
    return (number % 100 if token.is_short_year else number).cast(pl.String).str.zfill(token.count)


def _written_zone(token: Token, value: pl.Expr) -> pl.Expr:
    def spell(offsets: pl.Series) -> pl.Series:
        spelt = {offset: _written_offset(token, offset) for offset in offsets.drop_nulls().unique()}
        return offsets.replace_strict(spelt, default=None, return_dtype=pl.String)

    offset = zones.offset_of(value).map_batches(spell, pl.String, is_elementwise=True)
    zone = zones.zone_of(value)
    if token.letter == "z":
        zone = zones.per_zone(zones.instant_of(value), zone, zones.abbreviation, pl.String())
    return pl.coalesce(zone, offset) if token.letter in "zV" else offset


def _written_offset(token: Token, offset: int) -> str:
    if not offset and token.letter != "Z":
        return {"X": "Z", "O": "GMT"}.get(token.letter, "UTC")
    sign, (hours, minutes) = "-" if offset < 0 else "+", divmod(abs(offset) // 60, 60)
    if token == Token("O", 1):
        return f"GMT{sign}{hours}" + f":{minutes:02}" * bool(minutes)
    if token == Token("X", 1):
        return f"{sign}{hours:02}"
    colon = "" if token.letter == "Z" or (token.letter == "X" and token.count < 3) else ":"
    return f"{'GMT' * (token.letter == 'O')}{sign}{hours:02}{colon}{minutes:02}"
