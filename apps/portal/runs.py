"""Runs: the list, one run, its downloads, and the ways past a failed one."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from typing import Any

from django.http import Http404, HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from apps.dataflows import selectors
from apps.dataflows.filtersets import RunFilterSet
from apps.dataflows.models import Run
from apps.dataflows.runs import accept_run, can_accept, retry_run, set_aside
from apps.datasets import diagnostics
from apps.datasets.models import Batch, BatchInput
from apps.datasets.verdict import percent
from apps.orgs.permissions import Permission
from apps.portal.base import Action, Context, SandboxView
from apps.portal.grids import Grid, Row, problem_text
from forebay.engine.corrections import MASK, ROW_ID
from forebay.engine.errors import Failure

FILES_SHOWN = 100
_ROWS = (Permission.VIEW_SOURCES, Permission.VIEW_DATASETS)


class Runs(SandboxView):
    get_needs = (Permission.VIEW_SOURCES,)
    template = section = "runs"

    def context(self) -> Context:
        found = RunFilterSet(self.request.GET, selectors.runs()).qs
        return self.paged(found) | {"statuses": Run.Status.choices}


class RunView(SandboxView):
    section = "runs"

    @cached_property
    def run(self) -> Run:
        return self.find(selectors.runs().select_related("job"), "run")

    @cached_property
    def batches(self) -> list[Batch]:
        return self.run.batches

    @cached_property
    def has_failed_rows(self) -> bool:
        return any(map(diagnostics.has_failed_rows, self.batches))

    def failed_rows(self) -> Iterator[dict[str, Any]]:
        """Only a POST reveals masked values, since revealing is audited."""
        reveal = self.request.method == "POST"
        each = [diagnostics.failed_rows(b, reveal=reveal, actor=self.actor) for b in self.batches]
        return chain.from_iterable(each)

    def download(self, rows: Iterable[dict[str, Any]], name: str) -> StreamingHttpResponse:
        chunks = diagnostics.json_lines(rows)
        # Read now, while a failure can still be answered with a page.
        first = next(chunks, b"")
        disposition = content_disposition_header(True, f"{name}-{self.run.public_id}.jsonl")
        return StreamingHttpResponse(
            chain([first], chunks),
            content_type="application/x-ndjson",
            headers={"Content-Disposition": disposition},
        )


class RunPage(RunView):
    get_needs = (Permission.VIEW_SOURCES,)
    post_needs = (*_ROWS, Permission.UNMASK)
    template = "run"

    def submit(self) -> HttpResponse:
        return self.page(is_revealed=True)

    def context(self) -> Context:
        run = self.run
        inputs = BatchInput.objects.filter(batch__in=self.batches).order_by("-rejected", "pk")
        return {
            "run": run,
            "batch": self.batches[0] if self.batches else None,
            "failed_note": _failed_note(run),
            "can_accept": can_accept(run),
            "blocking": list(run.blocked_by)[:FILES_SHOWN],
            "files": inputs[:FILES_SHOWN],
            "steps": _steps(run),
            **self._preview(),
        }

    def _preview(self) -> Context:
        if not self.may(Permission.VIEW_DATASETS) or not self.has_failed_rows:
            return {}
        try:
            found = list(islice(self.failed_rows(), diagnostics.PREVIEW_ROWS))
        except Failure as failure:
            return {"preview_failure": failure.message}
        return {
            "grid": Grid([self._row(row) for row in found], label="Line"),
            "is_masked": any(MASK in row.values() for row in found),
        }

    def _row(self, failed: dict[str, Any]) -> Row:
        values = {name: value for name, value in failed.items() if name != ROW_ID}
        errors, line, file = values.pop("_errors"), values.pop("_line"), values.pop("_filename")
        label = f"{file.rpartition('/')[2]}:{line}" if self.run.input_files > 1 else line
        at_fault = {error.get("column", "") for error in errors}
        return Row(label, values, [problem_text(error) for error in errors], at_fault)


def _failed_note(run: Run) -> str:
    if held_back := run.failed - run.rejected:
        return f"{run.rejected:,} bad, and {held_back:,} good but held back"
    return f"{percent(run.error_rate)} of rows" if run.failed else ""


def _steps(run: Run) -> dict[str, tuple[str, str]]:
    """Each step's state and its label. They are two views of one pass over the files."""
    own = (run.status, run.get_status_display())
    if run.failed_step == Run.Step.COPY:
        return {"copy": own, "promotion": ("", "Not reached")}
    if run.failed_step == Run.Step.PROMOTION:
        return {"copy": (Run.Status.SUCCESS.value, "Success"), "promotion": own}
    return {"copy": own, "promotion": own}


class FailedRows(RunView):
    get_needs = _ROWS
    post_needs = (*_ROWS, Permission.UNMASK)

    def show(self) -> StreamingHttpResponse:
        if not self.has_failed_rows:
            raise Http404
        return self.download(self.failed_rows(), "failed-rows")

    submit = show


class Manifest(RunView):
    get_needs = (Permission.VIEW_SOURCES,)

    def show(self) -> StreamingHttpResponse:
        files = [file for batch in self.batches for file in diagnostics.manifest(batch)]
        return self.download(files, "manifest")


class Retry(RunView, Action):
    post_needs = (Permission.MANAGE_SOURCES,)

    def perform(self) -> HttpResponse:
        return self.go("run", retry_run(self.run, actor=self.actor))

    def back(self) -> HttpResponse:
        return self.go("run", self.run)


class Accept(Retry):
    def perform(self) -> HttpResponse:
        return self.go("run", accept_run(self.run, actor=self.actor))


class SetAside(Retry):
    def perform(self) -> HttpResponse:
        path = self.request.POST.get("path", "")
        return self.go("run", set_aside(self.run, path, actor=self.actor))
