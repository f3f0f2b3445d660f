"""A file that a page's script sends as the whole body, which goes straight to the lake."""

from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, UnreadablePostError

NAME_HEADER = "X-File-Name"


class StreamedFile(UploadedFile):  # type: ignore[type-arg]
    """It is read only once a view has let its sender in, and only once."""

    def __init__(self, request: HttpRequest) -> None:
        name = "".join(filter(str.isprintable, unquote(request.headers[NAME_HEADER])))
        super().__init__(name=name)
        self.request = request

    def chunks(self, chunk_size: int | None = None) -> Iterator[bytes]:
        received = 0
        with suppress(UnreadablePostError):
            while chunk := self.request.read(chunk_size or 2**20):
                received += len(chunk)
                yield chunk
        # A body that stops early just ends, and half a file would load as if it were whole.
        if str(received) != self.request.headers.get("X-File-Size"):
            raise ValidationError("The upload was cut short. Send it again.")

    def close(self) -> None:
        pass
