"""Functions of date-times. A date-time is an instant, and the zone in which it is read."""

from collections.abc import Collection
from dataclasses import replace

import polars as pl

from forebay.engine.convert.dates import from_epoch
from forebay.engine.convert.zones import SECOND, WALL
from forebay.engine.dynamic import DYNAMIC, Tag
from forebay.engine.errors import DefinitionError
from forebay.engine.prep.functions import dates_zones as zones
from forebay.engine.prep.functions.dates_patterns import NUMBERS, write
from forebay.engine.prep.functions.dates_reading import UNAMBIGUOUS, USUAL, read
from forebay.engine.prep.registry import define, per_setting
from forebay.engine.prep.values import ZONED, Result, Value, as_text, as_zoned, zoned

# By pattern letter, the names of that part.
_PART_NAMES = {
    "y": "year yyyy yy",
    "Q": "quarter qq q",
    "M": "month mm m",
    "D": "dayofyear dy y",
    "d": "day dd d",
    "w": "week ww w",
    "u": "weekday dw",
    "H": "hour hh hh24",
    "h": "hh12",
    "m": "minute mi n",
    "s": "second ss s",
    "S": "millisecond ms sss",
}
_PARTS = {name: letter for letter, names in _PART_NAMES.items() for name in names.split()}
# By letter, the least and most that a part may be, and its unit: in seconds where that is fixed.
_SETTABLE: dict[str, tuple[int, int, int | str]] = {
    "y": (1, 9999, "y"),
    "M": (1, 12, "mo"),
    "d": (1, 31, 86_400),
    "H": (0, 23, 3600),
    "m": (0, 59, 60),
    "s": (0, 59, 1),
}
# A zone's name is far longer than its letters.
_BYTES_PER_LETTER = 16
_SHORT_PATTERN = 40


def as_date_time(value: Value) -> Value | Result:
    """Text keeps its offset. Only `date` takes a day and a month by their order."""
    if value.dtype not in (pl.String, DYNAMIC):
        return as_zoned(value)
    found = _or_epoch(value, read(as_text(value).expr, UNAMBIGUOUS, value.zone))
    return Result(found, needed=_given("a value is not a date-time", value))


def _or_epoch(value: Value, read: pl.Expr) -> pl.Expr:
    """In the rows where JSON gave a number, it is epoch milliseconds."""
    if value.dtype != DYNAMIC:
        return read
    is_number = value.tag == Tag.NUMBER
    numbers = replace(value, expr=pl.when(is_number).then(value.expr))
    return pl.when(is_number).then(as_zoned(numbers).expr).otherwise(read)


def _given(reason: str, *values: Value) -> dict[str, pl.Expr]:
    return {reason: pl.all_horizontal(value.expr.is_not_null() for value in values)}


def _letter(part: str, letters: Collection[str]) -> str:
    letter = _PARTS.get(part.lower(), "?")
    if letter not in letters:
        names = ", ".join(_PART_NAMES[letter].split()[0] for letter in letters)
        raise DefinitionError(f"the part must be one of {names}.")
    return letter


@define(
    "now",
    "",
    "The date-time at which the load began, in UTC. It is the same for every row.",
    ('now() > date("2024-01-01")', True),
    clock=True,
)
def now(clock: Value) -> pl.Expr:
    return clock.expr.dt.truncate("1ms")


@define(
    "timestamp",
    "",
    "The same moment as `now()`, in epoch milliseconds.",
    ("timestamp() > 1700000000000", True),
    clock=True,
)
def timestamp(clock: Value) -> pl.Expr:
    return clock.expr.dt.epoch("ms")


@define(
    "date",
    "scalar s, text pattern, scalar default",
    "Reads text that is written in `pattern`, or else in a usual way: slashes mean month first,"
    " and dots day first. An integer is epoch milliseconds. `default` stands in for null only.",
    ('format(date("31/01/2024", "dd/MM/yyyy"), "yyyy-MM-dd")', "2024-01-31"),
    pattern="",
    default=None,
)
def date(s: Value, pattern: Value, default: Value) -> Result:
    def by_pattern(text: pl.Expr, written: str) -> pl.Expr:
        return read(text, [written] if written else USUAL, s.zone)

    if s.is_date_time or (s.is_number and pattern.literal == ""):
        value = as_zoned(s).expr
    else:
        chosen = replace(pattern, expr=pattern.expr.fill_null(""))
        value = per_setting(replace(s, expr=as_text(s).expr), chosen, by_pattern, ZONED).expr
        value = _or_epoch(s, value) if pattern.literal == "" else value
    absent = s.expr.is_null()
    needed = _given("a value is not a date that exists, written as expected", s)
    if default.dtype != pl.Null:
        value = pl.when(absent).then(as_date_time(default).expr).otherwise(value)
        needed |= _given("the default is not a date-time", default)
    return Result(value, uses=[pl.lit(True), ~absent, absent], needed=needed)


@define(
    "format",
    "datetime dt, text pattern",
    "A date-time as text, in its own zone.",
    ('format(date("2024-03-09T09:05+02:00"), "EEE d MMM, HH:mm")', "Sat 9 Mar, 09:05"),
)
def format_date(dt: Value, pattern: Value) -> Result:
    return _written(dt, pattern)


