"""Reads text as date-times, strictly: all of it must fit, and its parts must agree."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import polars as pl

from forebay.engine.convert import dates
from forebay.engine.convert.zones import ZONE_ID
from forebay.engine.errors import DefinitionError
from forebay.engine.nesting import nulls
from forebay.engine.prep.functions import dates_zones as zones
from forebay.engine.prep.functions.dates_patterns import NUMBERS, Token, directive, tokenize
from forebay.engine.prep.values import ZONED, zoned

ISO, EPOCH = "<ISO 8601>", "<epoch>"
_YEAR_FIRST = ("yyyy-MM-dd", "yyyy/MM/dd", "yyyy.MM.dd", "yyyy-MMM-dd", "yyyyMMdd")
_BY_CONVENTION = (
    *("MM-dd-yyyy", "MMddyyyy", "M/dd/yyyy", "dd.M.yyyy"),
    *("M/dd/yyyy hh:mm:ss a", "dd.M.yyyy hh:mm:ss a"),
)
_NAMED_MONTH = ("dd.MMM.yyyy", "dd-MMM-yyyy")
USUAL = (ISO, *_YEAR_FIRST, *_BY_CONVENTION, *_NAMED_MONTH, EPOCH)
UNAMBIGUOUS = (ISO, *_YEAR_FIRST, *_NAMED_MONTH, EPOCH)

_ISO_TOKENS = [Token(letter, 1) for letter in "yMdHms"] + [Token("S", 6), Token("X", 3)]
_ISO_REGEX = (
    "([0-9]{4})-([0-9]{2})-([0-9]{2})[Tt ]([0-9]{2}):([0-9]{2})"
    f"(?::([0-9]{{2}})(?:[.,]([0-9]+))?)?([Zz]|{zones.OFFSET})?"
)
_HOURS, _MINUTES = "[+-][0-9]{2}", "[0-5][0-9]"
_ZONE_REGEXES = {
    "X": f"Z|{_HOURS}(?:{_MINUTES})?",
    "XX": f"Z|{_HOURS}{_MINUTES}",
    "XXX": f"Z|{_HOURS}:{_MINUTES}",
    "Z": _HOURS + _MINUTES,
    "O": f"GMT(?:[+-][0-9]{{1,2}}(?::{_MINUTES})?)?",
    "V": f"(?:GMT|UTC)?{zones.OFFSET}|{ZONE_ID}",
}
# Hours east of UTC. Names that several zones share, such as IST, are not read.
_ZONE_NAMES = {
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"AKST": -9, "AKDT": -8, "HST": -10, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2},
    **{"EET": 2, "EEST": 3, "MSK": 3, "SAST": 2, "HKT": 8, "JST": 9, "KST": 9, "AWST": 8},
    **{"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}


@dataclass(frozen=True)
class _Reader:
    regex: str
    stages: list[list[pl.Expr]]  # From the column `text` to the column `value`.
    layout: str = ""  # For polars' own parser, which is quicker, if it can read the pattern.


def read(texts: pl.Expr, patterns: Sequence[str], zone: str) -> pl.Expr:
    """By the first pattern that fits, or null. `zone` is that of a time that names none."""
    first = _reader(patterns[0], zone)

    def apply(column: pl.Series) -> pl.Series:
        sample = next(iter(column.drop_nulls().head(1)), "")
        layout = dates.layout_of(sample) if patterns[0] == ISO else first.layout
        values = _read_layout(column, layout, zone) if layout else nulls(ZONED, len(column))
        if values.null_count() == column.null_count():
            return values
        rest = column.filter(values.is_null()).drop_nulls().unique()
        known = _read_distinct(rest.alias("text"), patterns, zone)
        rows = column.to_frame("text").join(known, on="text", how="left", maintain_order="left")
        return values.zip_with(values.is_not_null(), rows["value"])

    return texts.map_batches(apply, ZONED, is_elementwise=True)


def _read_layout(texts: pl.Series, layout: str, zone: str) -> pl.Series:
    instants = dates.read_layout(texts, layout, dates.INSTANT)
    rows = pl.LazyFrame({"instant": instants, "text": texts})
    instant, offset = pl.col("instant"), pl.lit(0)
    if not dates.names_zone(layout):
        return rows.select(zones.from_wall(instant, zone)).collect(engine="in-memory").to_series()
    if layout.endswith("z"):
        rows = rows.with_columns(offset=_offsets(pl.col("text").str.tail(6), "[Z+-][0-9:]*$"))
        offset = pl.col("offset")
        instant = pl.when(offset.is_not_null()).then(instant)
    return rows.select(zoned(instant, offset)).collect(engine="in-memory").to_series()


def _read_distinct(texts: pl.Series, patterns: Sequence[str], zone: str) -> pl.DataFrame:
    known = [pl.DataFrame(schema={"text": pl.String, "value": ZONED})]
    for reader in (_reader(pattern, zone) for pattern in patterns):
        fits = texts.str.contains(reader.regex)
        if fits.any():
            rows = texts.filter(fits).to_frame().lazy()
            for stage in reader.stages:
                rows = rows.with_columns(stage)
            known.append(rows.select("text", "value").collect(engine="in-memory").drop_nulls())
            texts = texts.filter(~texts.is_in(known[-1]["text"].implode()))
    return pl.concat(known)


@lru_cache(maxsize=256)
def _reader(pattern: str, zone: str) -> _Reader:
    if pattern == EPOCH:
        instant = dates.from_epoch(pl.col("text").cast(pl.Int64))
        return _Reader("^-?[0-9]{11,15}$", [[zoned(instant).alias("value")]])
    if pattern == ISO:
        return _Reader(f"^{_ISO_REGEX}$", _stages(f"^{_ISO_REGEX}$", _ISO_TOKENS, zone))
    tokens = tokenize(pattern)
    regex = f"^{''.join(map(_regex, tokens))}$"
    return _Reader(regex, _stages(regex, [t for t in tokens if t.letter], zone), _layout(tokens))


def _layout(tokens: Sequence[Token]) -> str:
    directives = [directive(token) or "?" for token in tokens]
    letters = sorted(token.letter for token in tokens if token.letter)
    is_whole = letters in map(sorted, ("yMd", "yMdHm", "yMdHms"))
    is_plain = all(re.fullmatch("%[YmdHMS]|[-/.:T ]+", each) for each in directives)
    return "".join(directives) if is_whole and is_plain else ""


def _regex(token: Token) -> str:
    if not token.letter:
        return pl.escape_regex(token.text)
    if token.names:
        return f"((?i-u:{'|'.join(token.names)}))"
    if token.letter not in NUMBERS:
        letters = {"X": "X" * token.count, "z": "V"}.get(token.letter, token.letter)
        return f"({_ZONE_REGEXES[letters]})"
    least, most = token.count, max(token.count, NUMBERS[token.letter][0])
    if token.letter in "yY":
        least = most = 2 if token.is_short_year else most
    return f"([0-9]{{{least},{most}}})"


def _stages(regex: str, tokens: Sequence[Token], zone: str) -> list[list[pl.Expr]]:
    """Builds a wall time from enough of the parts, then checks every part against it."""
    columns = [(token, pl.col(str(number))) for number, token in enumerate(tokens, 1)]
    parts = {"f" if token.is_fraction else token.letter: column for token, column in columns}
    zero, wall = pl.lit(0, pl.Int64), pl.col("wall")
    minute, second, millisecond = (parts.get(letter, zero).fill_null(0) for letter in "msS")
    fraction = parts.get("f", millisecond.clip(0, 1000) * 1000).fill_null(0)
    agreed = [
        column.is_null() | (column == NUMBERS[token.letter][1](wall))
        for token, column in columns
        if token.letter in NUMBERS and not token.is_fraction
    ]
    return [
        [pl.col("text").str.extract_groups(regex).alias("groups")],
        [pl.col("groups").struct.unnest()],
        [_number(token, column) for token, column in columns],
        [_day(parts).alias("day")],
        [zones.wall_at(pl.col("day"), _hour(parts), minute, second, fraction).alias("wall")],
        [pl.when(pl.all_horizontal(agreed)).then(wall)],
        [_placed(wall, parts, zone).alias("value")],
    ]


def _number(token: Token, text: pl.Expr) -> pl.Expr:
    if token.letter not in NUMBERS:
        return text
    if token.names:
        numbers = {name.lower(): number for number, name in enumerate(token.names, 1)}
        return text.str.to_lowercase().replace_strict(numbers, return_dtype=pl.Int64)
    if token.is_fraction:
        # Digits below a microsecond would be lost, so they put the number out of range.
        digits = text.str.strip_chars_end("0").str.pad_end(6, "0")
        return (
            pl.when(digits.str.len_bytes() > 6)
            .then(-1)
            .otherwise(digits.cast(pl.Int64, strict=False))
            .name.keep()
        )
    number = text.str.strip_chars_start("0").str.head(9).str.zfill(1) if token.count > 9 else text
    return number.cast(pl.Int64) + 2000 * token.is_short_year


def _day(parts: dict[str, pl.Expr]) -> pl.Expr:
    """In days since 1970. A month or day that the pattern lacks is the first."""
    one = pl.lit(1, pl.Int64)
    weekday = parts.get("E", parts.get("u"))
    if "w" in parts and not ("y" in parts and parts.keys() & {"d", "D"}):
        year = parts.get("Y", parts.get("y"))
        if year is not None:
            fourth = zones.first_of_month(year, one) + 3
            day = one if weekday is None else weekday
            return fourth - _weekday(fourth) + (parts["w"] - 1) * 7 + day
    if "y" not in parts:
        raise DefinitionError("to read a date, a pattern needs a year: y, or Y with the week w.")
    if "D" in parts:
        return zones.first_of_month(parts["y"], one) + parts["D"] - 1
    first = zones.first_of_month(parts["y"], parts.get("M", parts.get("Q", one) * 3 - 2))
    if "d" in parts or weekday is None:
        return first + parts.get("d", one) - 1
    if "W" in parts:
        return first - _weekday(first) + (parts["W"] - 1) * 7 + weekday
    return first + (weekday - _weekday(first)) % 7 + (parts.get("F", one) - 1) * 7


def _weekday(day: pl.Expr) -> pl.Expr:
    return (day + 3) % 7 + 1


def _hour(parts: dict[str, pl.Expr]) -> pl.Expr:
    if "H" in parts or "k" in parts:
        return parts["H"] if "H" in parts else parts["k"] % 24
    hour = parts.get("h", parts.get("K", pl.lit(0)))
    if "a" in parts:
        return hour % 12 + (parts["a"] - 1) * 12
    # With no AM or PM, 12 could be noon or midnight.
    return zones.within(hour, 0, 11)


def _placed(wall: pl.Expr, parts: dict[str, pl.Expr], otherwise: str) -> pl.Expr:
    """In the zone that the text names, if any. An offset beside it must be that zone's."""
    offset = next((parts[letter] for letter in "XZO" if letter in parts), None)
    zone = parts.get("V", parts.get("z"))
    seconds = pl.lit(0) if offset is None else _offsets(offset.fill_null("Z"))
    if zone is None:
        if otherwise == "UTC":
            return zones.at_offset(wall, seconds)
        local = zones.from_wall(wall, otherwise)
        if offset is None:
            return local
        return pl.when(offset.is_null()).then(local).otherwise(zones.at_offset(wall, seconds))
    if "V" not in parts:
        zone = zone.replace({name: f"{hours:+03}" for name, hours in _ZONE_NAMES.items()})
    if offset is None:
        return zones.per_zone(wall, zone, zones.from_wall, ZONED)
    value = zones.per_zone(
        zones.instant_of(zones.at_offset(wall, seconds)), zone, zones.in_zone, ZONED
    )
    return pl.when(zones.offset_of(value) == seconds).then(value)


def _offsets(texts: pl.Expr, where: str = ".+") -> pl.Expr:
    """Seconds east of UTC, by the part of each text that matches `where`."""

    def apply(column: pl.Series) -> pl.Series:
        distinct = column.drop_nulls().unique()
        spellings = distinct.str.extract(where, 0).fill_null("")
        seconds = pl.Series(map(cache(zones.fixed_offset), spellings), dtype=pl.Int64)
        return column.replace_strict(distinct, seconds, default=None, return_dtype=pl.Int64)

    return texts.map_batches(apply, pl.Int64, is_elementwise=True)
