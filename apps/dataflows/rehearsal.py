"""Carries out a dry run: the whole input is judged, and nothing is stored."""

from collections.abc import Callable

from apps.dataflows import execution
from apps.dataflows.ledger import plan_intake
from apps.dataflows.models import Dataflow, DryRun, Run
from apps.dataflows.plans import extension_for
from apps.datasets.diagnostics import describe_errors
from apps.datasets.verdict import account_for
from apps.sources.selections import connector_of
from forebay.engine.load import dry_run
from forebay.engine.plan import Plan


def rehearse(
    report: DryRun,
    dataflow: Dataflow,
    plan: Plan,
    touch: Callable[[], None] = lambda: None,
    save: Callable[..., object] = lambda **_: None,
) -> None:
    """Fills in `report` as a run would be. Neither it nor the dataflow need be saved."""
    connector = connector_of(dataflow.selection)
    intake = plan_intake(Run(dataflow=dataflow), connector, touch)
    intake.report_to(report)
    report.status = DryRun.Status.SUCCESS
    if not intake.files:
        return
    inputs = [connector.as_input(entry) for entry in intake.files]
    report.input_files, report.input_bytes = len(inputs), sum(each.size for each in inputs)
    save(input_files=report.input_files, input_bytes=report.input_bytes)
    intake.require_decision()
    if extension := extension_for(dataflow, plan, inputs, touch):
        plan, report.added_columns = extension.of_plan(plan), extension.columns
    outcome, sample = dry_run(
        plan, dict(enumerate(inputs)), execution.reporter(report, touch, save)
    )
    if not account_for(report, outcome, dataflow.error_threshold, plan.diagnostics):
        report.status = DryRun.Status.FAILED
    execution.note_drift(report, dataflow, plan, outcome)
    report.bytes_read = report.input_bytes
    report.sample = [
        {
            "_filename": inputs[row.input].path,
            "_line": row.position,
            "_errors": describe_errors(row),
        }
        for row in sample
    ]
