"""One's own channels, and the sandbox's addresses and webhooks."""

from functools import cached_property

from django import forms
from django.db.models import OuterRef, Subquery
from django.http import HttpResponse

from apps.alerts import destinations
from apps.alerts.channels import CHANNELS
from apps.alerts.models import Delivery, Destination, Subscription
from apps.orgs.permissions import Permission
from apps.portal.alerts.base import MANAGE, VIEW, AlertsView
from apps.portal.alerts.history import visible_deliveries
from apps.portal.base import Context
from apps.portal.forms import Form


class AddressForm(Form):
    address = forms.CharField(
        label="Address or URL",
        max_length=2000,
        widget=forms.TextInput({"autocomplete": "off", "spellcheck": "false"}),
    )


class DestinationForm(AddressForm):
    channel = forms.ChoiceField(
        choices=[(kind, each.label) for kind, each in CHANNELS.items() if each.asks_for],
        initial="email",
    )
    name = forms.CharField(max_length=200, required=False, help_text="Optional, such as On call.")

    field_order = ["channel", "address", "name"]


class Channels(AlertsView):
    post_needs, template = VIEW, "alerts/channels"

    def context(self) -> Context:
        if not self.may(Permission.MANAGE_ALERTS):
            return {}
        log = Delivery.objects.filter(destination=OuterRef("pk")).order_by("-pk")
        found = Destination.objects.annotate(state=Subquery(log.values("state")[:1]))
        return {
            "rows": [(each, CHANNELS[each.channel]) for each in found.order_by("name")],
            "form": DestinationForm(),
            "kinds": [each for each in CHANNELS.values() if each.asks_for],
        }

    def act(self, action: str) -> HttpResponse | None:
        if action != "add":
            self.report_test(destinations.send_test(self.sandbox, action, actor=self.actor))
            return None
        self.actor.require(Permission.MANAGE_ALERTS, self.sandbox)
        form = DestinationForm(self.request.POST)
        if form.is_valid():
            given = form.cleaned_data
            with form.reporting():
                added, secret = destinations.add_destination(
                    self.sandbox,
                    given["channel"],
                    given["address"],
                    name=given["name"],
                    actor=self.actor,
                )
                return _saved(self, added, secret)
        return self.page(form=form)


class DestinationPage(AlertsView):
    get_needs = post_needs = MANAGE
    template = "alerts/destination"

    @cached_property
    def destination(self) -> Destination:
        return self.find(Destination.objects.all(), "destination")

    def context(self) -> Context:
        destination = self.destination
        return self.paged(visible_deliveries(self).filter(destination=destination)) | {
            "destination": destination,
            "channel": CHANNELS[destination.channel],
            "is_subscribed": Subscription.objects.filter(destination=destination).exists(),
            "form": AddressForm(),
        }

    def act(self, action: str) -> HttpResponse | None:
        destination = self.destination
        if action == "remove":
            destinations.remove_destination(destination, actor=self.actor)
            return self.go("alert-channels", saying=f"{destination} is removed.")
        if action == "test":
            self.report_test(destinations.send_test(self.sandbox, destination, actor=self.actor))
            return None
        form = AddressForm(self.request.POST)
        if form.is_valid():
            with form.reporting():
                secret = destinations.point_at(
                    destination, form.cleaned_data["address"], actor=self.actor
                )
                return _saved(self, destination, secret)
        return self.page(form=form)


def _saved(view: AlertsView, destination: Destination, secret: str) -> HttpResponse:
    if not secret:
        return view.go("alert-destination", destination, saying=f"{destination} is saved.")
    # Shown in this answer and nowhere else, so it never passes through a session.
    view.template = "alerts/secret"
    return view.page(destination=destination, secret=secret)
