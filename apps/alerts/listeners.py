"""Opens and resolves incidents as runs end."""

from django.db.models import QuerySet
from django.utils import timezone

from apps.alerts.jobs import Deliver
from apps.alerts.models import Delivery, Incident, Rule, Subscription
from apps.alerts.services import error_rate_limit
from apps.dataflows.execution import run_ended
from apps.dataflows.models import Dataflow, Run
from apps.dataflows.services import dataflow_created
from apps.datasets.verdict import is_over_threshold, percent
from apps.jobs.services import enqueue


@dataflow_created.listen
def subscribe_creator(dataflow: Dataflow) -> None:
    if creator := dataflow.created_by:
        Subscription.objects.bulk_create(
            Subscription(sandbox=dataflow.sandbox, dataflow=dataflow, rule=rule, user=creator)
            for rule in Rule
        )


@run_ended.listen
def judge_run(run: Run) -> None:
    if run.is_replay:
        return  # Someone is watching it, and it says nothing of whether the source is healthy.
    limit = error_rate_limit(run.dataflow)
    too_many = is_over_threshold(run, limit)
    rate = (
        f"{run.rejected:,} of {run.received - run.skipped:,} rows ({percent(run.error_rate)}) "
        f"were bad, above the alert threshold of {percent(limit)}."
    )
    told: set[int] = set()
    if run.status == Run.Status.FAILED:
        _report(run, Rule.FAILURE, run.cause, told)
        # Whoever hears of failures hears of this one once, and not of its error rate as well.
        told = set(_subscriptions(run, Rule.FAILURE).values_list("user", flat=True))
        if not _subscriptions(run, Rule.ERROR_RATE).exclude(user__in=told).exists():
            return
    else:
        _resolve(run, Rule.FAILURE)
    if too_many:
        _report(run, Rule.ERROR_RATE, rate, told)
    elif run.ingested:
        _resolve(run, Rule.ERROR_RATE)


def _subscriptions(run: Run, rule: Rule) -> QuerySet[Subscription]:
    return run.dataflow.subscriptions.filter(rule=rule)


def _report(run: Run, rule: Rule, summary: str, told: set[int]) -> None:
    incident = run.dataflow.incidents.filter(rule=rule, resolved_at=None).first()
    if incident:
        incident.occurrences += 1
    else:
        incident = Incident(sandbox=run.sandbox, dataflow=run.dataflow, rule=rule)
    incident.run, incident.summary = run, summary
    incident.save()
    # Each subscriber gets one message for an incident, even if they joined after it opened.
    reached = {*told, *incident.deliveries.values_list("user", flat=True)}
    for subscription in _subscriptions(run, rule).exclude(user__in=reached):
        _notify(incident, subscription, run, summary)


def _resolve(run: Run, rule: Rule) -> None:
    if incident := run.dataflow.incidents.filter(rule=rule, resolved_at=None).first():
        incident.resolved_at = timezone.now()
        incident.save()
        told = incident.deliveries.values("user")
        for subscription in list(_subscriptions(run, rule).filter(user__in=told)):
            _notify(incident, subscription, run, "A later run ended well.")


def _notify(incident: Incident, subscription: Subscription, run: Run, summary: str) -> None:
    delivery = Delivery.objects.create(
        sandbox=incident.sandbox,
        incident=incident,
        user=subscription.user,
        channel=subscription.channel,
        run=run,
        summary=summary,
        is_resolution=incident.resolved_at is not None,
    )
    enqueue(Deliver, delivery.pk, sandbox_id=delivery.sandbox_id)
