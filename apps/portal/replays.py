"""Failed rows that are still open: replaying them, and correcting them in a spreadsheet."""

from collections.abc import Iterable

from django.http import Http404, HttpResponse, StreamingHttpResponse

from apps.dataflows.replaying import open_files_of
from apps.dataflows.replays import open_rows, replay_dataflow, replay_run, upload_corrections
from apps.datasets.diagnostics import failed_rows_csv
from apps.datasets.models import Batch
from apps.portal.base import SandboxView, attachment
from apps.portal.dataflows import DataflowView, RunNow
from apps.portal.forms import uploaded_file
from apps.portal.runs import READS_ROWS, REVEALS_ROWS, RunAction, RunView


def _to_correct(view: SandboxView, batches: Iterable[Batch], name: str) -> StreamingHttpResponse:
    chunks = failed_rows_csv(batches, reveal=view.request.method == "POST", actor=view.actor)
    return attachment(chunks, f"to-correct-{name}.csv", "text/csv; charset=utf-8")


class OpenRowsOfRun(RunView):
    get_needs, post_needs = READS_ROWS, REVEALS_ROWS

    def respond(self) -> StreamingHttpResponse:
        if not open_rows(self.run):
            raise Http404
        return _to_correct(self, self.batches, self.run.public_id)


class OpenRowsOfDataflow(DataflowView):
    get_needs, post_needs = READS_ROWS, REVEALS_ROWS

    def respond(self) -> StreamingHttpResponse:
        batches = Batch.objects.filter(pk__in=open_files_of(self.dataflow).values("batch"))
        if not (found := list(batches.order_by("pk"))):
            raise Http404
        return _to_correct(self, found, self.dataflow.slug)


class ReplayRun(RunAction):
    def perform(self) -> HttpResponse:
        return self.go("run", replay_run(self.run, actor=self.actor))


class ReplayDataflow(RunNow):
    def perform(self) -> HttpResponse:
        return self.go("run", replay_dataflow(self.dataflow, actor=self.actor))


class UploadCorrections(RunNow):
    def perform(self) -> HttpResponse:
        name, chunks = uploaded_file(self.request)
        return self.go("run", upload_corrections(self.dataflow, name, chunks, actor=self.actor))
