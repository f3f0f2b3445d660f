"""Subscribing, tuning rules, and answering incidents."""

from collections.abc import Collection
from datetime import timedelta
from decimal import Decimal

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.alerts.channels import PERSONAL
from apps.alerts.incidents import Alarms
from apps.alerts.models import Destination, Incident, RuleSetting, Subscription
from apps.alerts.rules import Rule
from apps.alerts.selectors import Tuning, inbox, open_incidents
from apps.alerts.wording import when
from apps.dataflows.models import Dataflow
from apps.datasets.models import Dataset
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.models import Sandbox, User
from apps.orgs.permissions import Permission

Subject = Dataflow | Dataset | Sandbox
Recipient = User | Destination

LONGEST_SNOOZE = timedelta(days=30)


def subscriptions_of(
    subject: Subject, recipient: Recipient | None = None
) -> QuerySet[Subscription]:
    return Subscription.objects.filter(**_key(subject, recipient))


@transaction.atomic
def set_subscriptions(
    subject: Subject,
    rules: Collection[str],
    *,
    recipient: Recipient | None = None,
    channels: Collection[str] | None = None,
    remind_hours: int | None = None,
    actor: Actor,
) -> None:
    """Makes `rules` what the recipient, or else the actor, hears of the subject.

    With no `channels`, the channels and the reminder stay as they were. At first a person has all.
    """
    recipient = _allowed(subject, recipient, actor)
    found = list(subscriptions_of(subject, recipient))
    if channels is None:
        channels = {each.channel for each in found} or PERSONAL
        remind_hours = remind_hours or next((each.remind_hours for each in found), None)
    if isinstance(recipient, Destination):
        channels = [recipient.channel]
    if rules and not channels:
        raise ValidationError({"channels": "Choose at least one way to be told."})
    wanted = {(rule, channel, remind_hours) for rule in rules for channel in channels}
    _replace(subject, recipient, found, wanted, actor)


@transaction.atomic
def set_channels(
    subject: Subject, rule: str, recipient: Recipient, channels: Collection[str], *, actor: Actor
) -> None:
    """Makes `channels` the ways in which a recipient hears of one rule, and leaves the others."""
    _allowed(subject, recipient, actor)
    found = list(subscriptions_of(subject, recipient).filter(rule=rule))
    hours = next((each.remind_hours for each in found), None)
    _replace(subject, recipient, found, {(rule, channel, hours) for channel in channels}, actor)


def _allowed(subject: Subject, recipient: Recipient | None, actor: Actor) -> Recipient:
    if not (recipient := recipient or actor.user):
        raise ValidationError("Only a person can subscribe.")
    needed = Permission.VIEW_ALERTS if recipient == actor.user else Permission.MANAGE_ALERTS
    actor.require(needed, _sandbox_of(subject))
    return recipient


def _replace(
    subject: Subject,
    recipient: Recipient,
    found: list[Subscription],
    wanted: set[tuple[str, str, int | None]],
    actor: Actor,
) -> None:
    if wanted == {(each.rule, each.channel, each.remind_hours) for each in found}:
        return
    sandbox, channels = _sandbox_of(subject), {channel for _, channel, _ in wanted}
    if isinstance(recipient, User):
        if wanted and not Actor(recipient).may(Permission.VIEW_ALERTS, sandbox):
            raise ValidationError(f"{recipient} may not see this sandbox's alerts.")
        possible = set(PERSONAL)
    else:
        possible = {recipient.channel}
    if channels - possible:
        raise ValidationError(f"{recipient} can be told only by {' or '.join(sorted(possible))}.")
    key = _key(subject, recipient)
    rows = [
        Subscription(sandbox=sandbox, rule=rule, channel=channel, remind_hours=hours, **key)
        for rule, channel, hours in sorted(wanted)
    ]
    for row in rows:
        row.clean_fields(exclude=["sandbox", *key])
    Subscription.objects.filter(pk__in=[each.pk for each in found]).delete()
    Subscription.objects.bulk_create(rows)
    rules = sorted(set(subscriptions_of(subject, recipient).values_list("rule", flat=True)))
    heard = ", ".join(Rule(rule).label for rule in rules) or "nothing"
    log_change(actor, "Subscribe" if rules else "Unsubscribe", subject, f"{recipient}: {heard}")


