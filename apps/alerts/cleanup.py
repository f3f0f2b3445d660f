"""Ends the alerts of people who have lost their access."""

from django.db.models import QuerySet

from apps.alerts.courier import NO_ACCESS
from apps.alerts.destinations import remove_destination
from apps.alerts.models import Delivery, Destination, Subscription
from apps.dataflows.models import Dataflow
from apps.orgs.actors import FOREBAY, Actor, inside
from apps.orgs.audit import log_change
from apps.orgs.members import access_changed, member_removed
from apps.orgs.models import Membership, Organisation, User
from apps.orgs.permissions import Permission


@access_changed.listen
def unsubscribe_leavers(organisation: Organisation) -> None:
    for sandbox in organisation.sandboxes.all():
        with inside(sandbox):
            for user in User.objects.filter(pk__in=Subscription.objects.values("user")):
                if not Actor(user).may(Permission.VIEW_ALERTS, sandbox):
                    own = Subscription.objects.filter(user=user)
                    detail = f"Ended the alerts of {user}. {NO_ACCESS}"
                    log_change(FOREBAY, "Unsubscribe", sandbox, detail)
                    own.delete()
                    waiting = Delivery.objects.filter(user=user, state=Delivery.State.PENDING)
                    waiting.update(state=Delivery.State.NOT_SENT, note=NO_ACCESS)


@member_removed.listen
def remove_leavers_address(member: Membership) -> None:
    """It may have been added before they joined, or by themselves."""
    for sandbox in member.organisation.sandboxes.all():
        with inside(sandbox):
            for own in Destination.objects.filter(channel="email", address=member.user.email):
                remove_destination(own, actor=FOREBAY)


def dataflows_without_subscriber() -> QuerySet[Dataflow]:
    """The published dataflows in scope whose alerts would reach nobody."""
    wider = Subscription.objects.filter(dataflow=None)
    if wider.filter(dataset=None).exists():
        return Dataflow.objects.none()
    unheard = Dataflow.objects.exclude(state=Dataflow.State.DRAFT).filter(subscriptions=None)
    return unheard.exclude(target__dataset__in=wider.values("dataset"))
