"""Who is told of what."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import F, Min, Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from apps.alerts.channels import CHANNELS, PERSONAL
from apps.alerts.models import Destination, Subscription
from apps.alerts.rules import PROBLEMS, Rule
from apps.alerts.services import Recipient, Subject, set_subscriptions, subscriptions_of
from apps.alerts.unsubscribing import Ticket
from apps.dataflows.models import Dataflow
from apps.datasets.models import Dataset
from apps.orgs.actors import Actor, inside
from apps.orgs.models import User
from apps.orgs.permissions import Permission
from apps.portal.alerts.base import VIEW, AlertsView
from apps.portal.base import Action, Context
from apps.portal.dataflows import DataflowView
from apps.portal.forms import Form

_REMINDERS = {
    "": "Never",
    "1": "Every hour",
    "4": "Every 4 hours",
    "24": "Every day",
    "168": "Every week",
}


class SubscriptionForm(Form):
    """One recipient's alerts for one subject. portal/alerts/choices.html shows it."""

    alerts = forms.MultipleChoiceField(choices=Rule.choices, required=False)
    channels = forms.MultipleChoiceField(
        label="Tell me by",
        choices=[(kind, CHANNELS[kind].label) for kind in PERSONAL],
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    remind_hours = forms.TypedChoiceField(
        label="Reminders",
        help_text="While an incident is open and nobody has acknowledged it.",
        choices=list(_REMINDERS.items()),
        coerce=int,
        empty_value=None,
        required=False,
    )

    def __init__(self, data: Any, subject: Subject, recipient: Recipient, *, me: User) -> None:
        found = list(subscriptions_of(subject, recipient))
        initial = {
            "alerts": sorted({each.rule for each in found}),
            "channels": sorted({each.channel for each in found} or PERSONAL),
            "remind_hours": found[0].remind_hours if found else None,
        }
        super().__init__(data, initial=initial)
        self.subject, self.recipient = subject, recipient
        if isinstance(recipient, Destination):
            del self.fields["channels"]
        elif recipient != me:
            self.fields["channels"].label = "Tell them by"

    def save(self, actor: Actor) -> None:
        given = self.cleaned_data
        set_subscriptions(
            self.subject,
            given["alerts"],
            recipient=self.recipient,
            channels=given.get("channels", ()),
            remind_hours=given["remind_hours"],
            actor=actor,
        )


@dataclass
class _Row:
    first: Subscription
    rules: set[str] = field(default_factory=set)
    channels: set[str] = field(default_factory=set)

    @property
    def heard(self) -> str:
        rest = self.rules - set(PROBLEMS) if self.rules >= set(PROBLEMS) else self.rules
        names = ["All problems"] * (rest != self.rules) + [
            each.label for each in Rule if each in rest
        ]
        return ", ".join(names)

    @property
    def query(self) -> str:
        each = self.first
        subject = each.dataflow or each.dataset
        to = each.destination.public_id if each.destination else each.user_id
        return urlencode({"of": subject.public_id if subject else "", "to": to})


class Subscriptions(AlertsView):
    template = "alerts/subscriptions"

    def context(self) -> Context:
        manages = self.may(Permission.MANAGE_ALERTS)
        found = (
            Subscription.objects.all() if manages else Subscription.objects.filter(user=self.user)
        )
        found = found.exclude(dataflow__state=Dataflow.State.DRAFT)
        key = ("dataflow", "dataset", "user", "destination")
        firsts = found.values(*key).annotate(first=Min("pk")).values("first")
        order = (
            F("dataflow__name").asc(nulls_first=True),
            F("dataset__name").asc(nulls_first=True),
        )
        page = self.paged(found.filter(pk__in=firsts).select_related(*key).order_by(*order, "pk"))
        rows = {
            tuple(getattr(each, f"{name}_id") for name in key): _Row(each) for each in page["rows"]
        }
        near = Q(dataflow=None) | Q(dataflow__in=[each[0] for each in rows])
        for *own, rule, channel in found.filter(near).values_list(*key, "rule", "channel"):
            if row := rows.get(tuple(own)):
                row.rules.add(rule)
                row.channels.add(CHANNELS[channel].label)
        published = Dataflow.objects.exclude(state=Dataflow.State.DRAFT)
        return page | {
            "rows": list(rows.values()),
            "subjects": {
                "Datasets": Dataset.objects.order_by("name").values_list("public_id", "name"),
                "Dataflows": published.order_by("name").values_list("public_id", "name"),
            },
            "destinations": Destination.objects.order_by("name") if manages else (),
        }


class EditSubscription(AlertsView):
    """`of` is a dataflow or a dataset, or else the sandbox. `to` is whom, if not oneself."""

    post_needs, template = VIEW, "alerts/subscription"

    @cached_property
    def subject(self) -> Subject:
        if not (wanted := self._asked("of")):
            return self.sandbox
        dataflow = Dataflow.objects.filter(public_id=wanted).first()
        return dataflow or get_object_or_404(Dataset.objects.all(), public_id=wanted)

    @cached_property
    def recipient(self) -> Recipient:
        if (wanted := self._asked("to")) in ("", str(self.user.pk)):
            return self.user
        self.actor.require(Permission.MANAGE_ALERTS, self.sandbox)
        if wanted.isdecimal() and len(wanted) < 18:
            subscribers = User.objects.filter(pk__in=Subscription.objects.values("user"))
            return get_object_or_404(subscribers, pk=wanted)
        return get_object_or_404(Destination.objects.all(), public_id=wanted)

    def _asked(self, name: str) -> str:
        if not (text := self.request.GET.get(name, "")).isprintable():
            raise Http404
        return text

    def context(self) -> Context:
        form = SubscriptionForm(None, self.subject, self.recipient, me=self.user)
        is_new = not form.initial["alerts"]
        if is_new:
            form.initial = {**form.initial, "alerts": PROBLEMS}
        return {"form": form, "is_new": is_new, "kind": self.subject._meta.model_name}

    def act(self, action: str) -> HttpResponse:
        if action == "remove":
            set_subscriptions(self.subject, [], recipient=self.recipient, actor=self.actor)
            return self.go("alert-subscriptions", saying="The subscription has ended.")
        form = SubscriptionForm(self.request.POST, self.subject, self.recipient, me=self.user)
        if form.is_valid():
            with form.reporting():
                form.save(self.actor)
        if form.errors:
            return self.page(form=form)
        return self.go("alert-subscriptions", saying="The subscription is saved.")


class Subscribe(DataflowView, Action):
    """One's own alerts, from a dataflow's page."""

    post_needs = VIEW

    def perform(self) -> HttpResponse:
        form = SubscriptionForm(self.request.POST, self.dataflow, self.user, me=self.user)
        if not form.is_valid():
            raise ValidationError("Choose from the alerts that are offered.")
        form.save(self.actor)
        return self.go("dataflow-subscriptions", self.dataflow, saying="Your alerts are saved.")

    def back(self) -> HttpResponse:
        return self.go("dataflow-subscriptions", self.dataflow)


@csrf_exempt  # A mail provider posts with no cookie (RFC 8058). The link itself is the proof.
@require_http_methods(["GET", "HEAD", "POST"])
def unsubscribe(request: HttpRequest, token: str) -> HttpResponse:
    """A GET only asks, since scanners follow every link in a message."""
    if not (ticket := Ticket.read(token)):
        raise Http404
    with inside(ticket.sandbox):
        if request.POST.get("List-Unsubscribe") == "One-Click":
            ticket.unsubscribe()
        left = list(ticket.subscriptions().select_related("dataflow", "dataset"))
        return render(request, "portal/alerts/unsubscribe.html", {"left": left})
