"""Adding addresses and webhooks, testing a channel, and sending a message again."""

from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.alerts import courier
from apps.alerts.channels import CHANNELS, PERSONAL
from apps.alerts.incidents import address_to
from apps.alerts.models import Delivery, Destination, Subscription
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.models import Sandbox, User
from apps.orgs.permissions import Permission

MOST_DESTINATIONS = 100
TESTS_A_MINUTE = 10


def add_destination(
    sandbox: Sandbox, channel: str, given: str, *, name: str = "", actor: Actor
) -> tuple[Destination, str]:
    """`given` is an address or a URL. Also returns the signing secret, which is not shown again."""
    actor.require(Permission.MANAGE_ALERTS, sandbox)
    if channel not in CHANNELS or not CHANNELS[channel].asks_for:
        raise ValidationError({"channel": "No destination can be added for this channel."})
    if Destination.objects.count() >= MOST_DESTINATIONS:
        raise ValidationError(f"A sandbox can have {MOST_DESTINATIONS} addresses and webhooks.")
    destination = Destination(sandbox=sandbox, channel=channel, name=name)
    return destination, point_at(destination, given, actor=actor)


def recipient_at(sandbox: Sandbox, address: str, *, actor: Actor) -> User | Destination:
    """The member with that address, who stops hearing when they leave, or else a destination."""
    actor.require(Permission.MANAGE_ALERTS, sandbox)
    address = address.strip().lower()
    team = Q(memberships__organisation=sandbox.organisation_id) | Q(is_superuser=True)
    known = User.objects.filter(team, email=address).first()
    found = known or Destination.objects.filter(channel="email", address=address).first()
    return found or add_destination(sandbox, "email", address, actor=actor)[0]


def point_at(destination: Destination, given: str, *, actor: Actor) -> str:
    """Sets the address or URL, with a new signing secret. What was waiting goes there."""
    actor.require(Permission.MANAGE_ALERTS, destination.sandbox)
    try:
        secret = CHANNELS[destination.channel].configure(destination, given.strip())
    except ValidationError as error:
        raise ValidationError({"address": error.messages}) from None
    twins = Destination.objects.filter(channel="email", address=destination.address)
    if twins.exclude(pk=destination.pk).exists():
        raise ValidationError({"address": "This address has already been added."})
    destination.name = destination.name or destination.address
    save_change(actor, destination, detail=f"{destination.channel}, {destination.address}")
    return secret


@transaction.atomic
def remove_destination(destination: Destination, *, actor: Actor) -> None:
    """Its subscriptions and its log go with it, and what was waiting is not sent."""
    actor.require(Permission.MANAGE_ALERTS, destination.sandbox)
    log_change(actor, "Delete", destination)
    destination.delete()


def send_test(sandbox: Sandbox, to: Destination | str, *, actor: Actor) -> Delivery:
    """To a destination, or to the actor by a channel. It is sent now, to show how it went."""
    if isinstance(to, Destination):
        actor.require(Permission.MANAGE_ALERTS, sandbox)
        whom = Subscription(sandbox=sandbox, destination=to, channel=to.channel)
    else:
        actor.require(Permission.VIEW_ALERTS, sandbox)
        if to not in PERSONAL or not actor.user:
            raise ValidationError("Choose one of your own channels.")
        whom = Subscription(sandbox=sandbox, user=actor.user, channel=to)
    now = timezone.now()
    tests = Delivery.objects.filter(incident=None, created_at__gt=now - timedelta(minutes=1))
    if tests.count() >= TESTS_A_MINUTE:
        raise ValidationError("That is a lot of tests. Wait a minute, then try again.")
    delivery = address_to(
        whom,
        kind=Delivery.Kind.TEST,
        title="Test alert",
        summary="Alerts from this sandbox can reach you here. Nothing is wrong.",
        path=f"{sandbox.portal_path}alerts/",
        attempts=1,
        state=Delivery.State.NOT_SENT,  # Until it is, so that the courier leaves it alone.
    )
    delivery.save()
    log_change(actor, "Test", whom.destination or sandbox, f"{whom.channel}, {whom.recipient}")
    failure = courier.attempt(courier.prepare(delivery))
    courier.record(delivery, failure)
    if not failure:
        # It works again, so what waits need not sit out its pause. One in flight has no note.
        waiting = Delivery.objects.filter(lane=delivery.lane, state=Delivery.State.PENDING)
        waiting.exclude(note="").update(due_at=now)
    delivery.refresh_from_db()
    return delivery


@transaction.atomic
def send_again(delivery: Delivery, *, actor: Actor) -> None:
    is_own = actor.user is not None and delivery.user == actor.user
    actor.require(Permission.VIEW_ALERTS if is_own else Permission.MANAGE_ALERTS, delivery.sandbox)
    row = Delivery.objects.filter(pk=delivery.pk, state=Delivery.State.NOT_SENT)
    if not row.exclude(incident=None).update(state=Delivery.State.PENDING, due_at=timezone.now()):
        raise ValidationError("Only an alert that was not sent can be sent again.")
    log_change(actor, "Retry", delivery)
    courier.wake_courier()
