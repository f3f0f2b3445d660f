"""One dataflow: what its tabs share, its activity, setup and alerts."""

from typing import ClassVar

from django.db.models import QuerySet
from django.http import HttpResponse
from django.utils import timezone

from apps.alerts.cleanup import dataflows_without_subscriber
from apps.alerts.selectors import covering
from apps.dataflows.increments import position_of
from apps.dataflows.models import Dataflow, Run
from apps.dataflows.plans import stores_as_sent
from apps.dataflows.replays import open_rows
from apps.dataflows.schedules import upcoming
from apps.monitoring import selectors as monitoring
from apps.monitoring.filtersets import RunActivityFilterSet
from apps.orgs.permissions import Permission
from apps.portal import charts
from apps.portal.base import Context, Needs, Tab, path_to
from apps.portal.dataflows import DataflowView
from apps.portal.flows.starts import refusals_of
from apps.portal.lists import ListView
from apps.portal.streams import how_to_send, minutes_chart, stream_state
from apps.streams.selectors import refused_this_hour

UPCOMING_SHOWN = 4


class DataflowTab(DataflowView):
    """Its template extends portal/flows/dataflow.html."""

    get_needs: ClassVar[Needs] = (Permission.VIEW_SOURCES,)

    def heading(self) -> Context:
        dataflow, selection = self.dataflow, self.dataflow.selection
        tabs = {
            "dataflow": "Activity",
            "dataflow-files": "Files" * (not (selection.is_table or selection.is_stream)),
            "dataflow-setup": "Setup",
            "dataflow-subscriptions": "Alerts" * self.may(Permission.VIEW_ALERTS),
        }
        return {
            "dataflow": dataflow,
            "tabs": [
                Tab(label, path_to(self.sandbox, route, dataflow))
                for route, label in tabs.items()
                if label
            ],
            "is_stream": selection.is_stream,
            "as_sent": stores_as_sent(dataflow),
            "cannot": refusals_of(dataflow),
            "has_no_subscriber": dataflows_without_subscriber().filter(pk=dataflow.pk).exists(),
        }


class Activity(DataflowTab, ListView):
    template, state = "flows/activity", ""
    default_period = "7d"
    filterset_class = RunActivityFilterSet
    page_size = 20

    def show(self) -> HttpResponse:
        if self.dataflow.is_draft:
            self.template = "flows/draft"
        return self.page()

    def listed(self) -> QuerySet[Run]:
        return self.dataflow.runs.filter(**self.period.holds("created_at")).order_by("-created_at")

    def context(self) -> Context:
        dataflow = self.dataflow
        if dataflow.is_draft:
            return super().context()
        page = ListView.context(self) | self.heading()
        if self.may(Permission.MONITORING):
            counts = monitoring.counts_in(self.period).filter(dataflow=dataflow)
            summary = monitoring.summarise(counts)
            page["charts"] = charts.activity(summary, self.period, of_one_dataflow=True)
        if dataflow.selection.is_stream:
            page |= stream_state(dataflow) | {"refused": refused_this_hour(dataflow)}
            # In place of failed runs, since an hour never fails.
            page["charts"] = [*page.get("charts", [])[:2], minutes_chart(page["gauges"])]
            if "HX-Request" not in self.request.headers:
                page |= how_to_send(self, dataflow)
        schedule = getattr(dataflow, "schedule", None)
        if schedule and schedule.next_at and dataflow.state == Dataflow.State.ENABLED:
            # The next may be overdue, if the dataflow is busy or no worker is up.
            later = upcoming(schedule, max(schedule.next_at, timezone.now()), UPCOMING_SHOWN - 1)
            page["upcoming"] = [schedule.next_at, *later]
        return page | {
            "last_run": Run.objects.filter(pk=vars(dataflow)["last_run_id"]).first(),
            "is_busy": not all(run.has_ended for run in page["rows"]),
            "open_rows": open_rows(dataflow),
        }


class Setup(DataflowTab):
    template = "flows/setup"

    def context(self) -> Context:
        position = position_of(self.dataflow)
        floor = position.floor if position else None
        return self.heading() | {
            "position": position,
            "floor": "" if floor is None else str(floor).partition(".")[0].removesuffix("+00:00"),
        }


class Subscriptions(DataflowTab):
    get_needs = (Permission.VIEW_SOURCES, Permission.VIEW_ALERTS)
    template = "flows/alerts"

    def context(self) -> Context:
        others = covering(self.dataflow).exclude(user=self.user).order_by()
        return self.heading() | {"others": others.values("user", "destination").distinct().count()}
