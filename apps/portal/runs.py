"""Runs: the list, one run, its downloads, and the ways past a failed one."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from typing import Any, ClassVar

from django.db.models import QuerySet
from django.http import Http404, HttpResponse, StreamingHttpResponse

from apps.dataflows import selectors
from apps.dataflows.filtersets import RunFilterSet
from apps.dataflows.lifecycle import cancel_run
from apps.dataflows.models import Dataflow, Run
from apps.dataflows.replays import open_rows
from apps.dataflows.runs import (
    accept_run,
    can_accept,
    can_confirm_empty,
    confirm_empty,
    retry_run,
    set_aside,
)
from apps.datasets import diagnostics
from apps.datasets.models import Batch, BatchInput
from apps.orgs.permissions import Permission
from apps.portal.base import Action, Context, Needs, SandboxView, Tab, attachment, path_to
from apps.portal.lists import ListView
from apps.portal.reports import drift, failed_note, row_grid, skipped_note
from apps.portal.streams import stream_state
from apps.streams.models import Stream
from forebay.engine.corrections import MASK
from forebay.engine.errors import Failure

FILES_SHOWN = 100
READS_ROWS = (Permission.VIEW_SOURCES, Permission.VIEW_DATASETS)
REVEALS_ROWS = (*READS_ROWS, Permission.UNMASK)

Rows = Iterator[dict[str, Any]]


class Runs(ListView):
    get_needs = (Permission.VIEW_SOURCES,)
    template, section = "flows/runs", "runs"
    filterset_class = RunFilterSet
    shown_filters = ("search", "status", "failures")
    default_period = "30d"
    page_size = 25

    def listed(self) -> QuerySet[Run]:
        runs = Run.objects.filter(**self.period.holds("created_at")).order_by("-created_at")
        return runs.prefetch_related("dataflow")

    def context(self) -> Context:
        page = super().context()
        return page | {"is_busy": not all(run.has_ended for run in page["rows"])}


class RunView(SandboxView):
    section = "runs"

    @cached_property
    def run(self) -> Run:
        return self.find(selectors.runs().select_related("job", "retry_of", "created_by"), "run")

    @cached_property
    def batches(self) -> list[Batch]:
        return self.run.batches

    def failed_rows(self) -> Rows | None:
        kept = filter(diagnostics.has_failed_rows, self.batches)
        return self._read(diagnostics.failed_rows, kept)

    def warned_rows(self) -> Rows | None:
        kept = (batch for batch in self.batches if diagnostics.warned_files(batch).exists())
        return self._read(diagnostics.warned_rows, kept)

    def _read(self, read: Callable[..., Rows], batches: Iterable[Batch]) -> Rows | None:
        """Only a POST reveals masked values, since revealing is audited."""
        reveal = self.request.method == "POST"
        each = [read(batch, reveal=reveal, actor=self.actor) for batch in batches]
        return chain.from_iterable(each) if each else None

    def download(self, rows: Iterable[dict[str, Any]] | None, name: str) -> StreamingHttpResponse:
        if rows is None:
            raise Http404
        name = f"{name}-{self.run.public_id}.jsonl"
        return attachment(diagnostics.json_lines(rows), name, "application/x-ndjson")


class RunPage(RunView):
    get_needs = (Permission.VIEW_SOURCES,)
    post_needs = REVEALS_ROWS
    template = "run"
    is_for_warnings: ClassVar[bool] = False

    def show(self) -> HttpResponse:
        if self.run.is_stream and self.request.GET.get("seen") == self.version:
            return HttpResponse(status=204)
        return self.page()

    def edited(self) -> object:
        """What an open hour's page follows, so that an idle one reads no failed rows again."""
        if not self.run.is_stream:
            return None
        streams = Stream.objects.filter(dataflow=self.run.dataflow)
        landing = streams.values_list("spooled_messages", "problem", "dataflow__state").first()
        return self.run.status, self.run.received, open_rows(self.run), landing

    def submit(self) -> HttpResponse:
        return self.page(is_revealed=True)

    def context(self) -> Context:
        run = self.run
        inputs = BatchInput.objects.filter(batch__in=self.batches).order_by("-rejected", "pk")
        sources = selectors.runs().filter(
            batch_links__batch__in=[batch.replays_id for batch in self.batches if batch.replays_id]
        )
        has_stored = run.status == Run.Status.SUCCESS or run.is_stream
        may_read = (run.has_ended or run.is_stream) and self.may(Permission.VIEW_DATASETS)
        shows_warnings = bool(run.warnings) and (self.is_for_warnings or not run.errors)
        attempts, is_enabled = (
            list(run.attempts.all()),
            run.dataflow.state == Dataflow.State.ENABLED,
        )
        return self._hour() | {
            "run": run,
            "has_stored": has_stored,
            "is_table": run.dataflow.selection.is_table,
            "can_start": is_enabled and self.may(Permission.MANAGE_SOURCES),
            "can_confirm_empty": can_confirm_empty(run),
            "attempts": attempts if any(attempt.next_at for attempt in attempts) else [],
            "retried_by": run.retries.filter(dataflow=run.dataflow).order_by("created_at").last(),
            "shows_warnings": shows_warnings,
            "tabs": self._tabs() if run.errors and run.warnings else [],
            "report": run,
            "batch": self.batches[0] if self.batches else None,
            "failed_note": failed_note(run),
            "skipped_note": skipped_note(run),
            "can_accept": can_accept(run),
            "blocking": list(run.blocked_by)[:FILES_SHOWN],
            "files": inputs[:FILES_SHOWN],
            "origins": sources[:FILES_SHOWN],
            "steps": _steps(run),
            "open_rows": open_rows(run) if has_stored else 0,
            "drift": drift(run, run.dataflow, self.batches),
            "shown": may_read and (shows_warnings or run.rejected) and self._grid(shows_warnings),
        }

    def _hour(self) -> Context:
        if not self.run.is_stream:
            return {}
        reverted = (each.ingested for each in self.batches if each.status != Batch.Status.SUCCESS)
        shown = {"batches": self.batches, "reverted": sum(reverted)}
        return shown | stream_state(self.run.dataflow)

    def _tabs(self) -> list[Tab]:
        run = self.run
        return [
            Tab(f"Failed ({run.failed:,})", path_to(self.sandbox, "run", run)),
            Tab(f"Warnings ({run.warnings:,})", path_to(self.sandbox, "run-warnings", run)),
        ]

    def _grid(self, are_warnings: bool) -> Context:
        rows = self.warned_rows() if are_warnings else self.failed_rows()
        try:
            found = list(islice(rows or (), diagnostics.PREVIEW_ROWS))
        except Failure as failure:
            return {"failure": failure.message}
        names_files = self.run.input_files > 1 or self.run.is_replay
        selection = self.run.dataflow.selection
        is_table = selection.is_table or selection.is_stream  # Neither has files or lines.
        return {
            "grid": found and row_grid(found, names_files, are_warnings, is_table=is_table),
            "is_masked": any(MASK in row.values() for row in found),
        }


