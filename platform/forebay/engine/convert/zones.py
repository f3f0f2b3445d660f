"""Finds a named zone's offset from UTC, at a wall time or an instant."""

import re
from calendar import isleap
from datetime import date
from functools import cache, lru_cache

import polars as pl

WALL = pl.Datetime("us")
SECOND = 1_000_000
DAY = 86_400 * SECOND
ZONE_ID = "[A-Za-z][A-Za-z0-9_+-]*(?:/[A-Za-z0-9_+-]+)*"

# polars knows each zone's changes of clock up to this year.
_LAST_LISTED = 2099
_CYCLE_YEARS, _CYCLE_DAYS = 400, 146_097


@lru_cache(maxsize=1024)
def is_zone(name: str) -> bool:
    if not re.fullmatch(ZONE_ID, name):
        return False
    try:
        pl.Series(dtype=pl.Datetime("us", "UTC")).dt.convert_time_zone(name)
    except pl.exceptions.PolarsError:
        return False
    return True


def offset_at(wall: pl.Expr, zone: str, repeated: str = "earliest") -> pl.Expr:
    """Seconds east of UTC. Null for a time that the clocks skip."""
    twin = listed(wall).cast(WALL)
    local = twin.dt.replace_time_zone(zone, ambiguous=pl.lit(repeated), non_existent="null")
    return (twin.to_physical() - local.to_physical()) // SECOND


def listed(moment: pl.Expr) -> pl.Expr:
    """The moment or, if it is far ahead, the same one in a listed year with the same calendar."""
    year = moment.dt.year().cast(pl.Int64)
    back = pl.lit(_days_back()).gather(year % _CYCLE_YEARS) + year // _CYCLE_YEARS * _CYCLE_DAYS
    shift = pl.when(year > _LAST_LISTED).then(back * DAY).otherwise(0)
    return (moment.to_physical() - shift).cast(pl.Datetime("us", "UTC"))


@cache
def _days_back() -> pl.Series:
    """From each year of the calendar's first cycle to its listed twin."""

    def calendar(year: int) -> tuple[int, bool]:
        return date(year, 1, 1).weekday(), isleap(year)

    twins = {calendar(year): year for year in range(_LAST_LISTED - 28, _LAST_LISTED + 1)}
    return pl.Series(
        (date(year, 1, 1) - date(twins[calendar(year)], 1, 1)).days - _CYCLE_DAYS
        for year in range(_CYCLE_YEARS, 2 * _CYCLE_YEARS)
    )
