"""Subscriptions and thresholds."""

from collections.abc import Collection
from decimal import Decimal

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet

from apps.alerts.models import DEFAULT_ERROR_RATE, Delivery, Rule, Subscription, Threshold
from apps.dataflows.models import Dataflow
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.models import User
from apps.orgs.permissions import Permission


@transaction.atomic
def set_subscriptions(dataflow: Dataflow, rules: Collection[str], *, actor: Actor) -> None:
    """Makes `rules` the actor's own subscriptions to a dataflow."""
    actor.require(Permission.VIEW_ALERTS, dataflow.sandbox)
    if not actor.user:
        raise ValidationError("Only a person can subscribe.")
    own = dataflow.subscriptions.filter(user=actor.user)
    for subscription in own.exclude(rule__in=rules):
        log_change(actor, "Delete", subscription)
        subscription.delete()
    for rule in sorted(set(rules) - set(own.values_list("rule", flat=True))):
        new = Subscription(sandbox=dataflow.sandbox, dataflow=dataflow, rule=rule, user=actor.user)
        save_change(actor, new)


def error_rate_limit(dataflow: Dataflow) -> Decimal:
    own = Threshold.objects.filter(dataflow=dataflow, rule=Rule.ERROR_RATE).first()
    return own.value if own else DEFAULT_ERROR_RATE


def set_error_rate_limit(dataflow: Dataflow, value: Decimal, *, actor: Actor) -> None:
    if value == error_rate_limit(dataflow):
        return
    actor.require(Permission.MANAGE_ALERTS, dataflow.sandbox)
    key = {"sandbox": dataflow.sandbox, "dataflow": dataflow, "rule": Rule.ERROR_RATE}
    threshold = Threshold.objects.filter(**key).first() or Threshold(**key)
    threshold.value = value
    save_change(actor, threshold, detail=f"{value}%")


def inbox(user: User) -> QuerySet[Delivery]:
    """The alerts meant for a person in the sandbox in scope, newest first."""
    own = Delivery.objects.filter(user=user).order_by("-pk")
    return own.select_related("incident__dataflow", "run__sandbox__organisation")
