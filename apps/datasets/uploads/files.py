"""The files of an uploaded batch. They wait in the lake, in parts, until the batch has landed."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Prefetch, QuerySet, Sum
from django.utils import timezone

from apps.datasets.installation import get_lake, writable_lake
from apps.datasets.models import Batch, BatchUpload, UploadedFile, UploadedPart
from apps.orgs.actors import Actor
from apps.orgs.audit import log_change
from apps.orgs.permissions import Permission
from forebay.engine.errors import LoadError
from forebay.engine.formats.base import Input
from forebay.engine.formats.wrapped import NotWrapped, unwrapped
from forebay.engine.parts import Span, first_hole, lay_out, open_spans

MOST_FILES, MOST_PARTS, MOST_BYTES = 1500, 10_000, 100 * 2**30
MOST_PATH = 500


def upload_of(batch: Batch, *, lock: bool = False) -> BatchUpload:
    """The lock makes a sender's calls take turns. No commit takes it."""
    uploads = BatchUpload.objects.select_for_update() if lock else BatchUpload.objects.all()
    if not (upload := uploads.filter(batch=batch).first()):
        raise ValidationError("This batch is a dataflow's, so act on its run instead.")
    batch.refresh_from_db()
    return upload


def open_upload(batch: Batch, actor: Actor, *, lock: bool = False) -> BatchUpload:
    """Of a batch that still takes files."""
    actor.require(Permission.MANAGE_DATASETS, batch.sandbox)
    upload = upload_of(batch, lock=lock)
    if batch.status != Batch.Status.LOADING:
        raise ValidationError(f"This batch is no longer open: its status is {batch.status}.")
    if lock:
        upload.touched_at = timezone.now()
        upload.save()
    return upload


def put_file(batch: Batch, path: str, size: int, chunks: Iterable[bytes], *, actor: Actor) -> None:
    """A whole file, in place of any at that path."""
    _check_room(open_upload(batch, actor), path, size)
    with _received(batch, chunks) as sent, _plain(batch, sent) as part, transaction.atomic():
        upload = open_upload(batch, actor, lock=True)
        _check_room(upload, path, part.size)
        file, earlier = _emptied(upload, path)
        part.file, file.size, file.is_complete = file, part.size, True
        part.save()
        file.save()
        log_change(actor, "Upload", batch, f"{file.size:,} bytes")
    discard(earlier)


def start_file(batch: Batch, path: str, *, actor: Actor) -> UploadedFile:
    """An empty file that takes parts, in place of any at that path."""
    with transaction.atomic():
        upload = open_upload(batch, actor, lock=True)
        _check_room(upload, path, 0)
        file, earlier = _emptied(upload, path)
    discard(earlier)
    return file


def put_part(
    batch: Batch,
    path: str,
    span: range,
    total: int | None,
    chunks: Iterable[bytes],
    *,
    actor: Actor,
) -> UploadedFile:
    """`chunks` are the bytes at `span`. They take the place of any that were sent for it."""

    def target(upload: BatchUpload) -> UploadedFile:
        file = _started(upload, path)
        if file.is_complete:
            raise ValidationError("This file is complete. INITIALIZE it to send it again.")
        if None not in (total, file.size) and total != file.size:
            raise ValidationError({"range": f"An earlier part gave the size as {file.size}."})
        file.size = total or file.size
        if span.stop > (file.size or span.stop):
            raise ValidationError({"range": "The part ends after the file does."})
        if max(span.stop, file.size or 0) > MOST_BYTES:
            raise _too_large()
        others = file.parts.exclude(start=span.start, size=len(span))
        if others.count() >= MOST_PARTS:
            raise ValidationError(f"A file may have at most {MOST_PARTS:,} parts.")
        _check_room(upload, path, len(span) + _size(others))
        return file

    target(open_upload(batch, actor))
    with _received(batch, chunks) as part, transaction.atomic():
        file = target(open_upload(batch, actor, lock=True))
        earlier = _released(file.parts.filter(start=span.start, size=len(span)))
        part.file, part.start = file, span.start
        part.save()
        file.save()
    discard(earlier)
    return file


