from datetime import timedelta

from django.db.models import F, Q
from django.utils import timezone

from apps.datasets.installation import writable_lake
from apps.datasets.models import DataFile, StagingFolder
from apps.datasets.models.batches import DIAGNOSTICS_LIFETIME
from apps.datasets.tables import Change, apply, commit
from apps.jobs.kinds import JobKind
from apps.jobs.lease import Lease
from apps.jobs.scope import every_sandbox


class SweepLake(JobKind):
    """Deletes what no table needs: expired failed rows, removed files and dead attempts' files."""

    name = "datasets.sweep"
    every = timedelta(minutes=5)
    is_errand = True

    def run(self, lease: Lease) -> None:
        # The lake is swept for every sandbox at once.
        with every_sandbox():
            lake = writable_lake()
            expire_failed_rows()
            for folder in StagingFolder.objects.exclude(job__lease=F("lease")):
                lake.delete_folder(folder.key)
                folder.delete()
            removed = DataFile.objects.filter(kept_until__lte=timezone.now())
            # Marked first, so that a revert cannot restore a file as it is deleted.
            removed.update(is_swept=True)
            for file in removed.filter(is_swept=True):
                lease.touch()
                lake.delete(file.key)
                file.delete()


def expire_failed_rows() -> None:
    now = timezone.now()
    expired = DataFile.objects.filter(batch__completed_at__lt=now - DIAGNOSTICS_LIFETIME).filter(
        Q(table=F("batch__dataset__quarantine")) | Q(table=F("batch__dataset__warned"))
    )
    if expired.filter(removed_in=None).exists():
        with commit():
            for file in expired.filter(removed_in=None):
                apply(Change(file.table, remove=[file]))
    expired.filter(kept_until__gt=now).update(kept_until=now)
