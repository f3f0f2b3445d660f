"""Starting runs, and the ways past a failed one."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import MAXYEAR, MINYEAR, datetime
from decimal import ROUND_UP, Decimal

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.timezone import is_naive

from apps.dataflows.jobs import ExecuteDryRun
from apps.dataflows.models import Dataflow, DryRun, LedgerEntry, Run
from apps.dataflows.plans import plan_of, with_settings
from apps.dataflows.queueing import queue_run, require_enabled
from apps.dataflows.replays import retry_replay
from apps.dataflows.selectors import active_runs
from apps.jobs.services import enqueue
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.permissions import Permission
from apps.sources.accounts import connect, source_errors
from apps.sources.uploads import discard_uploads, store_upload
from forebay.connectors.tables import TableConnector
from forebay.engine.errors import Code
from forebay.engine.plan import Plan
from forebay.engine.sql_types import SqlKind

# What a run was asked to do, which a retry repeats.
_ASKED = (
    *("paths", "accepted_rate", "asked_from", "asked_until"),
    *("is_resync", "is_reconciliation", "allows_empty"),
)


def start_run(
    dataflow: Dataflow,
    *,
    paths: Sequence[str] = (),
    accepted_rate: Decimal | None = None,
    asked_from: datetime | None = None,
    asked_until: datetime | None = None,
    is_resync: bool = False,
    is_reconciliation: bool = False,
    allows_empty: bool = False,
    inline: bool = False,
    actor: Actor,
) -> Run:
    """Queues a run over whatever is new, unless asked for more. Runs of a dataflow take turns."""
    run = Run(
        sandbox=dataflow.sandbox,
        dataflow=dataflow,
        paths=list(paths),
        accepted_rate=accepted_rate,
        asked_from=asked_from,
        asked_until=asked_until,
        is_resync=is_resync,
        is_reconciliation=is_reconciliation,
        allows_empty=allows_empty,
    )
    return _start(run, inline, actor)


def _start(run: Run, inline: bool, actor: Actor) -> Run:
    actor.require(Permission.MANAGE_SOURCES, run.sandbox)
    selection = run.dataflow.selection
    if run.is_resync and selection.is_upload:
        raise ValidationError("Uploads are not kept, so they cannot be resynced.")
    if run.is_reconciliation and not selection.is_table:
        raise ValidationError("Only a table can be reconciled.")
    if has_window := bool(run.asked_from or run.asked_until):
        _check_window(run)
    notes = {
        f"Accepted up to {run.accepted_rate}% bad rows": run.accepted_rate is not None,
        f"Window from {run.asked_from or 'the start'} until {run.asked_until or 'now'}": has_window,
        "Resync": run.is_resync,
        "Reconciliation": run.is_reconciliation,
        "Confirmed that it may leave no rows": run.allows_empty,
    }
    detail = ". ".join(note for note, applies in notes.items() if applies)
    return queue_run(run, inline=inline, detail=detail, actor=actor)


def _check_window(run: Run) -> None:
    dataflow, selection = run.dataflow, run.dataflow.selection
    if any(end and is_naive(end) for end in (run.asked_from, run.asked_until)):
        raise ValidationError("A window's start and end need a time zone.")
    # In another zone, such a time may be off the calendar.
    if any(end and end.year in (MINYEAR, MAXYEAR) for end in (run.asked_from, run.asked_until)):
        raise ValidationError("A window takes years from 2 to 9998. For an open end, leave it out.")
    if run.asked_from and run.asked_until and run.asked_from >= run.asked_until:
        raise ValidationError("A window must start before it ends.")
    if dataflow.is_reload or run.is_resync or run.is_reconciliation:
        raise ValidationError(
            "A reload, a resync and a reconciliation read the whole source, so they take no window."
        )
    # A retry's window has passed this, and its source may be away for now.
    if selection.is_table and not run.retry_of and not _has_timed_delta(dataflow):
        raise ValidationError("A window on a table needs a delta column of dates or times.")


def _has_timed_delta(dataflow: Dataflow) -> bool:
    if not dataflow.delta_column:
        return False
    with source_errors():
        connector = connect(dataflow.selection.account)
        assert isinstance(connector, TableConnector)
        with connector.snapshot() as snapshot:
            columns = snapshot.describe(dataflow.selection.path).columns
    timed = [each.name for each in columns if each.can_be_delta and each.kind != SqlKind.INTEGER]
    return dataflow.delta_column in timed


def _repeat(run: Run, actor: Actor, **changes: object) -> Run:
    asked = {name: getattr(run, name) for name in _ASKED} | changes
    again = Run(sandbox=run.sandbox, dataflow=run.dataflow, retry_of=run, **asked)
    return _start(again, False, actor)


def upload_and_run(dataflow: Dataflow, name: str, chunks: Iterable[bytes], *, actor: Actor) -> Run:
    _require_idle(dataflow, name, actor)
    require_enabled(dataflow)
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
    is_busy = active_runs().filter(dataflow=dataflow).exists()
    if is_busy and dataflow.selection.uploads.filter(name=upload).exists():
        raise ValidationError(
            f"An earlier {upload} is still being loaded. Wait for its run to end."
        )


def retry_run(run: Run, *, actor: Actor) -> Run:
    """A new run, with today's settings. It loads nothing that has been loaded since."""
    if run.status not in (Run.Status.FAILED, Run.Status.CANCELLED):
        raise ValidationError("Only a failed or cancelled run can be retried.")
    return retry_replay(run, actor=actor) if run.is_replay else _repeat(run, actor)


def can_confirm_empty(run: Run) -> bool:
    return run.status == Run.Status.FAILED and run.errors[0]["code"] == Code.EMPTY_RELOAD


def confirm_empty(run: Run, *, actor: Actor) -> Run:
    """Repeats a reload that found no rows, and lets it leave the dataflow with none."""
    if not can_confirm_empty(run):
        raise ValidationError("Only a run that failed for finding no rows can be confirmed.")
    return _repeat(run, actor, allows_empty=True)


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
    """Loads a failed run's data again, allowing the share of bad rows that it found."""
    if not can_accept(run):
        raise ValidationError("Only a run that failed with some good rows can be accepted.")
    rate = (Decimal(100 * run.rejected) / run.failed).quantize(Decimal("0.01"), ROUND_UP)
    paths = [source.path for batch in run.batches for source in batch.inputs.all()]
    is_table = run.dataflow.selection.is_table
    return _repeat(run, actor, paths=[] if is_table else paths, accepted_rate=rate)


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
