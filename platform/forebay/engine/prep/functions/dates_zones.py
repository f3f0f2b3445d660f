"""Moves between instants and the wall time of a zone."""

import re
from collections.abc import Callable

import polars as pl

from forebay.engine.convert.dates import INSTANT, in_range
from forebay.engine.convert.zones import DAY, SECOND, WALL, is_zone, listed, offset_at
from forebay.engine.errors import DefinitionError
from forebay.engine.prep.registry import per_setting
from forebay.engine.prep.values import Value, zoned

OFFSET = "[+-][0-9]{2}(?::?[0-5][0-9])?"

_FIXED = re.compile(r"(?:Z|UTC?|GMT)|(?:UTC?|GMT)?([+-])([0-9]{1,2}?)(?::?([0-5][0-9]))?", re.I)


def instant_of(value: pl.Expr) -> pl.Expr:
    return value.struct.field("_fb_instant")


def offset_of(value: pl.Expr) -> pl.Expr:
    return value.struct.field("_fb_offset")


def zone_of(value: pl.Expr) -> pl.Expr:
    return value.struct.field("_fb_zone")


def wall_of(value: pl.Expr) -> pl.Expr:
    return (instant_of(value).to_physical() + offset_of(value) * SECOND).cast(WALL)


def fixed_offset(zone: str) -> int | None:
    """Seconds east of UTC, if the text is an offset such as `Z`, `+05:30` or `GMT-8`."""
    match = _FIXED.fullmatch(zone)
    if not match:
        return None
    sign, hours, minutes = match.groups("0")
    seconds = int(hours) * 3600 + int(minutes) * 60
    return None if seconds > 18 * 3600 else -seconds if sign == "-" else seconds


def in_zone(instant: pl.Expr, zone: str) -> pl.Expr:
    if (offset := fixed_offset(zone)) is not None:
        return zoned(instant, pl.lit(offset))
    local = listed(instant).dt.convert_time_zone(_known(zone))
    ahead = local.dt.replace_time_zone(None).to_physical() - local.to_physical()
    return zoned(instant, ahead // SECOND, pl.lit(zone))


def at_offset(wall: pl.Expr, offset: pl.Expr, zone: pl.Expr | None = None) -> pl.Expr:
    instant = (wall.to_physical() - offset.cast(pl.Int64) * SECOND).cast(INSTANT)
    return zoned(in_range(instant), offset, zone)


def from_wall(wall: pl.Expr, zone: str, preferred: pl.Expr | None = None) -> pl.Expr:
    """Null for a time that the clocks skip. Of one that they repeat, it takes the first, unless
    the second has the preferred offset."""
    if (fixed := fixed_offset(zone)) is not None:
        return at_offset(wall, pl.lit(fixed))
    offset = offset_at(wall, _known(zone))
    if preferred is not None:
        is_second = offset_at(wall, zone, "latest") == preferred
        offset = pl.when(is_second).then(preferred).otherwise(offset)
    return at_offset(wall, offset, pl.lit(zone))


def abbreviation(instant: pl.Expr, zone: str) -> pl.Expr:
    return listed(instant).dt.convert_time_zone(zone).dt.to_string("%Z")


def per_zone(
    rows: pl.Expr, zone: pl.Expr, build: Callable[[pl.Expr, str], pl.Expr], dtype: pl.DataType
) -> pl.Expr:
    """For a zone that may differ from row to row. Null where it is null or unknown."""
    return in_named_zone(Value(rows, dtype), Value(zone, pl.String()), build, dtype)


def in_named_zone(
    rows: Value, zone: Value, build: Callable[[pl.Expr, str], pl.Expr], dtype: pl.DataType
) -> pl.Expr:
    """Null for an unknown zone, even a literal one: that fails rows, not the mapping."""
    try:
        return per_setting(rows, zone, build, dtype).expr
    except DefinitionError:
        return pl.when(rows.expr.is_null()).then(pl.lit(None, dtype))


def first_of_month(year: pl.Expr, month: pl.Expr) -> pl.Expr:
    """In days since 1970, or null if there is no such month."""
    return pl.date(within(year, 1, 9999), within(month, 1, 12), 1).cast(pl.Int64)


def day_of(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    days = first_of_month(year, month) + within(day, 1, 31) - 1
    return pl.when(days.cast(pl.Date).dt.day() == day).then(days)


def wall_at(day: pl.Expr, hour: pl.Expr, minute: pl.Expr, second: pl.Expr, us: pl.Expr) -> pl.Expr:
    seconds = (within(hour, 0, 23) * 60 + within(minute, 0, 59)) * 60 + within(second, 0, 59)
    return (day * DAY + seconds * SECOND + within(us, 0, SECOND - 1)).cast(WALL)


def within(number: pl.Expr, least: int, most: int) -> pl.Expr:
    return pl.when(number.is_between(least, most)).then(number.cast(pl.Int64))


def _known(zone: str) -> str:
    if not is_zone(zone):
        raise DefinitionError("the zone must be an IANA name such as Europe/Oslo, or an offset.")
    return zone
