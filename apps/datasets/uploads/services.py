"""Opens, completes, ends and replays uploaded batches."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.datasets.batches import fail_batch, open_batch
from apps.datasets.models import Batch, BatchInput, BatchUpload, Dataset
from apps.datasets.replays import count_rows, open_files, open_replay
from apps.datasets.schemas import refusals
from apps.datasets.uploads import files
from apps.datasets.uploads.jobs import LandUpload, close
from apps.datasets.uploads.plans import Rules, plan_of_replay
from apps.jobs.services import cancel, enqueue
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change
from apps.orgs.permissions import Permission
from forebay.engine.errors import Code, DefinitionError, LoadError
from forebay.engine.formats.base import Format, Input
from forebay.engine.formats.preview import Preview, preview
from forebay.engine.plan import Plan
from forebay.engine.prep.mapping import check_mapping

Status = Batch.Status


@transaction.atomic
def create_batch(
    dataset: Dataset,
    format: Format,
    *,
    rules: Rules | None = None,
    threshold: Decimal | None = None,
    diagnostics: bool = True,
    tags: dict[str, list[str]] | None = None,
    predecessors: Sequence[Batch] = (),
    actor: Actor,
) -> Batch:
    """With no `rules`, fields match by name. It replaces its `predecessors` if it succeeds."""
    actor.require(Permission.MANAGE_DATASETS, dataset.sandbox)
    if rules is not None:
        with refusals("rules"):
            check_mapping(rules, dataset.schema.root)
    for earlier in predecessors:
        if why := _irreplaceable(earlier, dataset):
            raise ValidationError({"predecessors": f"The batch {earlier} {why}."})
    # Rows are never set aside without a way to see them.
    plan = Plan(dataset.schema.document, rules or [], format, diagnostics or bool(threshold))
    batch = open_batch(dataset, plan, threshold or None, [])
    batch.status, batch.tags = Status.LOADING, tags or {}
    _stamp(batch, actor, "Create")
    BatchUpload.objects.create(
        sandbox=batch.sandbox,
        batch=batch,
        is_mapped=bool(rules),
        predecessors=sorted({earlier.pk for earlier in predecessors}),
    )
    return batch


def _irreplaceable(earlier: Batch, dataset: Dataset) -> str:
    if earlier.dataset_id != dataset.pk:
        return "is of another dataset"
    if earlier.replays_id or not is_uploaded(earlier):
        return "was not uploaded. Revert it instead"
    return "" if earlier.status == Status.SUCCESS else f"is {earlier.status}, not successful"


def is_uploaded(batch: Batch) -> bool:
    return BatchUpload.objects.filter(batch=batch).exists()


def _stamp(batch: Batch, actor: Actor, action: str) -> None:
    batch.created_by = batch.updated_by = actor.user
    batch.created_client = batch.updated_client = actor.client
    batch.save()
    log_change(actor, action, batch)


@transaction.atomic
def complete_batch(batch: Batch, *, actor: Actor) -> None:
    """Queues its landing. Once that is done, a repeated call changes nothing."""
    actor.require(Permission.MANAGE_DATASETS, batch.sandbox)
    if files.upload_of(batch, lock=True).started_at and batch.status != Status.ABORTED:
        return
    upload = files.open_upload(batch, actor)
    if unfinished := upload.files.filter(is_complete=False).first():
        raise ValidationError(f"The file {unfinished} is not complete. COMPLETE it first.")
    if not (inputs := files.inputs_of(batch)):
        raise ValidationError("This batch has no files. Upload one, or abort it.")
    BatchInput.objects.bulk_create(
        BatchInput(sandbox=batch.sandbox, batch=batch, number=n, path=each.path, size=each.size)
        for n, each in enumerate(inputs)
    )
    batch.input_files, batch.input_bytes = len(inputs), sum(each.size for each in inputs)
    batch.status = Status.STAGING
    batch.save()
    log_change(actor, "Complete", batch)
    _queue(upload)


def _queue(upload: BatchUpload) -> None:
    upload.job = enqueue(LandUpload, upload.batch_id, sandbox_id=upload.sandbox_id)
    upload.started_at = timezone.now()
    upload.save()


def abort_batch(batch: Batch, *, as_failed: bool = False, actor: Actor) -> None:
    """Stops it at any time before its end. Nothing of it is stored."""
    actor.require(Permission.MANAGE_DATASETS, batch.sandbox)
    parts = []
    with transaction.atomic():
        upload = files.upload_of(batch, lock=True)
        if upload.job_id:
            cancel(upload.job_id)
            batch.refresh_from_db()  # Its commit may have come first.
        if batch.status == (Status.FAILED if as_failed else Status.ABORTED):
            return
        if batch.completed_at:
            raise ValidationError(f"This batch has ended: its status is {batch.status}.")
        if as_failed:
            fail_batch(batch, Code.INTERRUPTED, "Its sender marked this batch as failed.")
        else:
            parts = close(batch, Status.ABORTED)
        log_change(actor, "Fail" if as_failed else "Abort", batch)
    files.discard(parts)


def preview_batch(batch: Batch, format: Format, limit: int, *, actor: Actor) -> Preview:
    """The start of an open batch's first file, as it was written."""
    files.open_upload(batch, actor)
    if not (inputs := files.inputs_of(batch)):
        raise ValidationError("This batch has no complete file yet.")
    return preview(inputs[0], replace(format, rejects_unknown=False), limit)


def open_rows(batch: Batch) -> int:
    return count_rows(open_files().filter(batch=batch.origin))


@transaction.atomic
def replay_batch(batch: Batch, rules: Rules | None, *, actor: Actor) -> Batch:
    """Takes its open failed rows through today's schema and, if it had a mapping, `rules`."""
    actor.require(Permission.MANAGE_DATASETS, batch.sandbox)
    origin = batch.origin
    is_mapped = files.upload_of(origin, lock=True).is_mapped
    if waiting := Batch.objects.filter(replays=origin, completed_at=None).first():
        return waiting
    if origin.status != Status.SUCCESS:
        raise ValidationError(
            "Only a successful batch has rows to replay. Send a failed one again."
        )
    if not open_rows(origin):
        raise ValidationError("This batch has no open failed rows.")
    try:
        today = plan_of_replay(origin, (rules or origin.mapping) if is_mapped else None)
        replay = open_replay(origin, today)
    except (DefinitionError, LoadError) as error:
        raise ValidationError(str(error)) from error
    _stamp(replay, actor, "Replay")
    _queue(BatchUpload(sandbox=replay.sandbox, batch=replay, is_mapped=is_mapped))
    return replay


def failed_input(batch: Batch, path: str, *, actor: Actor) -> Input | None:
    """A file of a failed upload, while it is kept. Nothing in it is masked."""
    actor.require(Permission.VIEW_DATASETS, batch.sandbox)
    actor.require(Permission.UNMASK, batch.sandbox)
    kept = files.inputs_of(batch) if batch.status == Status.FAILED else []
    if found := next((each for each in kept if each.path == path), None):
        log_change(actor, "Reveal", batch, "Read an input file, with nothing masked")
    return found
