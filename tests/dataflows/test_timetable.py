from datetime import UTC, datetime

import pytest
from django.core.exceptions import ValidationError

from apps.dataflows.models import Schedule
from apps.dataflows.timetable import check, describe, upcoming

# In 2031, Berlin's clocks skip 02:00 to 03:00 on 30 March, and repeat that hour on 26 October.
BERLIN = {"time_zone": "Europe/Berlin"}


def at(text):
    return datetime.fromisoformat(f"2031-{text}").replace(tzinfo=UTC)


def schedule(frequency, start="01-01 00:00", **fields):
    return Schedule(frequency=frequency, start=at(start), **fields)


def cron(expression, **fields):
    return schedule("cron", cron=expression, **fields)


@pytest.mark.parametrize(
    ("given", "after", "expected"),
    [
        (schedule("once", "02-01 09:00"), "01-01 00:00", ["02-01 09:00"]),
        (schedule("once", "02-01 09:00"), "02-01 09:00", []),
        (schedule("minute", interval=25), "01-01 00:50", ["01-01 01:15", "01-01 01:40"]),
        (schedule("week", interval=2), "01-02 00:00", ["01-15 00:00", "01-29 00:00"]),
        (schedule("hour", end=at("01-01 02:00")), "01-01 01:00", ["01-01 02:00"]),
        (cron("0 9 * * MON", start="01-06 09:00"), "01-01 00:00", ["01-06 09:00", "01-13 09:00"]),
        # The skipped hour still has its run, and the repeated hour has one.
        (cron("30 2 * * *", **BERLIN), "03-29 12:00", ["03-30 01:00", "03-31 00:30"]),
        (cron("0,30 2 * * *", **BERLIN), "03-29 12:00", ["03-30 01:00", "03-31 00:00"]),
        (cron("30 2 * * *", **BERLIN), "10-25 12:00", ["10-26 00:30", "10-27 01:30"]),
        (cron("30 2 * * *", **BERLIN), "10-26 01:10", ["10-27 01:30", "10-28 01:30"]),
        (cron("30 * * * *", **BERLIN), "10-26 00:00", ["10-26 00:30", "10-26 01:30"]),
        (schedule("day", "01-01 01:30", **BERLIN), "03-29 12:00", ["03-30 01:30", "03-31 00:30"]),
        (schedule("day", "01-01 01:30", **BERLIN), "10-25 12:00", ["10-26 00:30", "10-27 01:30"]),
        (schedule("hour", **BERLIN), "10-25 23:30", ["10-26 00:00", "10-26 01:00"]),
    ],
)
def test_upcoming_ticks(given, after, expected):
    assert upcoming(given, at(after), 2) == list(map(at, expected))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (None, "Only when asked"),
        (schedule("once"), "Once, on 1 January 2031 at 00:00 UTC"),
        (schedule("minute", interval=15), "Every 15 minutes"),
        (
            schedule("hour", end=at("02-03 04:05")),
            "Every hour, until 3 February 2031 at 04:05 (UTC)",
        ),
        (schedule("week", **BERLIN), "Every week on Wednesday at 01:00 (Europe/Berlin)"),
        (cron("30 6 * * MON-FRI", **BERLIN), "At 06:30 on Monday through Friday (Europe/Berlin)"),
    ],
)
def test_description(given, words):
    assert describe(given) == words


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (schedule("minute", interval=14), "15 minutes apart"),
        (schedule("day", interval=0), "greater than or equal to 1"),
        (cron("*/5 * * * *"), "15 minutes apart"),
        (cron("*/25 * * * *"), "15 minutes apart"),
        (cron("0,55 0,23 * * *"), "15 minutes apart"),
        (cron("* * * * * *"), "five fields"),
        (cron("61 * * * *"), "Bad minute"),
        (cron("0 0 30 2 *"), "Bad day-of-month"),
        (cron("0 0 1 6 *", end=at("02-01 00:00")), "never run"),
        (schedule("day", time_zone="Mars/Olympus"), "not a time zone"),
        (schedule("day", time_zone="Europe"), "not a time zone"),
        (schedule("day", "02-01 00:00", end=at("01-01 00:00")), "after the start"),
    ],
)
def test_bad_schedule_is_refused_with_its_cause(given, cause):
    with pytest.raises(ValidationError, match=cause):
        check(given)


def test_minimum_counts_only_real_gaps_and_the_operator_can_lower_it(settings):
    check(cron("0,55 0,23 * * MON"))
    settings.FOREBAY_MIN_SCHEDULE_MINUTES = 1
    check(cron("* * * * *"))
    check(schedule("minute"))
    assert len(upcoming(schedule("week", interval=100_000), at("01-01 00:00"), 9)) == 0
