"""When a schedule is due, and how to say so. The schedule need not be saved."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, islice, pairwise
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from django.conf import settings
from django.core.exceptions import ValidationError

from apps.dataflows.models import Schedule

Frequency = Schedule.Frequency
_UNITS: dict[str, timedelta] = {
    Frequency.MINUTE: timedelta(minutes=1),
    Frequency.HOUR: timedelta(hours=1),
    Frequency.DAY: timedelta(days=1),
    Frequency.WEEK: timedelta(weeks=1),
}
# Those that follow a zone's clock, whatever daylight saving does to it.
ZONED = (Frequency.DAY, Frequency.WEEK, Frequency.CRON)
INSTANT = timedelta(microseconds=1)
_LAST_YEAR = 2999


def upcoming(schedule: Schedule, after: datetime, count: int = 5) -> list[datetime]:
    """Its first ticks later than `after`, in UTC."""
    found: list[datetime] = []
    latest = max(after.astimezone(UTC), schedule.start.astimezone(UTC) - INSTANT)
    for tick in _ticks(schedule, latest):
        if len(found) >= count or tick.year > _LAST_YEAR:
            break
        # Only in UTC do the two readings of a repeated hour compare rightly.
        if (moment := tick.astimezone(UTC)) > latest:
            if schedule.end and moment > schedule.end:
                break
            found.append(latest := moment)
    return found


def _ticks(schedule: Schedule, near: datetime) -> Iterator[datetime]:
    """In order, from `near` or a little before it."""
    zone = ZoneInfo(schedule.time_zone if schedule.frequency in ZONED else "UTC")
    start = schedule.start.astimezone(zone)
    if schedule.frequency == Frequency.CRON:
        yield from CronSim(schedule.cron, near.astimezone(zone))
    elif schedule.frequency == Frequency.ONCE:
        yield start
    elif schedule.frequency:
        step = _UNITS[schedule.frequency] * schedule.interval
        for number in count(max(0, (near - start) // step - 1)):
            yield start + number * step if number else start


def describe(schedule: Schedule | None) -> str:
    if not schedule or not schedule.frequency:
        return "Only when asked"
    zone = schedule.time_zone if schedule.frequency in ZONED else "UTC"
    start = schedule.start.astimezone(ZoneInfo(zone))
    if schedule.frequency == Frequency.ONCE:
        return f"Once, on {_day_and_time(start)} UTC"
    unit, interval = schedule.frequency, schedule.interval
    words = f"Every {unit}" if interval == 1 else f"Every {interval:,} {unit}s"
    if unit == Frequency.CRON:
        words = CronSim(schedule.cron, start).explain()
    elif unit in ZONED:
        words += f" on {start:%A}" * (unit == Frequency.WEEK) + f" at {start:%H:%M}"
    if schedule.end:
        words += f", until {_day_and_time(schedule.end.astimezone(start.tzinfo))}"
    return f"{words} ({zone})" if unit in ZONED or schedule.end else words


def _day_and_time(moment: datetime) -> str:
    return f"{moment.day} {moment:%B %Y at %H:%M}"


def check(schedule: Schedule) -> None:
    """Each error is filed under the field at fault."""
    schedule.clean_fields(exclude=["sandbox", "dataflow"])
    try:
        ZoneInfo(schedule.time_zone)
    except (KeyError, ValueError, OSError):
        message = f"{schedule.time_zone} is not a time zone. Give a name such as Europe/Paris."
        raise ValidationError({"time_zone": message}) from None
    if schedule.frequency == Frequency.CRON:
        _check_cron(schedule.cron)
    elif schedule.recurs and _UNITS[schedule.frequency] * schedule.interval < _minimum():
        raise _too_often("interval")
    if schedule.end and schedule.end <= schedule.start:
        raise ValidationError({"end": "The end must be after the start, and in the future."})
    if not upcoming(schedule, schedule.start.astimezone(UTC) - INSTANT, 1):
        raise ValidationError("This schedule would never run.")


def check_time(field: str, moment: datetime | None) -> None:
    if moment and (moment.utcoffset() is None or not 1 < moment.year <= _LAST_YEAR):
        message = f"The {field} needs a time zone, and a year up to {_LAST_YEAR}."
        raise ValidationError({field: message})


def _check_cron(expression: str) -> None:
    advice = "Give minute, hour, day of month, month and day of week, such as 30 6 * * MON-FRI."
    fields, some_time = expression.split(), datetime(2000, 1, 1, tzinfo=UTC)
    if len(fields) != 5:
        raise ValidationError({"cron": f"A cron expression has five fields. {advice}"})
    try:
        cron = CronSim(expression, some_time)
    except CronSimError as error:
        raise ValidationError({"cron": f"{error} in the cron expression. {advice}"}) from error
    times = sorted(timedelta(hours=h, minutes=m) for h in cron.hours for m in cron.minutes)
    day = _UNITS[Frequency.DAY]
    if any(later - earlier < _minimum() for earlier, later in pairwise(times)):
        raise _too_often("cron")
    if times[0] + day - times[-1] < _minimum():
        # The gap across midnight counts only if it runs on two days in a row.
        days = islice(CronSim(" ".join(["0", "0", *fields[2:]]), some_time), 500)
        if any(later - earlier == day for earlier, later in pairwise(days)):
            raise _too_often("cron")


def _minimum() -> timedelta:
    return timedelta(minutes=settings.FOREBAY_MIN_SCHEDULE_MINUTES)


def _too_often(field: str) -> ValidationError:
    message = (
        f"Runs must be at least {settings.FOREBAY_MIN_SCHEDULE_MINUTES} minutes apart. "
        "The operator can lower that with FOREBAY_MIN_SCHEDULE_MINUTES."
    )
    return ValidationError({field: ValidationError(message, code="too_often")})
