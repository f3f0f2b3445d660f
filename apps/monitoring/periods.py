"""A stretch of time, in whole UTC hours or days, as the counters have it."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from django.utils import timezone

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


def floor(moment: datetime, step: timedelta) -> datetime:
    hour = moment.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    return hour.replace(hour=0) if step == DAY else hour


@dataclass(frozen=True)
class Period:
    start: datetime
    end: datetime  # The first moment after it.
    step: timedelta

    @classmethod
    def latest(cls, count: int, step: timedelta) -> "Period":
        """So many hours or days, of which the present one is the last."""
        end = floor(timezone.now(), step) + step
        return cls(end - count * step, end, step)

    @classmethod
    def of_days(cls, first: date, last: date) -> "Period":
        start, end = (datetime.combine(day, time(), UTC) for day in (first, last + DAY))
        return cls(start, end, HOUR if first == last else DAY)

    @property
    def steps(self) -> list[datetime]:
        return [self.start + n * self.step for n in range((self.end - self.start) // self.step)]

    def holds(self, field: str) -> dict[str, datetime]:
        """The arguments of a filter for rows whose field lies in it."""
        return {f"{field}__gte": self.start, f"{field}__lt": self.end}
