"""When a dataflow runs."""

from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.conf import settings
from django.utils import timezone

from apps.dataflows.models import Dataflow
from apps.dataflows.schedules import clear_schedule, describe, plan_schedule, set_schedule, upcoming
from apps.dataflows.selectors import loads_from, schedule_of
from apps.orgs.actors import Actor
from apps.portal.forms import Form
from apps.portal.wizard.zones import zone_field

SHOWN_RUNS = 5
_RECURRING = "frequency=minute,hour,day,week,cron"


def _moment(label: str, help_text: str) -> forms.CharField:
    widget = forms.TextInput({"type": "datetime-local", "max": "2999-12-31T23:59"})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


def _written(moment: datetime | None, zone: str) -> str:
    return f"{moment.astimezone(ZoneInfo(zone)):%Y-%m-%dT%H:%M}" if moment else ""


class TimingForm(Form):
    frequency = forms.ChoiceField(
        choices=[
            ("once", "Once"),
            ("minute", "Minutes"),
            ("hour", "Hourly"),
            ("day", "Daily"),
            ("week", "Weekly"),
            ("cron", "Cron"),
        ],
        widget=forms.RadioSelect,
    )
    interval = forms.IntegerField(
        help_text="How many minutes, hours, days or weeks lie between runs.",
        min_value=1,
        required=False,
    )
    cron = forms.CharField(
        label="Cron expression",
        help_text="Minute, hour, day of month, month and day of week.",
        required=False,
        widget=forms.TextInput({"class": "font-monospace", "placeholder": "30 6 * * MON-FRI"}),
    )
    start = _moment("Start", "Blank is now. Later runs keep its time and weekday.")
    end = _moment("End", "Blank is never.")
    time_zone = zone_field()
    backfill = forms.BooleanField(
        help_text="The first run takes everything already there. "
        "When off, only what arrives from the start on.",
        required=False,
    )

    conditions = {
        "interval": "frequency=minute,hour,day,week",
        "cron": "frequency=cron",
        "end": _RECURRING,
        "backfill": _RECURRING,
    }

    def __init__(self, data: Any, dataflow: Dataflow) -> None:
        self.dataflow = dataflow
        self.old = old = None if dataflow.is_draft else schedule_of(dataflow)
        backfill = dataflow.is_draft or not loads_from(dataflow)
        initial = {"frequency": "once", "interval": 1, "time_zone": "UTC", "backfill": backfill}
        if old and (old.recurs or old.next_at):
            initial |= {name: getattr(old, name) for name in ("frequency", "interval", "cron")}
            initial |= {
                name: _written(getattr(old, name), old.time_zone) for name in ("start", "end")
            }
            initial["time_zone"] = old.time_zone
        elif data is None:
            self.is_fresh = True
        super().__init__(data, initial=initial)
        self.least_minutes = settings.FOREBAY_MIN_SCHEDULE_MINUTES
        if not dataflow.is_draft:
            self.fields["start"].help_text = "Later runs keep its time and weekday."
            if backfill and dataflow.runs.filter(status="success").exists():
                self.fields["backfill"].disabled = True
                self.fields["backfill"].help_text = "It has run, so what was there is loaded."

    def clean(self) -> None:
        given = self.cleaned_data
        if "frequency" in given:
            self.require_where_they_apply("interval", "cron")
        self.zone = ZoneInfo(given.get("time_zone") or "UTC")
        for name in ("start", "end"):
            try:
                given[name] = self._read(name)
            except (ValueError, OverflowError):
                self.add_error(name, "Give a date and a time.")
        if not self.errors:
            with self.reporting():
                self.schedule = plan_schedule(self.dataflow, **self._values())

    def _read(self, name: str) -> datetime | None:
        if not (text := self.cleaned_data.get(name)):
            return None
        if (text, self.zone.key) == (self.initial.get(name), self.initial["time_zone"]):
            # The form shows no seconds, and a start that is left alone keeps its rhythm.
            kept: datetime = getattr(self.old, name)
            return kept
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or self.zone).astimezone(UTC)

    def _values(self) -> dict[str, Any]:
        given = self.cleaned_data
        return given | {
            "start": given["start"] or timezone.now().replace(microsecond=0),
            "cron": given["cron"] or "",
            "time_zone": self.zone.key,
        }

    @property
    def values(self) -> dict[str, Any] | None:
        """For `set_schedule`. None if it is to run only when asked."""
        is_scheduled = self.schedule.recurs or self.cleaned_data["start"]
        return self._values() if is_scheduled else None

    @property
    def starts_now(self) -> bool:
        return self.dataflow.is_draft and self.schedule.start <= timezone.now()

    @property
    def words(self) -> str:
        if self.schedule.recurs:
            return describe(self.schedule)
        return "Once, then when asked" if self.values or self.starts_now else describe(None)

    @cached_property
    def next_runs(self) -> list[str]:
        """On the clock of the chosen zone."""
        if not self.values:
            return []
        now, due = timezone.now(), self.schedule.next_at
        ticks = upcoming(self.schedule, now, SHOWN_RUNS)
        shown = [f"{tick.astimezone(self.zone):%a %-d %b %Y, %H:%M %Z}" for tick in ticks]
        is_owed = not self.dataflow.is_draft and due is not None and due <= now
        return ["As soon as you save"] * is_owed + shown

    def save(self, actor: Actor) -> None:
        if not self.dataflow.is_draft and not self.has_changed():
            return
        if values := self.values:
            set_schedule(self.dataflow, **values, actor=actor)
        else:
            clear_schedule(self.dataflow, actor=actor)
