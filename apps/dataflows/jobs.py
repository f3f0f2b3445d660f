"""Carries out a run."""

import time
from collections.abc import Callable

from django.db import IntegrityError, transaction
from django.utils import timezone

from apps.dataflows.ledger import Intake, plan_intake, record_loaded
from apps.dataflows.models import Run, RunBatch
from apps.datasets.batches import fail_batch, landing, open_batch
from apps.datasets.installation import check_key
from apps.datasets.models import Batch
from apps.datasets.verdict import error_entry
from apps.jobs.events import Event
from apps.jobs.kinds import JobKind, NotYet
from apps.jobs.lease import Lease
from apps.sources.selections import connector_of
from apps.sources.uploads import discard_uploads
from forebay.engine.errors import Code, DefinitionError, Failure, LoadError
from forebay.engine.plan import Plan
from forebay.engine.prep.mapping import check_mapping

run_progressed: Event[Run] = Event()
run_ended: Event[Run] = Event()

PROGRESS_SECONDS = 0.5
_COPY_CODES = (Code.SOURCE, Code.CHANGED_FILE)


class ExecuteRun(JobKind):
    name = "dataflows.run"
    backoff = (5, 20)

    def run(self, lease: Lease) -> None:
        run = self._start(lease)
        check_key()
        dataflow = run.dataflow
        connector = connector_of(dataflow.selection)
        intake = plan_intake(dataflow, connector, run.paths, lease.touch)
        run.files_already_loaded = len(intake.already_loaded)
        run.files_set_aside = len(intake.set_aside)
        run.files_without_data = intake.without_data
        if not intake.files:
            with transaction.atomic():
                lease.finish()
                _end(run, Run.Status.SUCCESS)
        else:
            batch = _open(run, intake, lease)
            intake.require_decision()
            inputs = [connector.as_input(entry) for entry in intake.files]
            progress = _reporter(run, lease)
            with landing(batch, inputs, lease, replaces=intake.replaces, progress=progress):
                _conclude(run, batch, intake)
        if run.status == Run.Status.SUCCESS and dataflow.selection.is_upload:
            done = {*intake.files, *intake.already_loaded, *intake.set_aside}
            discard_uploads(each for each in dataflow.selection.uploads.all() if each.entry in done)

    def give_up(self, failure: Failure) -> None:
        run = Run.objects.get(pk=self.subject_id)
        code = failure.code if isinstance(failure, LoadError) else Code.INTERRUPTED
        path = failure.path if isinstance(failure, LoadError) else ""
        for batch in run.batches:
            fail_batch(batch, code, failure.message)
            run.blocked_by = dict(batch.inputs.filter(path=path).values_list("path", "version"))
        run.received = run.rejected = 0
        run.errors = [error_entry(code, 0, failure.message)]
        run.failed_step = Run.Step.COPY if code in _COPY_CODES else Run.Step.PROMOTION
        _end(run, Run.Status.FAILED)

    def _start(self, lease: Lease) -> Run:
        run = Run.objects.get(pk=self.subject_id)
        earlier = (
            run.dataflow.runs.filter(status=Run.Status.SUCCESS).order_by("-created_at").first()
        )
        try:
            with transaction.atomic():
                lease.hold()
                # What an earlier attempt left. Its files are the sweeper's.
                Batch.objects.filter(run_link__run=run).delete()
                run.status, run.started_at = Run.Status.RUNNING, run.started_at or timezone.now()
                run.window_start = earlier.started_at if earlier else None
                run.received = run.rejected = run.bytes_read = 0
                run.input_files = run.input_bytes = 0
                run.save()
        except IntegrityError:
            raise NotYet from None
        return run


def _open(run: Run, intake: Intake, lease: Lease) -> Batch:
    dataflow = run.dataflow
    schema = dataflow.dataset.schema
    try:
        check_mapping(dataflow.rules, schema.root)
    except DefinitionError as error:
        raise LoadError(Code.MAPPING, f"The mapping no longer fits the schema. {error}") from error
    threshold = dataflow.error_threshold if run.accepted_rate is None else run.accepted_rate
    # Rows are never set aside without a way to see them.
    diagnostics = dataflow.diagnostics or bool(threshold)
    plan = Plan(schema.document, dataflow.rules, dataflow.selection.format, diagnostics)
    with transaction.atomic():
        lease.hold()
        batch = open_batch(dataflow.dataset, plan, threshold, list(intake.files))
        RunBatch.objects.create(sandbox=run.sandbox, run=run, batch=batch)
        run.take_counts(batch.counts)
        run.save()
    return batch


def _reporter(run: Run, lease: Lease) -> Callable[[int, int, int], None]:
    due = 0.0

    def report(received: int, rejected: int, bytes_read: int) -> None:
        nonlocal due
        lease.touch()
        if time.monotonic() >= due:
            due = time.monotonic() + PROGRESS_SECONDS
            counts = {"received": received, "rejected": rejected, "bytes_read": bytes_read}
            Run.objects.filter(pk=run.pk, job__lease=lease.token).update(**counts)
            run.take_counts(counts)
            run_progressed.publish(run)

    return report


def _conclude(run: Run, batch: Batch, intake: Intake) -> None:
    run.take_counts(batch.counts)
    run.errors, run.bytes_read = batch.errors, batch.input_bytes
    known = set(run.dataflow.known_columns)
    run.new_columns = [name for name in batch.unread_columns if name not in known]
    if batch.status == Batch.Status.SUCCESS:
        record_loaded(run.dataflow, intake, batch)
        _end(run, Run.Status.SUCCESS)
        return
    limit = batch.error_threshold or 0
    run.blocked_by = {
        source.path: source.version
        for source in batch.inputs.all()
        if source.rejected * 100 > limit * source.received
    }
    run.failed_step = Run.Step.PROMOTION
    _end(run, Run.Status.FAILED)


def _end(run: Run, status: Run.Status) -> None:
    run.status, run.completed_at = status, timezone.now()
    run.started_at = run.started_at or run.completed_at
    run.save()
    run_ended.publish(run)
