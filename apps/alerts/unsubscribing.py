"""The link in an email that ends the subscriptions behind it, with no need to sign in."""

from dataclasses import dataclass

from django.conf import settings
from django.core.signing import BadSignature, Signer
from django.db import transaction
from django.db.models import QuerySet

from apps.alerts.models import Delivery, Subscription
from apps.alerts.rules import heard_through
from apps.alerts.selectors import covering
from apps.dataflows.models import Dataflow
from apps.orgs.actors import FOREBAY
from apps.orgs.audit import log_change
from apps.orgs.models import Sandbox


def _signer() -> Signer:
    return Signer(salt="alerts.unsubscribe", sep=".")


@dataclass
class Ticket:
    """Stands for an address and a rule, so it outlasts the message that carried it."""

    sandbox: Sandbox
    lane: str
    rule: str
    dataflow_id: int | None

    @classmethod
    def read(cls, token: str) -> "Ticket | None":
        try:
            sandbox_id, *rest = _signer().unsign_object(token)
        except BadSignature:
            return None
        sandbox = Sandbox.objects.filter(pk=sandbox_id).first()
        return cls(sandbox, *rest) if sandbox else None

    def subscriptions(self) -> QuerySet[Subscription]:
        dataflow = Dataflow.objects.filter(pk=self.dataflow_id or 0).first()
        found = covering(dataflow).filter(rule__in=heard_through(self.rule), channel="email")
        if self.dataflow_id and not dataflow:
            found = found.filter(dataflow=None, dataset=None)
        return found.filter(
            pk__in=[each.pk for each in found if _tag(each.find_lane()) == self.lane]
        )

    @transaction.atomic
    def unsubscribe(self) -> None:
        for subscription in self.subscriptions():
            log_change(FOREBAY, "Delete", subscription, "The recipient unsubscribed by email.")
            subscription.delete()


def link_for(delivery: Delivery) -> str:
    """Blank if no subscription is behind it, as with a test."""
    if not (incident := delivery.incident):
        return ""
    parts = (_tag(delivery.lane), incident.rule, incident.dataflow_id)
    if not Ticket(delivery.sandbox, *parts).subscriptions().exists():
        return ""
    token = _signer().sign_object([delivery.sandbox_id, *parts])
    return f"{settings.FOREBAY_URL}/unsubscribe/{token}/"


def _tag(lane: str) -> str:
    """Keeps the address out of the link, and so out of a proxy's log."""
    return _signer().signature(lane)[:16]
