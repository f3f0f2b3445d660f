"""A bar chart over a period, for parts/chart.html."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.template.defaultfilters import filesizeformat
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from apps.monitoring.periods import DAY, MINUTE, Period
from apps.monitoring.selectors import Summary

_BAR = (
    '<g><title>{}: {}</title><rect class="slot" x="{}%" width="{}%" height="100%"/>'
    '<rect class="bar" x="{}%" width="{}%" y="{}%" height="{}%"/></g>'
)
# In percent of the plot, so that one failure among millions still shows.
_LEAST_HEIGHT = 1.5


def _short(value: int) -> str:
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return str(value)


@dataclass(frozen=True)
class Chart:
    title: str
    headline: int
    period: Period
    values: Sequence[int]  # One for each of the period's steps.
    is_bad: bool = False
    note: str = ""
    in_bytes: bool = False

    def spell(self, value: int) -> str:
        return str(filesizeformat(value)) if self.in_bytes else f"{value:,}"

    @property
    def figure(self) -> str:
        return self.spell(self.headline)

    @property
    def step_name(self) -> str:
        return {DAY: "day", MINUTE: "minute"}.get(self.period.step, "hour")

    @cached_property
    def top(self) -> int:
        """A round number, with a whole half, that no value is above."""
        most = max(2, *self.values)
        scale = 1024 ** ((most.bit_length() - 2) // 10) if self.in_bytes else 1
        most = math.ceil(most / scale)
        unit = 10 ** (len(str(most)) - 1)
        rounds = (unit * tenths // 10 for tenths in (10, 20, 30, 40, 60, 80, 100))
        return int(scale * next(top for top in rounds if top >= most and top % 2 == 0))

    @property
    def ticks(self) -> list[str]:
        """From the top down. With nothing to show, there is no scale."""
        if not any(self.values):
            return ["", "", "0"]
        spell = self.spell if self.in_bytes else _short
        return [spell(self.top), spell(self.top // 2), "0"]

    @cached_property
    def points(self) -> list[tuple[str, str]]:
        steps = zip(self.period.steps, self.values, strict=True)
        return [(self._when(step), self.spell(value)) for step, value in steps]

    @property
    def ends(self) -> tuple[str, str]:
        return self.points[0][0], self.points[-1][0]

    @property
    def description(self) -> str:
        when, most = self.points[self.values.index(max(self.values))]
        peak = f"The highest is {most}, at {when}." if any(self.values) else "All are zero."
        return f"{self.title} by {self.step_name}, from {' to '.join(self.ends)}. {peak}"

    @property
    def bars(self) -> SafeString:
        slot = 100 / len(self.values)

        def bar(number: int, value: int) -> list[str]:
            height = max(_LEAST_HEIGHT, 100 * value / self.top) if value > 0 else 0
            left = number * slot
            shape = (left, slot, left + 0.15 * slot, 0.7 * slot, 100 - height, height)
            return [*self.points[number], *(f"{each:.2f}" for each in shape)]

        return format_html_join("", _BAR, (bar(*each) for each in enumerate(self.values)))

    @property
    def table_rows(self) -> SafeString:
        row = '<tr><td>{}</td><td class="figure-cell">{}</td></tr>'
        return format_html_join("", row, self.points)

    def _when(self, step: datetime) -> str:
        day = f"{step.day} {step:%b}"
        return day if self.period.step == DAY else f"{day} {step:%H:%M}"


def activity(summary: Summary, period: Period, *, of_one_dataflow: bool = False) -> list[Chart]:
    """Each has a scale of its own, or a few failed rows would vanish beside the ingested."""
    total = summary.total

    def chart(title: str, name: str, note: str = "") -> Chart:
        values = [summary.by_step[step][name] for step in period.steps]
        return Chart(title, total[name], period, values, name != "ingested", note)

    skipped = f"{total['skipped']:,} skipped" if total["skipped"] else ""
    runs = f"in {total['runs_failed']:,} run{'s' * (total['runs_failed'] != 1)}"
    return [
        chart("Rows ingested", "ingested", f"of {total['received']:,} received"),
        chart("Rows failed", "failed", skipped and f"and {skipped}"),
        chart("Failed runs", "runs_failed")
        if of_one_dataflow
        else chart("Failed dataflows", "dataflows_failed", runs if total["runs_failed"] else ""),
    ]