def _sandbox_of(subject: Subject) -> Sandbox:
    return subject if isinstance(subject, Sandbox) else subject.sandbox


def _key(subject: Subject, recipient: Recipient | None) -> dict[str, object]:
    key: dict[str, object] = {
        "dataflow": subject if isinstance(subject, Dataflow) else None,
        "dataset": subject if isinstance(subject, Dataset) else None,
    }
    if recipient:
        key["user" if isinstance(recipient, User) else "destination"] = recipient
    return key


def _setting(subject: Dataflow | Sandbox, rule: str, actor: Actor) -> RuleSetting:
    sandbox = _sandbox_of(subject)
    actor.require(Permission.MANAGE_ALERTS, sandbox)
    key = {"sandbox": sandbox, "dataflow": None if subject is sandbox else subject, "rule": rule}
    return RuleSetting.objects.filter(**key).first() or RuleSetting(**key)


@transaction.atomic
def switch_rule(subject: Dataflow | Sandbox, rule: str, is_enabled: bool, *, actor: Actor) -> None:
    """Switching a rule off closes its incidents, without a message."""
    setting = _setting(subject, rule, actor)
    if setting.is_enabled == is_enabled:
        return
    setting.is_enabled = is_enabled
    save_change(actor, setting, "Enable" if is_enabled else "Disable")
    if not is_enabled:
        broken = open_incidents().filter(rule=rule).select_related("dataflow")
        for incident in broken.filter(dataflow=setting.dataflow) if setting.dataflow else broken:
            Alarms(setting.sandbox, incident.dataflow).resolve(rule)


def set_limit(
    subject: Dataflow | Sandbox, rule: str, limit: Decimal | None, *, actor: Actor
) -> None:
    """None goes back to the sandbox's threshold, or to the default."""
    setting = _setting(subject, rule, actor)
    if setting.limit != limit:
        setting.limit = limit
        save_change(actor, setting, detail=f"Threshold: {'default' if limit is None else limit}")


def error_rate_limit(dataflow: Dataflow) -> Decimal:
    return Tuning.of(dataflow).limit(dataflow.pk, Rule.ERROR_RATE) or Decimal(0)


def set_error_rate_limit(dataflow: Dataflow, value: Decimal, *, actor: Actor) -> None:
    if value != error_rate_limit(dataflow):
        set_limit(dataflow, Rule.ERROR_RATE, value, actor=actor)


@transaction.atomic
def acknowledge(incident: Incident, *, actor: Actor) -> None:
    """Shows that someone is on it, and ends its reminders. Its resolution is still sent."""
    actor.require(Permission.MANAGE_ALERTS, incident.sandbox)
    row = open_incidents().filter(pk=incident.pk, acknowledged_at=None)
    if not row.update(acknowledged_at=timezone.now(), acknowledged_by=actor.user):
        raise ValidationError("This incident has already been acknowledged or resolved.")
    log_change(actor, "Acknowledge", incident)


def snooze(incident: Incident, span: timedelta | None, *, actor: Actor) -> None:
    """Holds back its reminders, and later incidents of its rule and dataflow. None ends that."""
    setting = _setting(incident.dataflow or incident.sandbox, incident.rule, actor)
    if not incident.dataflow:
        raise ValidationError("The operator relies on this rule, so it cannot be snoozed.")
    if span is not None and not timedelta(0) < span <= LONGEST_SNOOZE:
        raise ValidationError(f"An alert can be snoozed for up to {LONGEST_SNOOZE.days} days.")
    # An ended snooze is left for the minute's check, which tells those whom it kept unaware.
    setting.snoozed_until = timezone.now() + (span or timedelta(0))
    save_change(actor, setting, "Snooze", f"Until {when(setting.snoozed_until)}")


def mark_read(user: User, up_to: int) -> None:
    """`up_to` is the newest message that they were shown."""
    inbox(user).filter(read_at=None, pk__lte=up_to).update(read_at=timezone.now())
