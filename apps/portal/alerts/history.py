"""A person's inbox, the sandbox's incidents, and the log of messages."""

from datetime import timedelta
from functools import cached_property

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from apps.alerts import services
from apps.alerts.destinations import send_again
from apps.alerts.filtersets import DeliveryFilterSet, IncidentFilterSet
from apps.alerts.models import Delivery, Incident
from apps.alerts.selectors import Tuning, inbox, open_incidents
from apps.orgs.permissions import Permission
from apps.portal.alerts.base import MANAGE, VIEW, AlertsView
from apps.portal.base import Context, SandboxView
from apps.portal.lists import ListView

SNOOZES = {"1": "1 hour", "8": "8 hours", "24": "1 day", "168": "1 week"}


def visible_deliveries(view: SandboxView) -> QuerySet[Delivery]:
    """Who else is told is for those who manage alerts."""
    found = Delivery.objects.select_related("user", "destination").order_by("-pk")
    return found if view.may(Permission.MANAGE_ALERTS) else found.filter(user=view.user)


class Inbox(AlertsView, ListView):
    post_needs, template = VIEW, "alerts/inbox"

    def listed(self) -> QuerySet[Delivery]:
        return inbox(self.user).select_related("incident")

    def context(self) -> Context:
        return super().context() | {
            "newest_unread": inbox(self.user).filter(read_at=None).first(),
            "open_count": open_incidents().count(),
        }

    def act(self, action: str) -> None:
        if newest := inbox(self.user).filter(public_id=action.replace("\0", "")).first():
            services.mark_read(self.user, newest.pk)


class History(AlertsView, ListView):
    template, filterset_class = "alerts/history", IncidentFilterSet
    shown_filters = ("search", "rule", "state")

    def listed(self) -> QuerySet[Incident]:
        return Incident.objects.select_related("dataflow").order_by("-created_at")


class IncidentPage(AlertsView):
    post_needs, template = MANAGE, "alerts/incident"

    @cached_property
    def incident(self) -> Incident:
        return self.find(Incident.objects.select_related("dataflow", "run"), "incident")

    def context(self) -> Context:
        incident = self.incident
        tuning, key = Tuning.of(incident.dataflow), (incident.dataflow_id, incident.rule)
        return self.paged(visible_deliveries(self).filter(incident=incident)) | {
            "incident": incident,
            "snoozes": SNOOZES,
            "snoozed_until": tuning.is_snoozed(*key) and tuning.settings[key].snoozed_until,
        }

    def act(self, action: str) -> None:
        incident = self.incident
        if action == "acknowledge":
            services.acknowledge(incident, actor=self.actor)
            self.say("Acknowledged. There will be no more reminders.")
        elif action in SNOOZES:
            services.snooze(incident, timedelta(hours=int(action)), actor=self.actor)
            self.say(f"Snoozed for {SNOOZES[action]}.")
        elif action == "wake":
            services.snooze(incident, None, actor=self.actor)
            self.say("The snooze has ended.")


class Deliveries(AlertsView, ListView):
    post_needs, template, filterset_class = VIEW, "alerts/deliveries", DeliveryFilterSet
    shown_filters = ("channel", "state")

    def listed(self) -> QuerySet[Delivery]:
        return visible_deliveries(self)

    def act(self, action: str) -> None:
        if action.isprintable() and action:
            send_again(get_object_or_404(self.listed(), public_id=action), actor=self.actor)
            self.say("It will be sent again.")
