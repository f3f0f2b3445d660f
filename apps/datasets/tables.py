"""The one commit, through which every table gains and loses files."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from django.db import DatabaseError, transaction
from django.db.models import F
from django.utils import timezone

from apps.datasets.installation import mark_lake, writable_lake
from apps.datasets.models import Batch, DataFile, Installation, StagingFolder, Table
from apps.jobs.lease import Lease
from forebay.engine.errors import Code, LoadError

logger = logging.getLogger(__name__)

# Removed files stay this long, for readers that are under way and for a revert.
GRACE = timedelta(days=7)


@dataclass(frozen=True)
class Change:
    table: Table
    add: Sequence[DataFile] = ()
    remove: Sequence[DataFile] = ()
    restore: Sequence[DataFile] = ()
    replaced_by: Batch | None = None


@contextmanager
def staging(table: Table, lease: Lease) -> Iterator[str]:
    """A folder for an attempt's files, which is emptied unless that attempt commits."""
    lake = writable_lake()
    key = f"{table.sandbox_id}/tables/{table.pk}/{lease.token}"
    StagingFolder.objects.create(sandbox=table.sandbox, key=key, job=lease.job, lease=lease.token)
    try:
        yield key
    except BaseException:
        # Only the database knows whether a commit that raised took effect. If it cannot be
        # asked, the sweeper decides later.
        with suppress(DatabaseError, LoadError):
            if not DataFile.objects.filter(key__startswith=key).exists():
                lake.delete_folder(key)
                StagingFolder.objects.filter(key=key).delete()
        raise


@contextmanager
def commit(lease: Lease | None = None) -> Iterator[None]:
    """One transaction for files, counts, ledger and events. Commits take turns."""
    writable_lake()
    with transaction.atomic():
        Installation.objects.update(commits=F("commits") + 1)
        if lease:
            lease.finish()
            StagingFolder.objects.filter(job=lease.job, lease=lease.token).delete()
        yield
    try:
        mark_lake()
    except (LoadError, DatabaseError):
        # The commit stands. The next one brings the marker up to date.
        logger.warning("Could not mark the lake", exc_info=True)


def conflict() -> LoadError:
    message = "The dataset was changed by something else at the same time. Try again."
    return LoadError(Code.INTERRUPTED, message, passing=True)


def apply(change: Change) -> None:
    """Makes a table's next version. Call it inside `commit`."""
    gained = [*change.add, *change.restore]
    if not gained and not change.remove:
        return
    table = Table.objects.get(pk=change.table.pk)
    table.version += 1
    removed = sum(
        table.files.filter(pk=file.pk, removed_in=None).update(
            removed_in=table.version,
            kept_until=timezone.now() + GRACE,
            replaced_by=change.replaced_by,
        )
        for file in change.remove
    )
    restored = sum(
        table.files.filter(pk=file.pk, is_swept=False, removed_in__isnull=False).update(
            added_in=table.version, removed_in=None, kept_until=None, replaced_by=None
        )
        for file in change.restore
    )
    if (removed, restored) != (len(change.remove), len(change.restore)):
        raise conflict()
    for file in change.add:
        file.sandbox, file.table, file.added_in = change.table.sandbox, table, table.version
    DataFile.objects.bulk_create(change.add)
    table.rows += sum(file.rows for file in gained) - sum(file.rows for file in change.remove)
    table.size += sum(file.size for file in gained) - sum(file.size for file in change.remove)
    table.save()
