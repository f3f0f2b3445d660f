"""Reads and spells dates and date-times. A spelling that could mean two days is not read."""

import re
from datetime import UTC, datetime
from functools import cache

import polars as pl

from forebay.engine.convert.zones import SECOND, offset_at
from forebay.engine.nesting import without

INSTANT = pl.Datetime("us", "UTC")

_FIRST = datetime(1, 1, 1, tzinfo=UTC)
_LAST = datetime.max.replace(tzinfo=UTC)
# The same ends, counted from 1970.
DAYS = (-719_162, 2_932_896)
_MILLISECONDS = (-62_135_596_800_000, 253_402_300_799_999)
MICROSECONDS = (-62_135_596_800_000_000, 253_402_300_799_999_999)

_MONTH_NAMES = "january february march april may june july august september october november"
_MONTHS = {"sept": 9} | {
    spelling: number
    for number, name in enumerate([*_MONTH_NAMES.split(), "december"], 1)
    for spelling in (name, name[:3], str(number), f"{number:02}")
}
WEEKDAY = r"(?i:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? )"
_DAY_AND_TIME = (
    rf"^(?:{WEEKDAY})?(?<date>.+?)(?:(?:t|,? +(?:at )?)"
    r"(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9])(?:[.,](?<fraction>[0-9]{1,6})0*)?)?[ \u202f]?(?<half>am|pm)? ?"
    r"(?<zone>z|utc|gmt|(?:utc|gmt)?(?<sign>[+-])(?<east>[01][0-9]|2[0-3])"
    r"(?::?(?<east_minutes>[0-5][0-9]))?)?)?$"
)
_YEAR, _DAY = "(?<year>[0-9]{4})", "(?<day>[0-9]{1,2})"
_NTH = rf"{_DAY}(?:st|nd|rd|th)?"
_SLASH = r"(?:[-/]|\. ?)"
_UNAMBIGUOUS = (
    rf"^{_YEAR}[-/.](?<month>[0-9]{{1,2}}|[a-z]+)[-/.]{_DAY}$",
    r"^(?<year>(?:19|20)[0-9]{2})(?<month>[0-9]{2})(?<day>[0-9]{2})$",
    rf"^{_NTH}(?:{_SLASH}| )?(?<month>[a-z]+)(?:{_SLASH}|,? )?{_YEAR}$",
    rf"^(?<month>[a-z]+)(?:{_SLASH}| ){_NTH}(?:[-/]|,? |,){_YEAR}$",
)
_BY_ORDER = {
    "dmy": rf"^{_DAY}{_SLASH}(?<month>[0-9]{{1,2}}){_SLASH}{_YEAR}$",
    "mdy": rf"^(?<month>[0-9]{{1,2}}){_SLASH}{_DAY}{_SLASH}{_YEAR}$",
}
_DATE = "%Y-%m-%d"
# polars reads a layout loosely: it takes a two-digit year as it stands, rolls a leap second over
# and cuts a long fraction short. Years near the ends, where an offset may overflow, are left out.
_STRICTLY = {
    "%Y": "[1-8][0-9]{3}",
    **dict.fromkeys(("%m", "%d", "%H"), "[0-9]{2}"),
    **dict.fromkeys(("%M", "%S"), "[0-5][0-9]"),
    "%.3f": r"\.[0-9]{3}",
    "%.6f": r"\.[0-9]{6}",
    "%.f": r"(?:\.[0-9]{1,6}0{0,3})?",
    "%#z": "(?:Z|[+-][01][0-9](?::?[0-5][0-9])?)",
    "+": r"\+",
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d(?::?\d\d)?)?")


def layout_of(sample: str) -> str:
    """The ISO layout to try first on a column that holds this text."""
    match = _ISO.fullmatch(sample)
    if not match:
        return _DATE if len(sample) == len("2024-01-31") else f"{_DATE}T%H:%M:%SZ"
    separator, fraction, zone = match.groups("")
    digits = {0: "", 4: "%.3f", 7: "%.6f"}.get(len(fraction), "%.f")
    return f"{_DATE}{separator}%H:%M:%S{digits}{zone if zone in ('', 'Z', '+00:00') else '%#z'}"


def names_zone(layout: str) -> bool:
    return layout.endswith(("Z", "z", "+00:00"))


def read_layout(texts: pl.Series, layout: str, target: pl.DataType, zone: str = "UTC") -> pl.Series:
    if layout == _DATE:
        values = texts.str.to_date(layout, strict=False, cache=False)
    else:
        values = texts.str.to_datetime(
            layout, time_unit="us", time_zone="UTC", strict=False, cache=False
        )
    pattern = re.sub(r"%[.#]?\d?\w|\+", lambda part: _STRICTLY[part[0]], layout)
    values = without(values, ~texts.str.contains(f"^{pattern}$")).cast(target)
    if zone == "UTC" or names_zone(layout):
        return values
    return (
        values.to_frame("wall").select(placed(pl.col("wall"), zone)).to_series().alias(texts.name)
    )


