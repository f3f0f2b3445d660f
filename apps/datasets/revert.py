"""Takes a batch back out of its dataset."""

from django.core.exceptions import ValidationError

from apps.datasets.models import Batch, BatchInput, DataFile
from apps.datasets.tables import Change, apply, commit
from apps.orgs.actors import Actor
from apps.orgs.audit import save_change
from apps.orgs.permissions import Permission


def revert_refusal(batch: Batch) -> str:
    """Why the batch cannot be reverted, or "" if it can."""
    if batch.status != Batch.Status.SUCCESS:
        return "Only a successful batch can be reverted."
    if batch.replaced_files:
        live = batch.dataset.batches.filter(status=Batch.Status.SUCCESS)
        if live.filter(completed_at__gt=batch.completed_at).exists():
            return "This batch replaced earlier rows, so revert the batches after it first."
        kept = DataFile.objects.filter(replaced_by=batch, is_swept=False)
        if kept.count() < batch.replaced_files:
            return "This batch replaced earlier rows, which are no longer kept."
    return ""


def revert_batch(batch: Batch, *, reload_source: bool, actor: Actor) -> None:
    """With `reload_source`, its dataflow's next run takes the same files again."""
    actor.require(Permission.MANAGE_DATASETS, batch.sandbox)
    dataset = batch.dataset
    with commit():
        batch.refresh_from_db()
        if refusal := revert_refusal(batch):
            raise ValidationError(refusal)
        live = dataset.table.live_files
        own = live.filter(batch=batch) | live.filter(written_by=batch)
        # Rows of a batch that was itself reverted since must stay gone.
        replaced = dataset.table.files.filter(replaced_by=batch, batch__status=Batch.Status.SUCCESS)
        apply(Change(dataset.table, remove=list(own), restore=list(replaced)))
        failed_rows = dataset.quarantine.live_files.filter(batch=batch)
        apply(Change(dataset.quarantine, remove=list(failed_rows)))
        BatchInput.objects.filter(replaced_by=batch).update(replaced_by=None)
        batch.status, batch.reload_source = Batch.Status.INACTIVE, reload_source
        save_change(actor, batch, "Revert", "Source to be loaded again" if reload_source else "")
