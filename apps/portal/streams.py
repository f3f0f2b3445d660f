"""What the pages of a stream show of it."""

from contextlib import suppress

from django.core.exceptions import ValidationError

from apps.dataflows.models import Dataflow
from apps.monitoring.periods import MINUTE, Period
from apps.orgs.permissions import Permission
from apps.portal.base import Context, SandboxView
from apps.portal.charts import Chart
from apps.streams import selectors
from apps.streams.drafts import sample_record
from apps.streams.inlets import curl_line, inlet_url, settings_of
from apps.streams.models import Stream


def stream_state(dataflow: Dataflow) -> Context:
    """For streams/state.html."""
    stream: Stream = selectors.streams().get(dataflow=dataflow)
    return {
        "stream": stream,
        "gauges": selectors.gauges(stream),
        "misfit": selectors.misfit(dataflow),
    }


def minutes_chart(gauges: selectors.Gauges) -> Chart:
    starts, counts = zip(*gauges.minutes, strict=True)
    period = Period(starts[0], starts[-1] + MINUTE, MINUTE)
    return Chart("Messages landed", sum(counts), period, counts, note="in the last hour")


def how_to_send(view: SandboxView, dataflow: Dataflow) -> Context:
    """For streams/send.html. The address of an open inlet is all that a sender needs."""
    if not view.may(Permission.MANAGE_SOURCES):
        return {}
    inlet, record = dataflow.selection.account, None
    with suppress(ValidationError):
        record = sample_record(dataflow, actor=view.actor)
    return {
        "inlet": settings_of(inlet),
        "curl": curl_line(dataflow, record) if record else curl_line(dataflow),
        "sends_sample": bool(record),
        "batch_url": inlet_url(inlet, batched=True),
    }
