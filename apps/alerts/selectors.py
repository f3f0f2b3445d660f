from dataclasses import dataclass
from decimal import Decimal

from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.alerts.models import Delivery, Incident, RuleSetting, Subscription
from apps.alerts.rules import LIMITS
from apps.dataflows.models import Dataflow
from apps.orgs.models import User


@dataclass
class Tuning:
    """The rule settings of the sandbox in scope, read once. A dataflow's own come first."""

    settings: dict[tuple[int | None, str], RuleSetting]

    @classmethod
    def of(cls, dataflow: Dataflow | None) -> "Tuning":
        return cls.read(RuleSetting.objects.filter(Q(dataflow=None) | Q(dataflow=dataflow)))

    @classmethod
    def read(cls, rows: QuerySet[RuleSetting]) -> "Tuning":
        return cls({(row.dataflow_id, row.rule): row for row in rows})

    def is_on(self, dataflow_id: int | None, rule: str) -> bool:
        return all(each.is_enabled for each in self._layers(dataflow_id, rule))

    def limit(self, dataflow_id: int | None, rule: str) -> Decimal | None:
        given = (each.limit for each in self._layers(dataflow_id, rule) if each.limit is not None)
        return next(given, LIMITS[rule].default)

    def is_snoozed(self, dataflow_id: int | None, rule: str) -> bool:
        own = self.settings.get((dataflow_id, rule))
        return bool(own and own.snoozed_until and own.snoozed_until > timezone.now())

    def _layers(self, dataflow_id: int | None, rule: str) -> list[RuleSetting]:
        keys = ((dataflow_id, rule), (None, rule))
        return [self.settings[key] for key in keys if key in self.settings]


def covering(dataflow: Dataflow | None) -> QuerySet[Subscription]:
    """The subscriptions that hear of a dataflow. All of them hear of the whole sandbox."""
    found = Subscription.objects.select_related("user", "destination").order_by("pk")
    if not dataflow:
        return found
    dataset = dataflow.target.dataset_id if dataflow.target else None
    wider = Q(dataset=None) | Q(dataset=dataset)
    return found.filter(Q(dataflow=dataflow) | (Q(dataflow=None) & wider))


def open_incidents() -> QuerySet[Incident]:
    return Incident.objects.filter(resolved_at=None)


def inbox(user: User) -> QuerySet[Delivery]:
    """What is under a person's bell in the sandbox in scope, newest first."""
    return Delivery.objects.filter(user=user, channel="bell").order_by("-pk")
