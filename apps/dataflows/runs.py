"""Starting runs, and the ways past a failed one."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from decimal import ROUND_UP, Decimal

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.dataflows.jobs import ExecuteDryRun, ExecuteRun
from apps.dataflows.models import Dataflow, DryRun, LedgerEntry, Run
from apps.dataflows.plans import plan_of, with_settings
from apps.dataflows.replays import retry_replay
from apps.jobs.services import enqueue
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.permissions import Permission
from apps.sources.accounts import source_errors
from apps.sources.uploads import discard_uploads, store_upload
from forebay.engine.plan import Plan


@transaction.atomic
def start_run(
    dataflow: Dataflow,
    *,
    paths: Sequence[str] = (),
    accepted_rate: Decimal | None = None,
    inline: bool = False,
    actor: Actor,
) -> Run:
    """Queues a run over whatever is new. Runs of one dataflow take turns."""
    actor.require(Permission.MANAGE_SOURCES, dataflow.sandbox)
    if dataflow.is_draft:
        raise ValidationError("Finish this dataflow before running it.")
    run = Run(
        sandbox=dataflow.sandbox, dataflow=dataflow, paths=list(paths), accepted_rate=accepted_rate
    )
    detail = "" if accepted_rate is None else f"Accepted up to {accepted_rate}% bad rows"
    save_change(actor, run, detail=detail)
    run.job = enqueue(ExecuteRun, run.pk, sandbox_id=run.sandbox_id, inline=inline)
    run.save()
    return run


def upload_and_run(dataflow: Dataflow, name: str, chunks: Iterable[bytes], *, actor: Actor) -> Run:
    _require_idle(dataflow, name, actor)
    store_upload(dataflow.selection, name, chunks, actor=actor)
    return start_run(dataflow, paths=[name], actor=actor)


def upload_and_try(
    dataflow: Dataflow, name: str, chunks: Iterable[bytes], *, actor: Actor
) -> DryRun:
    """The file then waits for a run."""
    _require_idle(dataflow, name, actor)
    store_upload(dataflow.selection, name, chunks, actor=actor)
    return start_dry_run(dataflow, actor=actor)


def withdraw_upload(dataflow: Dataflow, name: str, *, actor: Actor) -> None:
    """Discards a waiting file, and the dry run that may have counted it."""
    _require_idle(dataflow, name, actor)
    for upload in dataflow.selection.uploads.filter(name=name):
        log_change(actor, "Delete", upload)
        DryRun.objects.filter(dataflow=dataflow).delete()
        with source_errors():
            discard_uploads([upload])


def _require_idle(dataflow: Dataflow, upload: str, actor: Actor) -> None:
    actor.require(Permission.MANAGE_SOURCES, dataflow.sandbox)
    if "\0" in upload:
        raise ValidationError("A file's name cannot hold a NUL character.")
    is_busy = dataflow.runs.filter(status__in=[Run.Status.QUEUED, Run.Status.RUNNING]).exists()
    if is_busy and dataflow.selection.uploads.filter(name=upload).exists():
        raise ValidationError(
            f"An earlier {upload} is still being loaded. Wait for its run to end."
        )


def retry_run(run: Run, *, actor: Actor) -> Run:
    """A new run, with today's settings. It loads nothing that has been loaded since."""
    if run.status != Run.Status.FAILED:
        raise ValidationError("Only a failed run can be retried.")
    if run.is_replay:
        return retry_replay(run, actor=actor)
    return start_run(run.dataflow, paths=run.paths, actor=actor)


@transaction.atomic
def start_dry_run(dataflow: Dataflow, plan: Plan | None = None, *, actor: Actor) -> DryRun:
    """A draft gives the schema, mapping and format that it would be published with."""
    actor.require(Permission.MANAGE_SOURCES, dataflow.sandbox)
    if not plan and dataflow.is_draft:
        raise ValidationError("Map this dataflow before trying it.")
    with source_errors():
        plan = with_settings(plan, dataflow) if plan else plan_of(dataflow)
    DryRun.objects.filter(dataflow=dataflow).delete()
    report = DryRun(sandbox=dataflow.sandbox, dataflow=dataflow, **asdict(plan))
    save_change(actor, report)
    enqueue(ExecuteDryRun, report.pk, sandbox_id=report.sandbox_id)
    return report


def can_accept(run: Run) -> bool:
    return run.status == Run.Status.FAILED and 0 < run.rejected < run.failed


def accept_run(run: Run, *, actor: Actor) -> Run:
    """Loads a failed run's files again, allowing the share of bad rows that it found."""
    if not can_accept(run):
        raise ValidationError("Only a run that failed with some good rows can be accepted.")
    rate = (Decimal(100 * run.rejected) / run.failed).quantize(Decimal("0.01"), ROUND_UP)
    paths = [source.path for batch in run.batches for source in batch.inputs.all()]
    return start_run(run.dataflow, paths=paths, accepted_rate=rate, actor=actor)


@transaction.atomic
def set_aside(run: Run, path: str, *, actor: Actor) -> Run:
    """Leaves out the version of a file that blocked a run, and runs again without it."""
    actor.require(Permission.MANAGE_SOURCES, run.sandbox)
    if path not in run.blocked_by:
        raise ValidationError("That file did not block this run.")
    version = run.blocked_by[path]
    entry = LedgerEntry(
        sandbox=run.sandbox, dataflow=run.dataflow, path=path, version=version, digest=version
    )
    save_change(actor, entry, "Set aside")
    return retry_run(run, actor=actor)