@transaction.atomic
def finish_file(batch: Batch, path: str, *, actor: Actor) -> UploadedFile:
    file = _started(open_upload(batch, actor, lock=True), path)
    if file.is_complete:
        return file
    if not (spans := _spans(file.parts.order_by("pk"))):
        raise ValidationError("No part of this file has been sent.")
    file.size, file.is_complete = file.size or spans[-1].end, True
    if hole := first_hole(spans, file.size):
        raise ValidationError(f"Bytes {hole[0]}-{hole[1]} of this file have not been sent.")
    if spans[-1].end > file.size:
        raise ValidationError("A part ends after the file does. INITIALIZE it and start again.")
    file.save()
    log_change(actor, "Upload", batch, f"{file.size:,} bytes")
    return file


def received_bytes(file: UploadedFile) -> int:
    return sum(span.end - span.start for span in _spans(file.parts.order_by("pk")))


def inputs_of(batch: Batch) -> list[Input]:
    """Its complete files that are still kept, in the order of their paths."""
    parts = Prefetch("parts", UploadedPart.objects.order_by("pk"))
    files = UploadedFile.objects.filter(upload__batch=batch, is_complete=True)
    return [
        Input(file.path, file.size or 0, partial(open_spans, get_lake(), _spans(file.parts.all())))
        for file in sorted(files.prefetch_related(parts), key=lambda file: file.path)
    ]


def release_files(batch: Batch) -> list[UploadedPart]:
    """Call it in a transaction, and `discard` the parts after it."""
    parts = _released(UploadedPart.objects.filter(file__upload__batch=batch))
    UploadedFile.objects.filter(upload__batch=batch).delete()
    return parts


def discard(parts: Iterable[UploadedPart]) -> None:
    """What cannot be deleted now is left to the sweeper."""
    with suppress(LoadError):
        for part in parts:
            get_lake().delete(part.key)
            UploadedPart.objects.filter(pk=part.pk).delete()


def _spans(parts: Iterable[UploadedPart]) -> list[Span]:
    return lay_out([Span(part.start, part.start + part.size, part.key) for part in parts])


def _started(upload: BatchUpload, path: str) -> UploadedFile:
    if not (file := upload.files.filter(path=path).first()):
        raise ValidationError("This batch has no such file. Start it with action=INITIALIZE.")
    return file


def _emptied(upload: BatchUpload, path: str) -> tuple[UploadedFile, list[UploadedPart]]:
    empty = {"size": None, "is_complete": False}
    file, _ = upload.files.update_or_create(defaults=empty, sandbox=upload.sandbox, path=path)
    return file, _released(file.parts.all())


def _released(parts: QuerySet[UploadedPart]) -> list[UploadedPart]:
    found = list(parts)
    parts.update(file=None)
    return found


def _size(parts: QuerySet[UploadedPart]) -> int:
    return int(parts.aggregate(size=Sum("size", default=0))["size"])


def _check_room(upload: BatchUpload, path: str, size: int) -> None:
    """For the file at that path to have that size."""
    if len(path) > MOST_PATH or not path.isprintable():
        raise ValidationError({"path": f"Use at most {MOST_PATH} printable characters."})
    others = upload.files.exclude(path=path)
    if others.count() >= MOST_FILES:
        raise ValidationError(f"A batch may have at most {MOST_FILES:,} files.")
    if size + _size(UploadedPart.objects.filter(file__in=others)) > MOST_BYTES:
        raise _too_large()


def _too_large() -> ValidationError:
    return ValidationError(f"A batch's files may have at most {MOST_BYTES:,} bytes in all.")


@contextmanager
def _received(batch: Batch, chunks: Iterable[bytes]) -> Iterator[UploadedPart]:
    """A durable part, which is deleted unless the block gives it to a file."""
    lake, key = writable_lake(), f"{batch.sandbox_id}/uploads/{uuid.uuid4().hex}"
    # Listed before it is written, so that the sweeper finds whatever a crash leaves.
    part = UploadedPart.objects.create(sandbox=batch.sandbox, key=key)
    try:
        with lake.create(key) as file:
            for chunk in chunks:
                file.write(chunk)
                part.size += len(chunk)
        yield part
    finally:
        discard(UploadedPart.objects.filter(pk=part.pk, file=None))


@contextmanager
def _plain(batch: Batch, sent: UploadedPart) -> Iterator[UploadedPart]:
    """The part itself or, if it is one JSON string, as aepp sends text, that string's content."""

    def content() -> Iterator[bytes]:
        with open_spans(get_lake(), _spans([sent])) as file:
            yield from unwrapped(iter(partial(file.read, 2**20), b""), batch.format["encoding"])

    try:
        for _ in content():
            pass
    except NotWrapped:
        yield sent
    else:
        with _received(batch, content()) as part:
            yield part