class WarningsPage(RunPage):
    is_for_warnings = True


def _steps(run: Run) -> dict[str, tuple[str, str]]:
    """Each step's state and its label. They are two views of one pass over the source."""
    own = (run.status, run.get_status_display())
    if run.failed_step == Run.Step.COPY:
        return {"copy": own, "promotion": ("", "Not reached")}
    if run.failed_step == Run.Step.PROMOTION:
        return {"copy": (Run.Status.SUCCESS.value, "Success"), "promotion": own}
    return {"copy": own, "promotion": own}


class FailedRows(RunView):
    get_needs, post_needs = READS_ROWS, REVEALS_ROWS

    def respond(self) -> StreamingHttpResponse:
        return self.download(self.failed_rows(), "failed-rows")


class WarnedRows(FailedRows):
    def respond(self) -> StreamingHttpResponse:
        return self.download(self.warned_rows(), "warnings")


class Manifest(RunView):
    get_needs = (Permission.VIEW_SOURCES,)

    def show(self) -> StreamingHttpResponse:
        files = [file for batch in self.batches for file in diagnostics.manifest(batch)]
        return self.download(files, "manifest")


class RunAction(RunView, Action):
    post_needs: ClassVar[Needs] = (Permission.MANAGE_SOURCES,)

    def back(self) -> HttpResponse:
        return self.go("run", self.run)


class Retry(RunAction):
    def perform(self) -> HttpResponse:
        return self.go("run", retry_run(self.run, actor=self.actor))


class Cancel(RunAction):
    def perform(self) -> HttpResponse:
        cancel_run(self.run, actor=self.actor)
        return self.back()


class ConfirmEmpty(RunAction):
    def perform(self) -> HttpResponse:
        return self.go("run", confirm_empty(self.run, actor=self.actor))


class Accept(RunAction):
    def perform(self) -> HttpResponse:
        return self.go("run", accept_run(self.run, actor=self.actor))


class SetAside(RunAction):
    def perform(self) -> HttpResponse:
        path = self.request.POST.get("path", "")
        return self.go("run", set_aside(self.run, path, actor=self.actor))
