"""Runs, with their copy and promotion activities."""

from django.db.models import Prefetch, QuerySet

from apps.api import flow_shapes as shapes
from apps.api.data_access import INPUT_FILES, ROW_ERRORS, ROW_WARNINGS, SAMPLES, meta_url
from apps.api.envelopes import FlowPage, Items, flow_page
from apps.api.flows import FILE_FLOW_SPEC, RUN_STATUSES, run_status
from apps.api.operations import operation
from apps.api.paging import FLOW, Listing
from apps.api.properties import COMMON, Property, whole
from apps.api.views import SandboxEndpoint
from apps.api.wire import AUTHORS, Json, common, from_millis, millis, present
from apps.dataflows import selectors
from apps.dataflows.filtersets import RunFilterSet
from apps.dataflows.models import Run, RunBatch
from apps.orgs.permissions import Permission
from forebay.engine.errors import Code

COPY, PROMOTION = "copyActivity", "promotionActivity"


LISTING = Listing(
    FLOW,
    COMMON
    | {
        "flowId": Property("dataflow__public_id"),
        "metrics.statusSummary.status": Property("status", lambda name: RUN_STATUSES.get(name, "")),
        "metrics.durationSummary.startedAtUTC": Property("started_at", from_millis),
        "metrics.recordSummary.failedRecordCount": Property("failed", whole),
    },
    "-createdAt",
    RunFilterSet,
)


def _rows() -> QuerySet[Run]:
    links = RunBatch.objects.select_related("batch").only("run", "batch__public_id")
    runs = selectors.runs().select_related(*AUTHORS)
    return runs.prefetch_related(Prefetch("batch_links", links))


class Runs(SandboxEndpoint):
    @operation("List runs", Permission.VIEW_SOURCES, listing=LISTING)
    def get(self) -> FlowPage[shapes.FlowRun]:
        page = self.page(_rows())
        return flow_page(page, [_run(run) for run in page.rows])


class OneRun(SandboxEndpoint):
    @operation("Read a run", Permission.VIEW_SOURCES)
    def get(self, run: str) -> Items[shapes.FlowRun]:
        return {"items": [_run(_rows().get(public_id=run))]}


def _run(run: Run) -> shapes.FlowRun:
    copy_failed = run.failed_step == Run.Step.COPY
    errors = _errors(run)
    if errors and not copy_failed:
        message = f"{errors[0]['message']} The promotion activity lists each error."
        errors = [{"code": "CONNECTOR-2001-500", "message": message}]
    refs, totals = [COPY if copy_failed else PROMOTION], _totals(run)
    totals["fileSummary"]["activityRefs"] = refs
    status = shapes.StatusSummary(status=run_status(run), errors=errors, activityRefs=refs)
    return {
        **common(run),
        "flowId": run.dataflow.public_id,
        "flowSpec": FILE_FLOW_SPEC,
        "metrics": {**totals, "statusSummary": status},
        "activities": [_copy(run)] if copy_failed else [_copy(run), _promotion(run)],
    }


def _totals(run: Run) -> shapes.Totals:
    return {
        "durationSummary": present(
            shapes.DurationSummary(
                startedAtUTC=millis(run.started_at), completedAtUTC=millis(run.completed_at)
            )
        ),
        "sizeSummary": {"inputBytes": run.input_bytes, "outputBytes": run.output_bytes},
        "recordSummary": {
            "inputRecordCount": run.received,
            "outputRecordCount": run.ingested,
            "failedRecordCount": run.failed,
            "warningRecordCount": run.warnings,
            "skippedRecordCount": run.skipped,
        },
        "fileSummary": {"inputFileCount": run.input_files, "outputFileCount": run.output_files},
    }


def _entries(entries: list[Json]) -> list[shapes.RunError]:
    return [
        present(
            shapes.RunError(
                code=entry["code"],
                message=entry["description"],
                recordCount=entry["count"] or None,
            )
        )
        for entry in entries
    ]


def _errors(run: Run) -> list[shapes.RunError]:
    """The summary or the cause, and then each code."""
    errors = _entries(run.errors)
    if run.status == Run.Status.SUCCESS and run.failed:
        message = f"{run.failed:,} rows failed and {run.ingested:,} were ingested."
        errors.insert(0, {"code": Code.OVER_THRESHOLD, "message": message})
    return errors


def _copy(run: Run) -> shapes.Activity:
    start, end = run.window_start, run.started_at
    if run.asked_from or run.asked_until:
        start, end = run.asked_from, run.asked_until or end
    window = {"windowStart": millis(start), "windowEnd": millis(end)}
    status = "success" if run.failed_step == Run.Step.PROMOTION else run_status(run)
    return {
        "id": COPY,
        "updatedAtUTC": millis(run.updated_at),
        "durationSummary": {**_totals(run)["durationSummary"], "extensions": present(window)},
        "sizeSummary": {"inputBytes": run.input_bytes, "outputBytes": run.bytes_read},
        "fileSummary": {"inputFileCount": run.input_files, "outputFileCount": run.input_files},
        "recordSummary": {"inputRecordCount": run.received, "outputRecordCount": run.received},
        "statusSummary": {
            "status": status,
            "errors": _errors(run) if status == "failed" else [],
            "extensions": {},
        },
        "sourceInfo": [{"id": run.dataflow.selection.public_id, "type": "SourceConnection"}],
    }


def _promotion(run: Run) -> shapes.Activity:
    assert run.dataflow.target
    errors, batch_ids = _errors(run), [batch.public_id for batch in run.batches]
    activity = _totals(run)
    extensions: shapes.Diagnostics = {"errors": errors, "warnings": _entries(run.warning_list)}
    for batch_id in batch_ids[:1]:
        files: shapes.Diagnostics = {"manifest": {"fileInfo": meta_url(batch_id, INPUT_FILES)}}
        activity["fileSummary"]["extensions"] = files
        extensions["manifest"] = {
            "failedRecords": meta_url(batch_id, ROW_ERRORS),
            "warningRecords": meta_url(batch_id, ROW_WARNINGS),
            "sampleErrors": meta_url(batch_id, SAMPLES),
        }
    reference: shapes.BatchRefs = {"type": "Batch", "ids": batch_ids}
    promotion: shapes.Activity = {
        **activity,
        "sourceInfo": None,
        "id": PROMOTION,
        "updatedAtUTC": millis(run.updated_at),
        "statusSummary": {"status": run_status(run), "errors": errors, "extensions": extensions},
        "targetInfo": [
            {
                "id": run.dataflow.target.public_id,
                "type": "TargetConnection",
                "reference": reference,
            }
        ],
    }
    return present(promotion)
