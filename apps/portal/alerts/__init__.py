"""A person's alerts and subscriptions."""

from django.http import HttpResponse

from apps.alerts.models import Rule, Subscription
from apps.alerts.selectors import inbox
from apps.alerts.services import set_subscriptions
from apps.orgs.permissions import Permission
from apps.portal.base import Action, Context, SandboxView
from apps.portal.dataflows import DataflowView


class Alerts(SandboxView):
    get_needs = (Permission.VIEW_ALERTS,)
    template = section = "alerts"

    def context(self) -> Context:
        own = Subscription.objects.filter(user=self.user).select_related("dataflow")
        subscriptions = own.order_by("dataflow__name", "dataflow", "-rule")
        return self.paged(inbox(self.user)) | {"subscriptions": subscriptions}


class Subscribe(DataflowView, Action):
    post_needs = (Permission.VIEW_ALERTS,)

    def perform(self) -> HttpResponse:
        rules = set(self.request.POST.getlist("alerts")) & set(Rule.values)
        set_subscriptions(self.dataflow, rules, actor=self.actor)
        return self.go("dataflow", self.dataflow, saying="Your alerts are saved.")

    def back(self) -> HttpResponse:
        return self.go("dataflow", self.dataflow)
