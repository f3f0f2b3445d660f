import json
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Any

from django import forms, template
from django.conf import settings
from django.templatetags.static import static
from django.utils import timezone
from django.utils.html import format_html
from django.utils.text import capfirst
from django.utils.timesince import timesince

from apps.alerts.wording import flagless
from apps.datasets import verdict
from apps.orgs.models import Resource
from apps.portal.base import path_to
from apps.portal.exposure import exposures
from apps.portal.wizard.mappers import spell
from forebay.engine.prep.catalog import FAMILIES, catalog
from forebay.engine.schema.fields import Path

register = template.Library()
register.filter(exposures)
register.filter(flagless)

_AROUND = 60
_COLOURS = {
    **dict.fromkeys(("success", "enabled", "sent"), "green"),
    **dict.fromkeys(("running", "staging", "pending"), "blue"),
    "failed": "red",
    **dict.fromkeys(("not_sent", "late", "partial"), "orange"),
    "replay": "purple",
}


@register.simple_tag(takes_context=True)
def path(context: template.Context, name: str, *resources: Resource) -> str:
    """The address of a page in the current sandbox."""
    return path_to(context["sandbox"], name, *resources)


@cache
def _sprite() -> str:
    return static("vendor/tabler/icons.svg")


@register.simple_tag
def icon(name: str) -> str:
    sprite = _sprite()
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', sprite, name
    )


@register.simple_tag
def badge(state: str, label: str) -> str:
    colour = _COLOURS.get(state, "secondary")
    return format_html('<span class="badge bg-{}-lt">{}</span>', colour, label)


@register.simple_tag
def status(subject: Any) -> str:
    """The badge of a run, a batch or a dataflow. A success says if it left rows behind."""
    if not hasattr(subject, "status"):
        return badge(subject.state, subject.get_state_display())
    if subject.status == "success" and subject.failed:
        return badge(
            "partial",
            "Completed" if getattr(subject, "is_stream", False) else "Success with errors",
        )
    return badge(subject.status, subject.get_status_display())


@register.simple_block_tag
def empty_state(content: str, title: str, symbol: str = "search") -> str:
    """What a card shows in place of rows. The block says what to do next."""
    markup = '<div class="empty-state">{}<p class="h3">{}</p><div>{}</div></div>'
    return format_html(markup, icon(symbol), title, content)


@register.inclusion_tag("portal/parts/filter.html")
def filter_field(bound: forms.BoundField) -> dict[str, Any]:
    widget = bound.field.widget
    is_check = isinstance(widget, forms.CheckboxInput)
    style = "form-select" if isinstance(widget, forms.Select) else "form-control"
    attrs: dict[str, Any] = {"class": "form-check-input" if is_check else style}
    if isinstance(widget, forms.TextInput):
        attrs |= {"placeholder": bound.label, "autocomplete": "off"}
    return {"field": bound, "is_check": is_check, "control": bound.as_widget(attrs=attrs)}


@register.simple_tag
def sends_email() -> bool:
    return bool(settings.FOREBAY_SENDS_EMAIL)


@register.inclusion_tag("portal/parts/field.html")
def field(bound: forms.BoundField | str) -> dict[str, Any]:
    """Shows nothing for a field that the form has left out."""
    if isinstance(bound, str):
        return {}
    widget = bound.field.widget
    is_check = isinstance(widget, forms.CheckboxInput)
    is_group = isinstance(widget, forms.RadioSelect)
    style = "form-select" if isinstance(widget, forms.Select) else "form-control"
    classes = ["form-check-input" if is_check else style, widget.attrs.get("class", "")]
    if bound.errors:
        classes.append("is-invalid")
    return {
        "field": bound,
        "is_check": is_check,
        "is_group": is_group,
        "control": "" if is_group else bound.as_widget(attrs={"class": " ".join(classes)}),
        "condition": getattr(bound.form, "conditions", {}).get(bound.name),
    }


@register.inclusion_tag("portal/parts/mistake.html")
def mistake(problem: str, text: object) -> dict[str, str]:
    """A refusal and, if it names a character of the text, the text with that one marked."""
    if not (found := re.search(r"\bat character (\d+),", problem)):
        return {"problem": problem}
    text, at = str(text).strip().replace("\r\n", "\n"), int(found[1]) - 1
    return {
        "problem": capfirst(problem) or "",
        "before": text[max(0, at - _AROUND) : at],
        "at": text[at : at + 1] or " ",
        "after": text[at + 1 : at + _AROUND],
    }


@register.inclusion_tag("portal/parts/function_picker.html")
def function_picker(columns: Sequence[str | Path] | None) -> dict[str, Any]:
    paths = ((each,) if isinstance(each, str) else each for each in columns or ())
    functions = [
        (each, FAMILIES[each.family], json.dumps(each.result, ensure_ascii=False))
        for each in catalog()
    ]
    return {"functions": functions, "columns": [spell(path) for path in paths]}


@register.filter
def number(value: int) -> str:
    return f"{value:,}"


@register.filter
def percent(value: float | Decimal) -> str:
    return verdict.percent(value)


@register.filter
def moment(value: datetime | None) -> str:
    if not value:
        return "—"
    return format_html('<time datetime="{}">{}</time>', value.isoformat(), _in_full(value))


@register.filter
def ago(value: datetime) -> str:
    since = f"{timesince(value, depth=1)} ago"
    shown = "just now" if timezone.now() - value < timedelta(minutes=1) else since
    markup = '<time datetime="{}" title="{}">{}</time>'
    return format_html(markup, value.isoformat(), _in_full(value), shown)


def _in_full(value: datetime) -> str:
    return f"{value.day} {value:%b %Y, %H:%M} UTC"


@register.filter
def duration(value: timedelta | None) -> str:
    if value is None:
        return "—"
    minutes, seconds = divmod(value.total_seconds(), 60)
    return f"{minutes:,.0f} min {int(seconds)} s" if minutes else f"{seconds:.1f} s"
