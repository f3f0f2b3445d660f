"""Observability: both forms of the metrics call."""

from datetime import datetime
from itertools import product
from math import prod
from typing import Any, NotRequired, TypedDict

from rest_framework import serializers

from apps.api.errors import Refusal
from apps.api.fields import Choice, Iso, Text, shape
from apps.api.flow_specs import SOURCES
from apps.api.operations import operation
from apps.api.views import SandboxEndpoint
from apps.api.wire import Json, present
from apps.datasets.models import Dataset
from apps.monitoring.metrics import (
    COMBINE,
    DATASET,
    GRANULARITIES,
    INLET,
    METRICS,
    SOURCE,
    Span,
    check_points,
    series,
)
from apps.monitoring.periods import DAY, Period
from apps.orgs.permissions import Permission
from apps.streams.inlets import find_inlet

_CODE = "INSGHT-1000"
_DIMENSIONS = {"dataSetId": DATASET, "inletId": INLET, "connectionSpecId": SOURCE}
_MOST = 20

MetricsQuery = shape(
    "MetricsQuery",
    {
        "metric": serializers.ListField(child=Choice(METRICS), max_length=_MOST),
        "id": Text(300, required=False, help_text="Of a dataset or an inlet."),
        "dateRange": Text(100, required=False, help_text="<start>/<end>. The default is 30 days."),
    },
)
MetricFilter = shape(
    "MetricFilter",
    {
        "name": Choice(_DIMENSIONS),
        "value": Text(help_text="Ids, joined by |."),
        "groupBy": serializers.BooleanField(default=False),
    },
)
MetricRequest = shape(
    "MetricRequest",
    {
        "name": Choice(METRICS),
        "filters": serializers.ListField(child=MetricFilter(), max_length=3, default=list),
        "aggregator": Choice(COMBINE, help_text="Of the datasets or inlets in a group."),
        "downsample": Choice(COMBINE, default="sum", help_text="Of the hours in a bucket."),
    },
)
MetricsRequest = shape(
    "MetricsRequest",
    {
        "start": Iso(),
        "end": Iso(),
        "granularity": Choice(GRANULARITIES, required=False),
        "metrics": serializers.ListField(child=MetricRequest(), min_length=1, max_length=_MOST),
    },
)


class TimeseriesItem(TypedDict):
    timestamp: str
    metrics: dict[str, int]


class Timeseries(TypedDict):
    granularity: str
    items: list[TimeseriesItem]


class MetricsTable(TypedDict):
    id: NotRequired[str | None]
    imsOrgId: str
    timeseries: Timeseries
    stats: dict[str, int]


class Datapoint(TypedDict):
    groupBy: dict[str, str]
    dps: dict[str, float]


class MetricResponse(TypedDict):
    metric: str
    name: str
    filters: list[dict[str, Any]]
    granularity: str
    datapoints: list[Datapoint]


class MetricsReport(TypedDict):
    metricResponses: list[MetricResponse]


def _span(start: datetime, end: datetime, granularity: str | None, field: str) -> Span:
    if end <= start:
        raise Refusal(400, f"{field}: The range must end after it starts.")
    return Span(start, end, granularity or ("day" if end - start <= 31 * DAY else "month"))


def _stamps(span: Span) -> list[str]:
    return [f"{edge:%Y-%m-%dT%H:%M:%SZ}" for edge in span.edges()[:-1]]


def _own(dimension: str, given: str) -> str | None:
    """What the counters call something that the wire names."""
    if dimension == DATASET:
        return given if Dataset.objects.filter(public_id=given).exists() else None
    if dimension == INLET:
        inlet = find_inlet(given)
        return inlet.public_id if inlet else None
    return next((kind for kind, source in SOURCES.items() if source.id == given), None)


class Metrics(SandboxEndpoint):
    def handle_exception(self, exc: Exception) -> Any:
        reply = super().handle_exception(exc)
        if reply.status_code == 400:
            reply.data["type"] = f"http://ns.adobe.com/aep/errors/{_CODE}-400"
        return reply

    @operation("Read metrics by day or month", Permission.MONITORING, query=MetricsQuery)
    def get(self) -> MetricsTable:
        usual, given = Period.latest(30, DAY), self.query.get("id")
        start, end = usual.start, usual.end
        if stated := self.query.get("dateRange"):
            try:
                start, end = map(Iso().run_validation, stated.split("/"))
            except (ValueError, serializers.ValidationError):
                raise Refusal(400, "dateRange: Give two ISO 8601 times, joined by /.") from None
        span = _span(start, end, None, "dateRange")
        owns = {each: _own(each, given) for each in (DATASET, INLET)} if given else {}
        filters = {dimension: [own] for dimension, own in owns.items() if own}
        if given and not filters:
            raise Refusal(404, "id: There is no such dataset or inlet in this sandbox.")
        values = {name: series(METRICS[name], span, filters)[0] for name in self.query["metric"]}
        items: list[TimeseriesItem] = [
            {"timestamp": stamp, "metrics": {name: int(each[n]) for name, each in values.items()}}
            for n, stamp in enumerate(_stamps(span))
        ]
        table: MetricsTable = {
            "id": given,
            "imsOrgId": self.organisation.public_id,
            "timeseries": {"granularity": span.granularity.upper(), "items": items[::-1]},
            "stats": {},
        }
        return present(table)

    @operation(
        "Read metrics, filtered and grouped", Permission.MONITORING, MetricsRequest, atomic=False
    )
    def post(self) -> MetricsReport:
        body = self.body
        span = _span(body["start"], body["end"], body.get("granularity"), "end")
        asked = enumerate(body["metrics"])
        return {"metricResponses": [_answer(each, span, f"metrics[{n}]") for n, each in asked]}


def _answer(asked: Json, span: Span, place: str) -> MetricResponse:
    metric, filters = METRICS[asked["name"]], {}
    # By each grouped filter's name: the ids as they were given, and what the counters call them.
    grouped: dict[str, dict[str, str]] = {}
    for number, each in enumerate(asked["filters"]):
        name, dimension, at = each["name"], _DIMENSIONS[each["name"]], f"{place}.filters[{number}]"
        if dimension in filters:
            raise Refusal(400, f"{at}.name: Give each filter once, with its ids joined by |.")
        owns = {given: _own(dimension, given) or "" for given in each["value"].split("|")}
        if not all(owns.values()):
            raise Refusal(400, f"{at}.value: There is nothing here with one of these ids.")
        if each["groupBy"] and dimension not in metric.columns:
            raise Refusal(400, f"{at}.groupBy: This metric cannot be grouped by {name}.")
        filters[dimension] = list(owns.values())
        grouped |= {name: owns} if each["groupBy"] else {}
    stamps, by = _stamps(span), [_DIMENSIONS[name] for name in grouped]
    check_points(len(stamps) * prod(map(len, grouped.values())))
    groups = list(product(*(owns.values() for owns in grouped.values())))
    found = series(metric, span, filters, groups, by, asked["aggregator"], asked["downsample"])
    return {
        "metric": asked["name"],
        "name": asked["name"],
        "filters": asked["filters"],
        "granularity": span.granularity.upper(),
        "datapoints": [
            {
                "groupBy": dict(zip(grouped, ids, strict=True)),
                "dps": dict(zip(stamps, values, strict=True)),
            }
            for ids, values in zip(product(*grouped.values()), found, strict=True)
        ],
    }
