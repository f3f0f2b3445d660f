"""The rules that only the passing of time can break, checked every minute.

Each is a few queries for a whole sandbox. Only a dataflow whose state changes costs more.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Min, Sum
from django.utils import timezone

from apps.alerts.incidents import Alarms
from apps.alerts.models import Delivery, RuleSetting
from apps.alerts.rules import EXPLAINED_BY, Rule
from apps.alerts.run_rules import judge_open_hour
from apps.alerts.selectors import Tuning, open_incidents
from apps.alerts.silence import silent_dataflows
from apps.alerts.wording import when
from apps.dataflows.models import Dataflow, Run
from apps.datasets.models import Dataset
from apps.datasets.models.batches import DIAGNOSTICS_LIFETIME
from apps.datasets.replays import open_files
from apps.jobs.models import Job
from apps.monitoring.models import Pulse
from apps.orgs.actors import inside
from apps.orgs.models import Sandbox
from apps.streams.models import Stream

logger = logging.getLogger(__name__)

DELAY_WATCHED = timedelta(hours=10)
EXPIRY_NOTICE = timedelta(days=7)
# An hour that is still open is not judged by its first few messages.
ENOUGH_MESSAGES = 200


def check_all(touch: Callable[[], None] = lambda: None) -> None:
    for sandbox in Sandbox.objects.select_related("organisation"):
        touch()
        try:
            with inside(sandbox):
                Check(sandbox).run()
        except Exception:
            # One sandbox must not hold up the others.
            logger.exception("Could not check the alerts of sandbox %s", sandbox.public_id)


class Check:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox, self.now = sandbox, timezone.now()
        self.tuning = Tuning.read(RuleSetting.objects.all())
        self.open = set(open_incidents().values_list("dataflow", "rule"))

    def run(self) -> None:
        self._delays()
        self._open_hours()
        self._silences()
        self._expiries()
        self._snoozes()
        self._reminders()

    @contextmanager
    def _alarms(self, dataflow_id: int | None) -> Iterator[Alarms]:
        with transaction.atomic():
            yield Alarms(
                self.sandbox, Dataflow.objects.get(pk=dataflow_id) if dataflow_id else None
            )

    def _is_new(self, dataflow_id: int, rule: str) -> bool:
        return (dataflow_id, rule) not in self.open and self.tuning.is_on(dataflow_id, rule)

    def _broken(self, rule: str) -> set[int]:
        return {dataflow_id for dataflow_id, each in self.open if each == rule}

    def _delays(self) -> None:
        # Found through their jobs, of which few are unfinished however many runs there have been.
        jobs = Job.objects.filter(state__in=Job.PENDING, sandbox_id=self.sandbox.pk)
        going = Run.objects.filter(
            job__in=jobs, pk__in=jobs.values("subject_id"), completed_at=None
        )
        watched = going.filter(is_replay=False, started_at__gt=self.now - DELAY_WATCHED)
        for run in watched:
            assert run.started_at
            minutes = (self.now - run.started_at) / timedelta(minutes=1)
            limit = float(self.tuning.limit(run.dataflow_id, Rule.DELAY) or 0)
            if minutes > limit and self._is_new(run.dataflow_id, Rule.DELAY):
                summary = (
                    f"A run that started on {when(run.started_at)} is still going, "
                    f"past the alert threshold of {limit:g} minutes."
                )
                # The run is locked first, so it cannot end unnoticed meanwhile.
                with transaction.atomic():
                    if going.filter(pk=run.pk).select_for_update(no_key=True).first():
                        Alarms(self.sandbox, run.dataflow).report(Rule.DELAY, summary, run)

    def _open_hours(self) -> None:
        hours = Run.objects.filter(pk__in=Stream.objects.values("run"), status=Run.Status.RUNNING)
        for run in hours:
            if run.ingested and (run.dataflow_id, Rule.NO_DATA) in self.open:
                with self._alarms(run.dataflow_id) as alarms:
                    alarms.resolve(Rule.NO_DATA, "Data is arriving again.", run)
            counts = {Rule.ERROR_RATE: run.rejected, Rule.WARNING_RATE: run.warnings}
            if run.judged >= ENOUGH_MESSAGES and any(
                rows * 100 > (self.tuning.limit(run.dataflow_id, rule) or 0) * run.judged
                for rule, rows in counts.items()
                if self._is_new(run.dataflow_id, rule)
            ):
                with transaction.atomic():
                    if hours.filter(pk=run.pk).select_for_update(no_key=True).first():
                        judge_open_hour(Alarms(self.sandbox, run.dataflow), run)

    def _silences(self) -> None:
        for dataflow_id, summary in silent_dataflows(self.tuning, self.now, self._is_watched):
            with transaction.atomic():
                # Locked, and asked again, since a run may have ended meanwhile.
                pulses = Pulse.objects.filter(dataflow=dataflow_id, failed_run=None)
                still = pulses.exclude(arrived_at__gte=self.now).select_for_update(no_key=True)
                if pulse := still.first():
                    Alarms(self.sandbox, pulse.dataflow).report(Rule.NO_DATA, summary)
        quiet = Dataflow.objects.filter(
            pk__in=open_incidents().filter(rule=Rule.NO_DATA).values("dataflow")
        )
        for dataflow in quiet.filter(state=Dataflow.State.DISABLED):
            with self._alarms(dataflow.pk) as alarms:
                alarms.resolve(Rule.NO_DATA)

    def _is_watched(self, dataflow_id: int) -> bool:
        is_explained = any((dataflow_id, rule) in self.open for rule in EXPLAINED_BY[Rule.NO_DATA])
        return self._is_new(dataflow_id, Rule.NO_DATA) and not is_explained

    def _expiries(self) -> None:
        # Reached from the datasets, or the database would look at every file of the sandbox.
        files = Dataset.objects.filter(quarantine__rows__gt=0).values("quarantine__files")
        loaded_by = self.now - DIAGNOSTICS_LIFETIME + EXPIRY_NOTICE
        expiring: dict[int, tuple[int, datetime]] = {
            dataflow_id: (rows, since)
            for dataflow_id, rows, since in open_files()
            .filter(pk__in=files, batch__completed_at__lt=loaded_by, batch__run_link__isnull=False)
            .values_list("batch__run_link__run__dataflow")
            .annotate(Sum("rows"), Min("batch__completed_at"))
        }
        for dataflow_id, (rows, since) in expiring.items():
            if self._is_new(dataflow_id, Rule.EXPIRY):
                summary = (
                    f"{rows:,} failed {'row' if rows == 1 else 'rows'} will be deleted, starting "
                    f"on {when(since + DIAGNOSTICS_LIFETIME)}. Replay or download them before then."
                )
                with self._alarms(dataflow_id) as alarms:
                    alarms.report(Rule.EXPIRY, summary)
        for dataflow_id in self._broken(Rule.EXPIRY) - expiring.keys():
            with self._alarms(dataflow_id) as alarms:
                summary = "Those rows have been replayed, removed or deleted on expiry."
                alarms.resolve(Rule.EXPIRY, summary)

    def _snoozes(self) -> None:
        for setting in self.tuning.settings.values():
            if setting.snoozed_until and setting.snoozed_until <= self.now:
                with self._alarms(setting.dataflow_id) as alarms:
                    ended = RuleSetting.objects.filter(pk=setting.pk, snoozed_until__lte=self.now)
                    if ended.update(snoozed_until=None) and setting.rule in alarms.open:
                        alarms.announce(alarms.open[setting.rule])

    def _reminders(self) -> None:
        # One that has yet to arrive needs no reminder queued behind it.
        due = Delivery.objects.filter(remind_at__lte=self.now).exclude(state=Delivery.State.PENDING)
        due = due.exclude(incident__dataflow__state=Dataflow.State.DISABLED)
        for delivery in due.select_related("incident"):
            assert delivery.incident
            if not self.tuning.is_snoozed(delivery.incident.dataflow_id, delivery.incident.rule):
                with self._alarms(delivery.incident.dataflow_id) as alarms:
                    row = Delivery.objects.filter(pk=delivery.pk).exclude(remind_at=None)
                    if row.update(remind_at=None):
                        alarms.remind(delivery)
