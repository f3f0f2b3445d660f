"""Switching rules on and off, and their thresholds, for the sandbox or for one dataflow."""

from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpResponse

from apps.alerts.models import RuleSetting
from apps.alerts.rules import DESCRIPTIONS, LIMITS, Rule
from apps.alerts.selectors import Tuning
from apps.alerts.services import set_limit, switch_rule
from apps.dataflows.models import Dataflow
from apps.orgs.actors import Actor
from apps.orgs.models import Sandbox
from apps.orgs.permissions import Permission
from apps.portal.alerts.base import MANAGE, AlertsView
from apps.portal.base import Context
from apps.portal.forms import Form


class RulesForm(Form):
    def __init__(self, data: Any, subject: Dataflow | Sandbox, may_change: bool) -> None:
        super().__init__(data)
        self.subject, self.rows = subject, []
        dataflow = subject if isinstance(subject, Dataflow) else None
        tuning, above = Tuning.of(dataflow), Tuning.of(None) if dataflow else Tuning({})
        for rule in Rule:
            own = tuning.settings.get((dataflow.pk if dataflow else None, rule)) or RuleSetting()
            self.fields[rule] = forms.BooleanField(
                label=rule.label,
                help_text=DESCRIPTIONS[rule],
                initial=own.is_enabled,
                required=False,
                disabled=not may_change or rule == Rule.STALLED,
            )
            row: Context = {"switch": self[rule], "is_off_above": not above.is_on(None, rule)}
            if bounds := LIMITS.get(rule):
                default = above.limit(None, rule)
                attrs = {
                    "class": "form-control",
                    "placeholder": "Auto" if default is None else f"{float(default):g}",
                    "aria-label": f"Threshold of {rule.label}, in {bounds.unit}",
                }
                self.fields[f"{rule}_limit"] = forms.DecimalField(
                    initial=None if own.limit is None else f"{float(own.limit):g}",
                    min_value=bounds.least,
                    max_value=bounds.most,
                    decimal_places=2,
                    required=False,
                    disabled=not may_change,
                    widget=forms.NumberInput(attrs),
                )
                row |= {"limit": self[f"{rule}_limit"], "unit": bounds.unit}
            self.rows.append(row)

    @transaction.atomic
    def save(self, actor: Actor) -> None:
        for rule in Rule:
            switch_rule(self.subject, rule, self.cleaned_data[rule], actor=actor)
            if rule in LIMITS:
                set_limit(self.subject, rule, self.cleaned_data[f"{rule}_limit"], actor=actor)


class Rules(AlertsView):
    post_needs, template = MANAGE, "alerts/rules"

    @property
    def dataflow(self) -> Dataflow | None:
        return self.find(Dataflow.objects.all(), "dataflow") if "dataflow" in self.kwargs else None

    def form(self, data: Any) -> RulesForm:
        return RulesForm(data, self.dataflow or self.sandbox, self.may(Permission.MANAGE_ALERTS))

    def edited(self) -> object:
        own = RuleSetting.objects.filter(dataflow=self.dataflow).order_by("rule")
        return list(own.values_list("rule", "is_enabled", "limit"))

    def context(self) -> Context:
        differing = RuleSetting.objects.exclude(is_enabled=True, limit=None).values("dataflow")
        return {
            "form": self.form(None),
            "dataflow": self.dataflow,
            "tuned": Dataflow.objects.filter(pk__in=differing).order_by("name")[:100],
        }

    def act(self, action: str) -> HttpResponse | None:
        if refusal := self.refuse_stale():
            return refusal
        if not (form := self.form(self.request.POST)).is_valid():
            return self.page(form=form)
        form.save(self.actor)
        self.say("The rules are saved.")
        return None
