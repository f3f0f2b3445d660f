"""Uploads batches through the services, with their sandbox in scope."""

from apps.datasets.uploads.files import put_file
from apps.datasets.uploads.services import complete_batch, create_batch
from forebay.engine.formats.base import Format
from tests.factories import finished, operator


def open_upload(dataset, *contents, kind="delimited", **options):
    batch = create_batch(dataset, Format(kind), actor=operator(), **options)
    for number, content in enumerate(contents):
        put_file(batch, f"file-{number}", len(content), [content], actor=operator())
    return batch


def upload(dataset, *contents, **options):
    batch = open_upload(dataset, *contents, **options)
    complete_batch(batch, actor=operator())
    return finished(batch)
