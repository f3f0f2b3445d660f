"""Carries out a run that loads files."""

from dataclasses import replace

from django.db import transaction

from apps.dataflows import execution
from apps.dataflows.ledger import Intake, plan_intake, record_loaded
from apps.dataflows.models import Dataflow, Run
from apps.dataflows.plans import extend, extension_for, has_baseline, plan_of
from apps.datasets.batches import landing, open_batch
from apps.datasets.models import Batch
from apps.datasets.verdict import is_over_threshold
from apps.jobs.lease import Lease
from apps.sources.selections import connector_of
from apps.sources.uploads import discard_uploads
from forebay.connectors.base import FileConnector


def load_files(run: Run, lease: Lease) -> None:
    selection = run.dataflow.selection
    connector = connector_of(selection)
    intake = plan_intake(run, connector, lease.touch)
    intake.report_to(run)
    if intake.files:
        _load(run, connector, intake, lease)
    else:
        execution.end_with_nothing(run, lease)
    if run.status == Run.Status.SUCCESS and selection.is_upload:
        done = {*intake.files, *intake.already_loaded, *intake.set_aside}
        discard_uploads(each for each in selection.uploads.all() if each.entry in done)


def _load(run: Run, connector: FileConnector, intake: Intake, lease: Lease) -> None:
    dataflow = run.dataflow
    inputs = [connector.as_input(entry) for entry in intake.files]
    plan, threshold = plan_of(dataflow), dataflow.error_threshold
    if run.accepted_rate is not None:
        plan, threshold = replace(plan, diagnostics=True), run.accepted_rate
    if extension := extension_for(dataflow, plan, inputs, lease.touch):
        plan = extension.of_plan(plan)
    with transaction.atomic():
        lease.hold()
        batch = open_batch(dataflow.dataset, plan, threshold, list(intake.files))
        execution.attach(run, batch)
    intake.require_decision()

    def prepare() -> None:
        if extension:
            extend(dataflow, extension)
            run.added_columns = extension.columns

    progress = execution.run_reporter(run, lease)
    with landing(
        batch, inputs, lease, replaces=intake.replaces, progress=progress, prepare=prepare
    ) as outcome:
        vars(run).update(batch.counts, bytes_read=batch.input_bytes)
        execution.note_drift(run, dataflow, plan, outcome)
        if batch.status == Batch.Status.FAILED:
            _refuse(run, batch)
            return
        if not has_baseline(dataflow):
            # What the source had when the mapping was written was left out on purpose.
            known = [*dataflow.known_columns, *_first_seen(dataflow, run.new_columns)]
            Dataflow.objects.filter(pk=dataflow.pk).update(known_columns=known)
        record_loaded(dataflow, intake, batch)
        execution.end(run, Run.Status.SUCCESS)


def _first_seen(dataflow: Dataflow, new: list[str]) -> list[str]:
    """A header shows every column at once, so there a column that was not seen is really new."""
    is_nested = dataflow.selection.format.kind in ("json", "parquet")
    return new if is_nested or not dataflow.known_columns else []


def _refuse(run: Run, batch: Batch) -> None:
    run.blocked_by = {
        source.path: source.version
        for source in batch.inputs.all()
        if is_over_threshold(source, batch.error_threshold)
    }
    run.failed_step = Run.Step.PROMOTION
    execution.end(run, Run.Status.FAILED)
