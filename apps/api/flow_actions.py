"""What can be asked of a flow: to stop or start, to try, to load again, and about its files."""

from typing import NotRequired, TypedDict

from apps.api.bodies import body_chunks
from apps.api.envelopes import DataPage, data_page
from apps.api.errors import Refusal
from apps.api.fields import Choice, Text, shape
from apps.api.flow_service import IF_MATCH, FlowEndpoint, Stamp, flag, stamp
from apps.api.flows import published
from apps.api.operations import Body, operation
from apps.api.paging import DATA, Listing
from apps.api.reports import Rehearsal, show_dry_run
from apps.api.wire import millis, present
from apps.dataflows import files, lifecycle, replays, runs
from apps.dataflows.assembly import filed_under
from apps.dataflows.file_history import FileState
from apps.dataflows.models import Dataflow, DryRun, Run
from apps.orgs.permissions import Permission

MOST_BYTES = 10 * 2**30
MANAGE = Permission.MANAGE_SOURCES

ActionQuery = shape(
    "FlowActionQuery", {"op": Choice(["enable", "disable", "resync", "reconcile", "replay"])}
)
FilesQuery = shape(
    "FlowFilesQuery",
    {"state": Choice(FileState.values, required=False), "search": Text(200, required=False)},
)
FileActionQuery = shape("FileActionQuery", {"op": Choice(["set_aside", "load_again", "withdraw"])})
FileBody = shape("FlowFileBody", {"path": Text()})
CorrectionsQuery = shape("CorrectionsQuery", {"name": Text(255, default="corrections")})
UploadQuery = shape("FlowUploadQuery", {"name": Text(255), "dryRun": flag()})


class Acted(Stamp):
    runId: NotRequired[str | None]


class FlowFile(TypedDict):
    path: str
    state: str
    version: str
    size: NotRequired[int | None]
    modifiedAt: NotRequired[int | None]
    runId: NotRequired[str | None]
    inputRecordCount: NotRequired[int | None]
    outputRecordCount: NotRequired[int | None]
    failedRecordCount: NotRequired[int | None]
    skippedRecordCount: NotRequired[int | None]


class FlowFiles(DataPage[FlowFile]):
    counts: dict[str, int]
    problem: NotRequired[str | None]


def _acted(dataflow: Dataflow, run: Run | None) -> Acted:
    acted: Acted = {**stamp(dataflow), "runId": run.public_id if run else None}
    return present(acted)


class FlowAction(FlowEndpoint):
    @operation("Act on a flow", MANAGE, query=ActionQuery, headers=IF_MATCH)
    def post(self, dataflow: str) -> Acted:
        """`resync` loads the whole source in place of the flow's rows, `reconcile` compares a
        table with what was loaded, and `replay` takes the open failed rows through again.
        """
        row, actor, run = self.claim(published(), dataflow), self.actor, None
        match op := self.query["op"]:
            case "enable":
                lifecycle.enable_dataflow(row, actor=actor)
            case "disable":
                lifecycle.disable_dataflow(row, actor=actor)
            case "replay":
                run = replays.replay_dataflow(row, actor=actor)
            case _:
                run = runs.start_run(
                    row, is_resync=op == "resync", is_reconciliation=op == "reconcile", actor=actor
                )
        return _acted(row, run)


class FlowDryRun(FlowEndpoint):
    @operation("Read a flow's latest dry run", Permission.VIEW_SOURCES)
    def get(self, dataflow: str) -> Rehearsal:
        return show_dry_run(DryRun.objects.get(dataflow=published().get(public_id=dataflow)))

    @operation("Start a dry run", MANAGE, status=202)
    def post(self, dataflow: str) -> Rehearsal:
        """It judges all that the next run would take, and stores nothing."""
        row = self.claim(published(), dataflow)
        return show_dry_run(runs.start_dry_run(row, actor=self.actor))


class Corrections(FlowEndpoint):
    @operation("Replay corrected rows", MANAGE, Body.BYTES, CorrectionsQuery, status=202)
    def post(self, dataflow: str) -> Acted:
        """The body is a download of failed rows, corrected. Only its rows are replayed."""
        row, chunks = published().get(public_id=dataflow), body_chunks(self.request, MOST_BYTES)
        run = replays.upload_corrections(row, self.query["name"], chunks, actor=self.actor)
        return _acted(row, run)


class Files(FlowEndpoint):
    @operation(
        "List a flow's files", Permission.VIEW_SOURCES, query=FilesQuery, listing=Listing(DATA)
    )
    def get(self, dataflow: str) -> FlowFiles:
        """If the source cannot be listed, `problem` says why, and only known files are given."""
        row = published().get(public_id=dataflow)
        found = files.list_dataflow_files(row, actor=self.actor, **self.query)
        # Places are paged, so that only the page's runs and counts are fetched.
        page = self.page(range(len(found)))
        shown = found[page.rows[0] : page.rows[-1] + 1] if page.rows else []
        counts = {state.value: count for state, count in found.counts.items()}
        listed = data_page(page, list(map(_file, shown)))
        reply: FlowFiles = {**listed, "counts": counts, "problem": found.problem or None}
        return present(reply)

    @operation("Upload a file to a flow", MANAGE, Body.BYTES, UploadQuery, status=202)
    def post(self, dataflow: str) -> Acted:
        """For a flow that began with an upload. With `dryRun`, the file then waits for a run."""
        row, chunks = published().get(public_id=dataflow), body_chunks(self.request, MOST_BYTES)
        if not row.selection.is_upload:
            raise Refusal(400, "This flow reads from its source, so it takes no uploads.")
        if self.query.get("dryRun"):
            runs.upload_and_try(row, self.query["name"], chunks, actor=self.actor)
            return _acted(row, None)
        return _acted(row, runs.upload_and_run(row, self.query["name"], chunks, actor=self.actor))


class FileAction(FlowEndpoint):
    @operation("Act on a flow's file", MANAGE, FileBody, FileActionQuery, atomic=False)
    def post(self, dataflow: str) -> Acted:
        """`load_again` loads it in place of its rows. `withdraw` discards a waiting upload."""
        row, path, run = published().get(public_id=dataflow), self.body["path"], None
        with filed_under("path"):
            match self.query["op"]:
                case "set_aside":
                    files.set_file_aside(row, path, actor=self.actor)
                case "load_again":
                    run = files.load_file_again(row, path, actor=self.actor)
                case _:
                    if not row.selection.uploads.filter(name=path).exists():
                        raise Refusal(400, "path: No upload of that name is waiting.")
                    runs.withdraw_upload(row, path, actor=self.actor)
        return _acted(row, run)


def _file(file: files.DataflowFile) -> FlowFile:
    shown: FlowFile = {
        "path": file.path,
        "state": file.state.value,
        "version": file.version,
        "size": file.size,
        "modifiedAt": millis(file.modified),
        "runId": file.run.public_id if file.run else None,
        "inputRecordCount": file.received,
        "outputRecordCount": file.ingested,
        "failedRecordCount": file.failed,
        "skippedRecordCount": file.skipped,
    }
    return present(shown)
