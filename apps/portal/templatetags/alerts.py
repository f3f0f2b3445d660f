from typing import Any

from django import forms, template

from apps.alerts.channels import CHANNELS
from apps.alerts.models import Incident
from apps.alerts.rules import DESCRIPTIONS, EVENTS, PROBLEMS
from apps.alerts.selectors import inbox
from apps.dataflows.models import Dataflow
from apps.portal.alerts.subscriptions import SubscriptionForm
from apps.portal.templatetags.portal import badge

register = template.Library()

_MOST_COUNTED = 99


@register.inclusion_tag("portal/alerts/bell.html", takes_context=True)
def bell(context: template.Context) -> dict[str, Any]:
    unread = len(inbox(context["user"]).filter(read_at=None).values("pk")[: _MOST_COUNTED + 1])
    shown = f"{_MOST_COUNTED}+" if unread > _MOST_COUNTED else unread
    return {"sandbox": context["sandbox"], "unread": shown}


@register.inclusion_tag("portal/alerts/choices.html", takes_context=True)
def own_alerts(context: template.Context, dataflow: Dataflow) -> dict[str, Any]:
    """The inputs of a form that posts to `dataflow-alerts`."""
    return {"form": SubscriptionForm(None, dataflow, context["user"], me=context["user"])}


@register.inclusion_tag("portal/alerts/ticks.html")
def alert_ticks(bound: forms.BoundField | str, is_brief: bool = False) -> dict[str, Any]:
    """A field whose choices are the rules. Shows nothing if the form has left it out."""
    if isinstance(bound, str):
        return {}
    ticked = bound.value() or ()
    groups = {
        title: [(rule, DESCRIPTIONS[rule], rule in ticked) for rule in rules]
        for title, rules in (("Problems", PROBLEMS), ("Progress", EVENTS))
    }
    return {"field": bound, "groups": groups, "is_brief": is_brief}


@register.simple_tag
def incident_state(incident: Incident) -> str:
    if incident.is_news:
        return badge("", "Notice")
    if incident.resolved_at:
        return badge("success", "Resolved")
    return badge("late", "Acknowledged") if incident.acknowledged_at else badge("failed", "Open")


@register.filter
def channel_label(kind: str) -> str:
    return CHANNELS[kind].label
