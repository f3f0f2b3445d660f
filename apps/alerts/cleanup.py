"""Ends the alerts of people who have lost their access."""

from django.db.models import QuerySet

from apps.alerts.models import Delivery, Subscription
from apps.dataflows.models import Dataflow
from apps.orgs.actors import FOREBAY, Actor, inside
from apps.orgs.audit import log_change
from apps.orgs.members import access_changed
from apps.orgs.models import Organisation, User
from apps.orgs.permissions import Permission

_REASON = "The recipient may no longer see this sandbox's alerts."


@access_changed.listen
def unsubscribe_leavers(organisation: Organisation) -> None:
    for sandbox in organisation.sandboxes.all():
        with inside(sandbox):
            for user in User.objects.filter(pk__in=Subscription.objects.values("user")):
                if not Actor(user).may(Permission.VIEW_ALERTS, sandbox):
                    _unsubscribe(user)


def _unsubscribe(user: User) -> None:
    own = Subscription.objects.filter(user=user)
    for subscription in own.select_related("user", "dataflow", "sandbox__organisation"):
        log_change(FOREBAY, "Delete", subscription, _REASON)
    own.delete()
    waiting = Delivery.objects.filter(user=user, state=Delivery.State.PENDING)
    waiting.update(state=Delivery.State.NOT_SENT, note=_REASON)


def dataflows_without_subscriber() -> QuerySet[Dataflow]:
    """The published dataflows in scope whose alerts would reach nobody."""
    return Dataflow.objects.exclude(state=Dataflow.State.DRAFT).filter(subscriptions=None)
