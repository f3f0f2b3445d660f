"""Uploaded files, which are kept only until a run has loaded them."""

import uuid
from collections.abc import Iterable
from datetime import timedelta

import xxhash
from django.core.exceptions import ValidationError
from django.db import transaction

from apps.datasets.installation import get_lake, writable_lake
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.models import Sandbox
from apps.orgs.permissions import Permission
from apps.sources.accounts import source_errors
from apps.sources.models import Account, Selection, Upload
from forebay.connectors.upload import UploadConnector
from forebay.engine.formats.base import Input

# How long an upload waits for a run that succeeds.
UPLOAD_LIFETIME = timedelta(days=7)


@transaction.atomic
def create_upload_selection(sandbox: Sandbox, *, actor: Actor) -> Selection:
    """An empty place for one dataflow's uploads."""
    actor.require(Permission.MANAGE_SOURCES, sandbox)
    account = Account.objects.filter(kind=Account.UPLOAD).first()
    if not account:
        account = Account(sandbox=sandbox, kind=Account.UPLOAD, name="Uploads")
        save_change(actor, account)
    selection = Selection(sandbox=sandbox, account=account, path="/")
    save_change(actor, selection)
    return selection


def store_upload(
    selection: Selection, name: str, chunks: Iterable[bytes], *, actor: Actor
) -> Upload:
    """Adds a file to a selection, in place of a waiting one of the same name."""
    actor.require(Permission.MANAGE_SOURCES, selection.sandbox)
    if not (selection.is_upload or selection.is_stream):
        raise ValidationError("This dataflow reads from an account, so it takes no uploads.")
    upload = store_file(selection.sandbox, name, chunks)
    with transaction.atomic():
        earlier = list(selection.uploads.filter(name=name))
        selection.uploads.filter(name=name).update(selection=None)
        upload.selection = selection
        upload.save()
        log_change(actor, "Create", upload)
    with source_errors():
        discard_uploads(earlier)
    return upload


def store_file(sandbox: Sandbox, name: str, chunks: Iterable[bytes]) -> Upload:
    """An upload of no selection, which the sweeper takes within hours."""
    upload = Upload(sandbox=sandbox, name=name, key=f"{sandbox.pk}/uploads/{uuid.uuid4().hex}")
    upload.full_clean()
    digest = xxhash.xxh3_128()
    with source_errors():
        lake = writable_lake()
        # Listed before it is written, so that the sweeper finds whatever a crash leaves.
        upload.save()
        try:
            with lake.create(upload.key) as file:
                for chunk in chunks:
                    file.write(chunk)
                    digest.update(chunk)
                    upload.size += len(chunk)
        except BaseException:
            discard_uploads([upload])
            raise
    upload.digest = digest.hexdigest()
    upload.save()
    return upload


def as_input(upload: Upload) -> Input:
    return UploadConnector(get_lake(), {upload.entry: upload.key}).as_input(upload.entry)


def discard_uploads(uploads: Iterable[Upload]) -> None:
    for upload in uploads:
        get_lake().delete(upload.key)
        upload.delete()
