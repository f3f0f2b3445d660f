from django.db.models import Q, QuerySet
from django_filters import CharFilter, ChoiceFilter, FilterSet

from apps.alerts.channels import CHANNELS
from apps.alerts.models import Delivery, Incident
from apps.alerts.rules import EVENTS, Rule

_STATES = {
    "open": Q(resolved_at=None),
    "unacknowledged": Q(resolved_at=None, acknowledged_at=None),
    "resolved": ~Q(resolved_at=None) & ~Q(rule__in=EVENTS),
}


class IncidentFilterSet(FilterSet):  # type: ignore[misc]
    search = CharFilter("dataflow__name", "icontains", label="Dataflow's name", max_length=200)
    rule = ChoiceFilter(choices=Rule.choices, label="Rule", empty_label="Any rule")
    state = ChoiceFilter(
        method="by_state",
        choices=[(name, name.capitalize()) for name in _STATES],
        label="State",
        empty_label="Any state",
    )
    dataflow = CharFilter("dataflow__public_id")

    def by_state(self, rows: QuerySet[Incident], name: str, state: str) -> QuerySet[Incident]:
        return rows.filter(_STATES[state])


class DeliveryFilterSet(FilterSet):  # type: ignore[misc]
    channel = ChoiceFilter(
        choices=[(kind, channel.label) for kind, channel in CHANNELS.items()],
        label="Channel",
        empty_label="Any channel",
    )
    state = ChoiceFilter(choices=Delivery.State.choices, label="State", empty_label="Any state")
    destination = CharFilter("destination__public_id")
