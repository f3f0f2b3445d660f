"""Starting replays, and counting the failed rows that are still open."""

from collections.abc import Iterable, Mapping

from django.core.exceptions import ValidationError

from apps.dataflows.models import Dataflow, Run
from apps.dataflows.plans import plan_of
from apps.dataflows.queueing import queue_run
from apps.dataflows.replaying import open_files_of, origins
from apps.datasets.replays import count_rows, open_files, plan_for
from apps.orgs.actors import Actor
from apps.orgs.permissions import Permission
from apps.sources.accounts import source_errors
from apps.sources.uploads import as_input, discard_uploads, store_file
from forebay.engine.corrections import Corrections, read_corrections


def open_rows(subject: Run | Dataflow) -> int:
    """Failed rows that have not been replayed, replaced or reverted, and have not expired."""
    if isinstance(subject, Dataflow):
        return count_rows(open_files_of(subject))
    return count_rows(open_files().filter(batch__in=[batch.origin for batch in subject.batches]))


def replay_run(run: Run, *, inline: bool = False, actor: Actor) -> Run:
    """Takes a run's open rows through today's mapping and schema."""
    if run.status != Run.Status.SUCCESS and not run.is_stream:
        raise ValidationError("Only a successful run has rows to replay. Retry a failed one.")
    # A run with no batch has no rows, and must not be taken to mean all of them.
    chosen = [batch.origin.pk for batch in run.batches] or [0]
    return _start(_new(run.dataflow, actor, replayed_batches=chosen), None, inline, actor)


def replay_dataflow(dataflow: Dataflow, *, actor: Actor) -> Run:
    return _start(_new(dataflow, actor), None, False, actor)


def upload_corrections(
    dataflow: Dataflow, name: str, chunks: Iterable[bytes], *, inline: bool = False, actor: Actor
) -> Run:
    """Replays the rows of a corrected download, and no others."""
    run = _new(dataflow, actor, is_correction=True)
    run.corrections = store_file(dataflow.sandbox, name, chunks)
    try:
        with source_errors():
            corrections = read_corrections(as_input(run.corrections))
        return _start(run, corrections, inline, actor)
    except ValidationError:
        discard_uploads([run.corrections])
        raise


def retry_replay(run: Run, *, actor: Actor) -> Run:
    if run.is_correction:
        raise ValidationError("Upload the corrected file again.")
    again = _new(run.dataflow, actor, replayed_batches=run.replayed_batches, retry_of=run)
    return _start(again, None, False, actor)


def _new(dataflow: Dataflow, actor: Actor, **fields: object) -> Run:
    actor.require(Permission.MANAGE_SOURCES, dataflow.sandbox)
    dataflow = Dataflow.objects.get(pk=dataflow.pk)
    if dataflow.is_draft:
        raise ValidationError("A draft has no failed rows.")
    return Run(sandbox=dataflow.sandbox, dataflow=dataflow, is_replay=True, **fields)


def _start(
    run: Run, corrections: Mapping[str, Corrections] | None, inline: bool, actor: Actor
) -> Run:
    # Refused here if it can be, rather than as a failed run.
    with source_errors():
        plan = plan_of(run.dataflow)
        for origin in origins(run, corrections):
            plan_for(origin, plan)
    return queue_run(run, inline=inline, actor=actor)
