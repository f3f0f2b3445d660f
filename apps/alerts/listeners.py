"""Opens and resolves incidents as runs end."""

from django.db.models import QuerySet
from django.utils import timezone

from apps.alerts.jobs import Deliver
from apps.alerts.models import DEFAULT_RULES, DISABLED, Delivery, Incident, Rule, Subscription
from apps.alerts.services import error_rate_limit
from apps.dataflows.execution import run_ended
from apps.dataflows.lifecycle import dataflow_enabled, dataflow_given_up
from apps.dataflows.models import Dataflow, Run
from apps.dataflows.services import dataflow_created
from apps.datasets.verdict import is_over_threshold, percent
from apps.jobs.services import enqueue


@dataflow_created.listen
def subscribe_creator(dataflow: Dataflow) -> None:
    if creator := dataflow.created_by:
        Subscription.objects.bulk_create(
            Subscription(sandbox=dataflow.sandbox, dataflow=dataflow, rule=rule, user=creator)
            for rule in DEFAULT_RULES
        )


@run_ended.listen
def judge_run(run: Run) -> None:
    if run.is_replay or run.status == Run.Status.CANCELLED:
        return  # Someone is watching it, and it says nothing of whether the source is healthy.
    _judge_columns(run)
    limit = error_rate_limit(run.dataflow)
    too_many = is_over_threshold(run, limit)
    rate = (
        f"{run.rejected:,} of {run.judged:,} rows ({percent(run.error_rate)}) "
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


@dataflow_given_up.listen
def announce_disabling(run: Run) -> None:
    summary = f"{run.dataflow.disabled_reason} Mend the cause, then enable it again. {run.cause}"
    _close(run.dataflow, DISABLED)
    incident = Incident.objects.create(
        sandbox=run.sandbox, dataflow=run.dataflow, rule=DISABLED, run=run, summary=summary
    )
    people = {(each.user_id, each.channel): each for each in run.dataflow.subscriptions.all()}
    for subscription in people.values():
        _notify(incident, subscription, run, summary)


@dataflow_enabled.listen
def close_disabling(dataflow: Dataflow) -> None:
    _close(dataflow, DISABLED)


def _judge_columns(run: Run) -> None:
    """Announces each change once, even if it comes and goes from one file to the next."""
    rule, dataflow = Rule.SCHEMA_CHANGE, run.dataflow
    if not (seen := _changes(run)):
        if run.ingested:
            _close(dataflow, rule)
        return
    earlier = dataflow.incidents.filter(rule=rule)
    announced = {change for each in earlier.values_list("changes", flat=True) for change in each}
    if fresh := [change for change in seen if change not in announced]:
        _close(dataflow, rule)
        more = f", and {len(fresh) - 20:,} more changes" if len(fresh) > 20 else ""
        _report(run, rule, f"In the source, {', '.join(fresh[:20])}{more}.", set())
        earlier.filter(resolved_at=None).update(changes=fresh)
    elif incident := earlier.filter(resolved_at=None).first():
        _report(run, rule, incident.summary, set())


def _changes(run: Run) -> list[str]:
    loads = run.dataflow.runs.filter(status=Run.Status.SUCCESS, ingested__gt=0)
    if not loads.exclude(pk=run.pk).exists():
        return []  # There is nothing yet for the source to have changed from.
    return [
        *(f'the column "{name}" is new' for name in (*run.new_columns, *run.added_columns)),
        *(f'the column "{name}" is missing' for name in run.vanished_columns),
        *(f'many values no longer fit the field "{name}"' for name in run.retyped_fields),
    ]


def _close(dataflow: Dataflow, rule: str) -> None:
    dataflow.incidents.filter(rule=rule, resolved_at=None).update(resolved_at=timezone.now())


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
