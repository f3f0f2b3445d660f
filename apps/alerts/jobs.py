from datetime import timedelta

from django.utils import timezone

from apps.alerts import courier  # noqa: F401 (it declares a kind of job)
from apps.alerts.clock_rules import check_all
from apps.alerts.models import Delivery, Incident
from apps.alerts.rules import Rule
from apps.jobs.kinds import JobKind
from apps.jobs.lease import Lease
from apps.jobs.scope import every_sandbox

KEPT = timedelta(days=90)


class CheckRules(JobKind):
    name = "alerts.check"
    every = timedelta(minutes=1)
    is_errand = True

    def run(self, lease: Lease) -> None:
        check_all(lease.touch)


class ForgetHistory(JobKind):
    name = "alerts.forget"
    every = timedelta(hours=6)

    def run(self, lease: Lease) -> None:
        cutoff = timezone.now() - KEPT
        with every_sandbox():  # History is kept as long in each.
            # A change of columns stays, or it would be announced again.
            old = Incident.objects.filter(resolved_at__lt=cutoff).exclude(rule=Rule.SCHEMA_CHANGE)
            while ids := list(old.values_list("pk", flat=True)[:500]):
                lease.touch()
                Incident.objects.filter(pk__in=ids).delete()
            Delivery.objects.filter(incident=None, created_at__lt=cutoff).delete()