def placed(wall: pl.Expr, zone: str) -> pl.Expr:
    """The instant at which a zone's clocks show what UTC's do at `wall`.

    Null for a time that they skip. Of one that they repeat, it is the first.
    """
    if zone == "UTC":
        return wall
    return in_range((wall.to_physical() - offset_at(wall, zone) * SECOND).cast(INSTANT))


def read_instants(texts: pl.Series, date_order: str, zone: str = "UTC") -> pl.Series:
    """Every spelling that is read. Null for any other, and for a day that does not exist."""
    parts = texts.to_frame("text")
    for stage in _stages(date_order, zone):
        parts = parts.with_columns(stage)
    return parts["instant"]


@cache
def _stages(date_order: str, zone: str) -> list[list[pl.Expr]]:
    spellings = [*_UNAMBIGUOUS, *([_BY_ORDER[date_order]] if date_order else [])]
    text = pl.col("text")
    readings = {f"reading{number}": spelling for number, spelling in enumerate(spellings)}
    month = pl.col("month").replace_strict(_MONTHS, default=None, return_dtype=pl.Int8)
    day = pl.format("{}-{}-{}", "year", month, "day").str.to_date(_DATE, strict=False)
    written = (day.cast(INSTANT).cast(pl.Int64) + _microseconds()).cast(INSTANT)
    local = placed(pl.col("written"), zone)
    # Fewer digits could as well be seconds, or a date without separators.
    epoch = pl.when(text.str.contains("^-?[0-9]{11,15}$")).then(text.cast(pl.Int64, strict=False))
    return [
        [text.str.to_lowercase().str.extract_groups(_DAY_AND_TIME).alias("parts")],
        [pl.col("parts").struct.unnest()],
        [pl.col("date").str.extract_groups(regex).alias(name) for name, regex in readings.items()],
        [
            pl.coalesce(pl.col(name).struct.field(part) for name in readings)
            for part in ("year", "month", "day")
        ],
        [written.alias("written")],
        [pl.when(pl.col("zone").is_null()).then(local).otherwise("written").alias("instant")],
        [pl.coalesce("instant", from_epoch(epoch))],
        [in_range(pl.col("instant"))],
    ]


def _microseconds() -> pl.Expr:
    """From the UTC start of the written day to the written time."""
    hour, minute, second, east, east_minutes = (
        pl.col(part).cast(pl.Int64).fill_null(0)
        for part in ("hour", "minute", "second", "east", "east_minutes")
    )
    half = pl.col("half")
    hour = (
        pl.when(half.is_null() & (hour < 24))
        .then(hour)
        .when(hour.is_between(1, 12))
        .then(hour % 12 + (half == "pm") * 12)
    )
    offset = (east * 60 + east_minutes) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    fraction = pl.col("fraction").str.pad_end(6, "0").cast(pl.Int64).fill_null(0)
    return ((hour * 60 + minute - offset) * 60 + second) * 1_000_000 + fraction


def from_epoch(milliseconds: pl.Expr) -> pl.Expr:
    whole = milliseconds.cast(pl.Int64, strict=False)
    return (pl.when(whole.is_between(*_MILLISECONDS)).then(whole) * 1000).cast(INSTANT)


def from_temporal(value: pl.Expr, source: pl.DataType, zone: str = "UTC") -> pl.Expr:
    """A date or date-time as an instant. One with no zone of its own is in `zone`."""
    if zone != "UTC" and is_wall(source):
        return placed(from_temporal(value, source), zone)
    number = value.to_physical().cast(pl.Int64)
    if not isinstance(source, pl.Datetime):
        return from_epoch(number * 86_400_000)
    if source.time_unit == "ms":
        return from_epoch(number)
    if source.time_unit == "ns":
        number = pl.when(number % 1000 == 0).then(number // 1000)
    return in_range(number.cast(INSTANT))


def is_wall(dtype: pl.DataType) -> bool:
    return dtype == pl.Date or (isinstance(dtype, pl.Datetime) and not dtype.time_zone)


def in_range(instant: pl.Expr) -> pl.Expr:
    return pl.when(instant.is_between(_FIRST, _LAST)).then(instant)


def spell_instant(value: pl.Expr, source: pl.Datetime) -> pl.Expr:
    """RFC 3339 in UTC, with a fraction only when it is not zero."""
    if source.time_unit != "ns":
        # polars panics on a year far enough out, such as a database's "infinity".
        value = pl.when(from_temporal(value, source).is_not_null()).then(value)
    utc = value.to_physical().cast(pl.Datetime(source.time_unit))
    return utc.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
