"""Takes a batch back out of its dataset."""

from django.core.exceptions import ValidationError
from django.db.models import Q

from apps.datasets.models import Batch, BatchInput, DataFile
from apps.datasets.tables import Change, apply, commit
from apps.jobs.events import Event
from apps.orgs.actors import Actor
from apps.orgs.audit import save_change
from apps.orgs.permissions import Permission

batch_reverted: Event[Batch] = Event()


def revert_refusal(batch: Batch) -> str:
    """Why the batch cannot be reverted, or "" if it can."""
    if batch.status != Batch.Status.SUCCESS:
        return "Only a successful batch can be reverted."
    dataset = batch.dataset
    replaced = DataFile.objects.filter(replaced_by=batch, is_swept=False)
    if batch.replaced_files or replaced.exists():
        later = dataset.batches.filter(
            status=Batch.Status.SUCCESS, completed_at__gt=batch.completed_at
        )
        if later.exclude(replays=batch).exists():
            return "This batch replaced earlier rows, so revert the batches after it first."
        took_records = batch.replaced_rows and not batch.replays_id
        needed = replaced.filter(table=dataset.table) if took_records else replaced
        if needed.count() < batch.replaced_files:
            return "This batch replaced earlier rows, which are no longer kept."
    return ""


def revert_batch(batch: Batch, *, reload_source: bool, actor: Actor) -> None:
    """With `reload_source`, its dataflow's next run takes the same files again.

    Its replays go with it. Reverting a replay opens its rows again.
    """
    actor.require(Permission.MANAGE_DATASETS, batch.sandbox)
    dataset = batch.dataset
    with commit():
        batch.refresh_from_db()
        if refusal := revert_refusal(batch):
            raise ValidationError(refusal)
        for table in (dataset.table, dataset.quarantine, dataset.warned):
            own = table.live_files.filter(Q(batch=batch) | Q(written_by=batch))
            # Rows of a batch that was itself reverted since must stay gone.
            replaced = table.files.filter(
                replaced_by=batch, is_swept=False, batch__status=Batch.Status.SUCCESS
            )
            apply(Change(table, remove=list(own), restore=list(replaced)))
        BatchInput.objects.filter(replaced_by=batch).update(replaced_by=None)
        replays = dataset.batches.filter(replays=batch, status=Batch.Status.SUCCESS)
        replays.update(status=Batch.Status.INACTIVE)
        batch.status, batch.reload_source = Batch.Status.INACTIVE, reload_source
        save_change(actor, batch, "Revert", "Source to be loaded again" if reload_source else "")
        batch_reverted.publish(batch)
