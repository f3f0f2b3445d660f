"""Dataflows, as AEP's flows."""

from django.db.models import QuerySet

from apps.api import flow_shapes as shapes
from apps.api.envelopes import FlowPage, Items, flow_page
from apps.api.operations import operation
from apps.api.paging import FLOW, Listing
from apps.api.properties import COMMON, Property
from apps.api.views import SandboxEndpoint
from apps.api.wire import AUTHORS, common, millis, present
from apps.dataflows import selectors
from apps.dataflows.filtersets import DataflowFilterSet
from apps.dataflows.models import Dataflow, Run, Schedule
from apps.orgs.permissions import Permission

FILE_FLOW_SPEC: shapes.Spec = {"id": "9753525b-82c7-4dce-8a9b-5ccfce2b9876", "version": "1.0"}
LAKE_SPEC: shapes.Spec = {"id": "c604ff05-7f1a-43c0-8e18-33bf874cb11c", "version": "1.0"}
CONNECTION_SPECS: dict[str, shapes.Spec] = {
    "s3": {"id": "ecadc60c-7455-4d87-84dc-2a0e293d997b", "version": "1.0"}
}

RUN_STATUSES = {
    "queued": Run.Status.QUEUED,
    "inProgress": Run.Status.RUNNING,
    "success": Run.Status.SUCCESS,
    "failed": Run.Status.FAILED,
    "cancelled": Run.Status.CANCELLED,
}


def run_status(run: Run) -> str:
    return next(name for name, status in RUN_STATUSES.items() if status == run.status)


LISTING = Listing(
    FLOW,
    COMMON | {"name": Property("name", sortable=True), "state": Property("state")},
    "-createdAt",
    DataflowFilterSet,
)


def _rows() -> QuerySet[Dataflow]:
    return selectors.dataflows().exclude(state=Dataflow.State.DRAFT).select_related(*AUTHORS)


def _show(rows: list[Dataflow]) -> list[shapes.Flow]:
    last_runs = selectors.last_runs(rows)
    return [_flow(dataflow, last_runs.get(dataflow.pk)) for dataflow in rows]


class Flows(SandboxEndpoint):
    @operation("List flows", Permission.VIEW_SOURCES, listing=LISTING)
    def get(self) -> FlowPage[shapes.Flow]:
        page = self.page(_rows())
        return flow_page(page, _show(page.rows))


class OneFlow(SandboxEndpoint):
    @operation("Read a flow", Permission.VIEW_SOURCES)
    def get(self, dataflow: str) -> Items[shapes.Flow]:
        return {"items": _show([_rows().get(public_id=dataflow)])}


def _schedule(dataflow: Dataflow) -> shapes.ScheduleParams:
    schedule: Schedule | None = getattr(dataflow, "schedule", None)
    if not schedule or not schedule.recurs:
        start = schedule.start if schedule else dataflow.created_at
        return {"startTime": int(start.timestamp()), "frequency": "once"}
    is_cron = schedule.frequency == Schedule.Frequency.CRON
    return present(
        shapes.ScheduleParams(
            startTime=int(schedule.start.timestamp()),
            endTime=int(schedule.end.timestamp()) if schedule.end else None,
            frequency=schedule.frequency,
            interval=None if is_cron else schedule.interval,
            cron=schedule.cron or None,
            timeZone=None if schedule.time_zone == "UTC" else schedule.time_zone,
            backfill=schedule.backfill,
        )
    )


def _flow(dataflow: Dataflow, last_run: Run | None) -> shapes.Flow:
    assert dataflow.target and dataflow.mapping
    selection, target, version = dataflow.selection, dataflow.target, dataflow.mapping
    spec = CONNECTION_SPECS.get(selection.account.kind)
    base = present(shapes.ConnectionRef(id=selection.account.public_id, connectionSpec=spec))
    source = shapes.SourceRef(id=selection.public_id, connectionSpec=spec, baseConnection=base)
    threshold = dataflow.error_threshold
    mapping: shapes.MappingParams = {
        "mappingId": version.mapping.public_id,
        "mappingVersion": version.number,
    }
    flow: shapes.Flow = {
        **common(dataflow),
        "name": dataflow.name,
        "description": dataflow.description,
        "state": dataflow.state,
        "flowSpec": FILE_FLOW_SPEC,
        "sourceConnectionIds": [selection.public_id],
        "targetConnectionIds": [target.public_id],
        "transformations": [{"name": "Mapping", "params": mapping}],
        "scheduleParams": _schedule(dataflow),
        "options": present(
            shapes.FlowOptions(
                partialIngestionPercent=None if threshold is None else float(threshold),
                errorDiagnosticsEnabled=dataflow.diagnostics or bool(threshold),
            )
        ),
        "lastRunDetails": None,
        "runs": f"/runs?property=flowId=={dataflow.public_id}",
        "inheritedAttributes": {
            "sourceConnections": [present(source)],
            "targetConnections": [{"id": target.public_id, "connectionSpec": LAKE_SPEC}],
            "properties": {"isSourceFlow": True},
        },
    }
    if last_run:
        flow["lastRunDetails"] = present(
            shapes.LastRun(
                id=last_run.public_id,
                state=run_status(last_run),
                startedAtUTC=millis(last_run.started_at),
                completedAtUTC=millis(last_run.completed_at),
            )
        )
    return present(flow)
