"""The web process's own alert, for when there is no worker to raise or send one."""

import logging
import threading
import time
from datetime import datetime, timedelta

from django.db import connection, transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from apps.alerts.courier import deliver_due
from apps.alerts.incidents import Alarms, lanes_of
from apps.alerts.models import Delivery, Subscription
from apps.alerts.rules import Rule
from apps.alerts.selectors import open_incidents
from apps.dataflows.models import Run
from apps.dataflows.selectors import active_runs
from apps.jobs.scope import every_sandbox
from apps.jobs.services import due_jobs, worker_is_alive
from apps.monitoring.pulses import LONGEST_WAIT, missed_schedules
from apps.orgs.actors import inside
from apps.orgs.models import Sandbox

logger = logging.getLogger(__name__)

EVERY_SECONDS = 30
# Long enough for a worker to restart, or to catch up after one.
GRACE = timedelta(minutes=2)

_NO_WORKER = "No worker is running, so no run can start. The operator needs to start one."
_OVERDUE = (
    "Runs have waited over 15 minutes to start. The workers are busy or stuck, "
    "and the operator may need to add or restart one."
)


class Watchdog:
    def __init__(self) -> None:
        self.seen_since: dict[int, datetime] = {}

    def start(self) -> None:
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def _watch(self) -> None:
        while True:
            time.sleep(EVERY_SECONDS)
            try:
                self.look()
            except Exception:
                logger.exception("The watchdog could not look")
            connection.close()

    def look(self) -> None:
        now = timezone.now()
        with every_sandbox():  # Workers serve them all.
            troubles = _troubles(now)
            known = set(
                open_incidents().filter(rule=Rule.STALLED).values_list("sandbox", flat=True)
            )
        self.seen_since = {pk: self.seen_since.get(pk, now) for pk in troubles}
        lasting = {pk for pk, since in self.seen_since.items() if now - since >= GRACE}
        if changed := (lasting - known) | (known - troubles.keys()):
            _change(changed, troubles)
        if lasting:
            deliver_due()


def _troubles(now: datetime) -> dict[int, str]:
    """What is wrong, by sandbox."""
    waiting = due_jobs().filter(due_at__lt=now - LONGEST_WAIT, is_inline=False)
    runs = Run.objects.filter(job__in=waiting)
    # A schedule waits for its dataflow's own run, however long that takes.
    missed = missed_schedules().filter(~Exists(active_runs().filter(dataflow=OuterRef("dataflow"))))
    held_up = {*runs.values_list("sandbox", flat=True), *missed.values_list("sandbox", flat=True)}
    if worker_is_alive():
        return dict.fromkeys(held_up, _OVERDUE)
    held_up |= {*Subscription.objects.filter(rule=Rule.STALLED).values_list("sandbox", flat=True)}
    # The operator is told in any case, by way of the first sandbox.
    held_up |= {*Sandbox.objects.order_by("pk").values_list("pk", flat=True)[:1]}
    return dict.fromkeys(held_up, _NO_WORKER)


@transaction.atomic
def _change(sandbox_ids: set[int], troubles: dict[int, str]) -> None:
    # Web processes take turns here, so the second finds that there is nothing left to do.
    Sandbox.objects.select_for_update(no_key=True).order_by("pk").first()
    for sandbox in Sandbox.objects.filter(pk__in=sandbox_ids).order_by("pk"):
        with every_sandbox():  # One outage is one message, however many sandboxes someone is in.
            outage = open_incidents().filter(rule=Rule.STALLED)
            told = lanes_of(Delivery.objects.filter(incident__in=outage).exclude(channel="bell"))
        with inside(sandbox):
            alarms = Alarms(sandbox, None)
            if sandbox.pk not in troubles:
                alarms.resolve(Rule.STALLED, "Runs are starting again.")
            elif Rule.STALLED not in alarms.open:
                alarms.report(Rule.STALLED, troubles[sandbox.pk], spare=told)
