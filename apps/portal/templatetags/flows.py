"""How the pages of dataflows and runs put things into words."""

from datetime import timedelta

from django import template
from django.template.defaultfilters import pluralize

from apps.dataflows.file_history import FileState
from apps.dataflows.models import Dataflow, Report, Run
from apps.dataflows.schedules import describe
from apps.portal.templatetags.portal import badge

register = template.Library()

# The states whose colours a file's borrow.
_LOOKS_LIKE = {FileState.LOADED: "success", FileState.CHANGED: "late"}
_TRIGGERS: dict[str, str] = {
    Run.Trigger.PERSON: "On request",
    Run.Trigger.SCHEDULE: "Scheduled",
    Run.Trigger.COMMAND: "Command",
    Run.Trigger.RETRY: "Retry",
    Run.Trigger.STREAM: "Stream",
}


@register.filter
def schedule_in_words(dataflow: Dataflow) -> str:
    if dataflow.selection.is_upload:
        return "When a file is uploaded"
    if dataflow.selection.is_stream:
        return "As messages arrive"
    return describe(getattr(dataflow, "schedule", None))


@register.filter
def kind_of_run(run: Run) -> str:
    kinds = {
        "Corrections": run.is_correction,
        "Replay": run.is_replay,
        "Resync": run.is_resync,
        "Reconciliation": run.is_reconciliation,
        "Window": run.asked_from or run.asked_until,
    }
    return next((kind for kind in kinds if kinds[kind]), _TRIGGERS.get(run.trigger, ""))


@register.filter
def ingestion_rate(report: Report) -> str:
    """Rounded down, so that 100% means every row."""
    is_counted = report.has_ended or getattr(report, "is_stream", False)
    if not (is_counted and (rows := report.ingested + report.failed)):
        return "—"
    return f"{1000 * report.ingested // rows / 10:g}%"


@register.filter
def rate(each_second: float) -> str:
    """A trickle must not read as nothing."""
    return f"{each_second:,.0f}" if each_second >= 10 else f"{each_second:.2g}"


@register.filter
def span(length: timedelta) -> str:
    seconds = int(length.total_seconds())
    units = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))
    unit, size = next(each for each in units if seconds % each[1] == 0)
    return f"{seconds // size:,} {unit}{pluralize(seconds // size)}"


@register.simple_tag
def file_badge(state: FileState) -> str:
    return badge(_LOOKS_LIKE.get(state, state), str(state.label))