def _written(dt: Value, pattern: Value) -> Result:
    is_short = isinstance(pattern.literal, str) and len(pattern.literal) <= _SHORT_PATTERN
    size = None if is_short else pattern.size * _BYTES_PER_LETTER
    return replace(per_setting(dt, pattern, write, pl.String()), size=size)


@define(
    "dformat",
    "integer ms, text pattern",
    "Epoch milliseconds as text, in UTC.",
    ('dformat(1700000000000, "yyyy-MM-dd HH:mm")', "2023-11-14 22:13"),
)
def dformat(ms: Value, pattern: Value) -> Result:
    written = _written(Value(zoned(from_epoch(ms.expr)), ZONED), pattern)
    return replace(written, needed=_given("the year is not from 1 to 9999", ms, pattern))


@define(
    "date_part",
    "text part, datetime dt",
    "One number of a date-time, in its own zone: year, quarter, month, dayofyear, day, week (ISO),"
    " weekday (Monday is 1), hour, hh12, minute, second or millisecond.",
    ('date_part("quarter", date("2024-08-18"))', 3),
)
def date_part(part: Value, dt: Value) -> Result:
    def number(value: pl.Expr, name: str) -> pl.Expr:
        _, of_wall = NUMBERS[_letter(name, _PART_NAMES)]
        return of_wall(zones.wall_of(value)).cast(pl.Int64)

    found = per_setting(dt, part, number, pl.Int64()).expr
    if part.literal is not None:
        return Result(found)
    return Result(found, needed=_given("there is no such part", part, dt))


@define(
    "set_date_part",
    "text part, integer n, datetime dt",
    "With another year, month, day, hour, minute or second, in its own zone. A new year or month"
    " moves a day that it lacks to its last.",
    ('format(set_date_part("month", 2, date("2024-08-31")), "yyyy-MM-dd")', "2024-02-29"),
)
def set_date_part(part: Value, n: Value, dt: Value) -> Result:
    def changed(rows: pl.Expr, name: str) -> pl.Expr:
        wall, new, letter = rows.struct[0], rows.struct[1], _letter(name, _SETTABLE)
        old = NUMBERS[letter][1](wall).cast(pl.Int64)
        least, most, unit = _SETTABLE[letter]
        steps = zones.within(new, least, most) - old
        if isinstance(unit, str):
            return wall.dt.offset_by(steps.cast(pl.String) + unit)
        moved = (wall.to_physical() + steps * unit * SECOND).cast(WALL)
        return pl.when(new <= wall.dt.days_in_month()).then(moved) if letter == "d" else moved

    def place(rows: pl.Series) -> pl.Series:
        wall, offset, zone = map(pl.col, rows.struct.fields)
        value = zones.at_offset(wall, offset)
        if rows.struct.field("zone").is_not_null().any():
            named = zones.per_zone(pl.struct(wall, offset), zone, in_named, ZONED)
            value = pl.when(zone.is_null()).then(value).otherwise(named)
        return rows.struct.unnest().lazy().select(value).collect(engine="in-memory").to_series()

    def in_named(rows: pl.Expr, zone: str) -> pl.Expr:
        return zones.from_wall(rows.struct.field("wall"), zone, rows.struct.field("offset"))

    given = replace(dt, expr=pl.struct(wall=zones.wall_of(dt.expr), n=n.expr))
    wall = per_setting(given, part, changed, WALL).expr
    rows = pl.struct(wall=wall, offset=zones.offset_of(dt.expr), zone=zones.zone_of(dt.expr))
    value = rows.map_batches(place, ZONED, is_elementwise=True)
    return Result(value, needed=_given("there is no such date or time", part, n, dt))


@define(
    "make_date_time make_timestamp",
    "integer year, integer month, integer day, integer hour, integer minute, integer second,"
    " integer nanos, text zone",
    "That wall time in a zone, to the microsecond. A time that the clocks skip fails, and of one"
    " that they repeat it is the first.",
    ('format(make_date_time(2024, 7, 1, 9, 0, 0, 0, "Europe/Oslo"), "HH:mmXXX")', "09:00+02:00"),
)
def make_date_time(*values: Value) -> Result:
    year, month, day, hour, minute, second, nanos, _ = (value.expr for value in values)
    wall = zones.wall_at(zones.day_of(year, month, day), hour, minute, second, nanos // 1000)
    value = zones.in_named_zone(Value(wall, WALL), values[-1], zones.from_wall, ZONED)
    return Result(value, needed=_given("there is no such date, time or zone", *values))


@define(
    "zone_date_to_utc",
    "datetime dt",
    "The same instant, in UTC.",
    ('format(zone_date_to_utc(date("2024-01-10T08:00-05:00")), "HH:mm")', "13:00"),
)
def zone_date_to_utc(dt: Value) -> pl.Expr:
    return zoned(zones.instant_of(dt.expr))


@define(
    "zone_date_to_zone",
    "datetime dt, text zone",
    "The same instant, in another zone.",
    ('format(zone_date_to_zone(date("2024-01-10"), "Asia/Tokyo"), "HH:mm z")', "09:00 JST"),
)
def zone_date_to_zone(dt: Value, zone: Value) -> Result:
    instant = replace(dt, expr=zones.instant_of(dt.expr))
    value = zones.in_named_zone(instant, zone, zones.in_zone, ZONED)
    return Result(value, needed=_given("there is no such zone", dt, zone))
