"""Replies that stream, with Range and HEAD."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO, Self

from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header
from rest_framework.request import Request

from apps.api.bodies import CHUNK
from apps.api.errors import Refusal
from apps.jobs.scope import Scope, current_scope, scope

BYTES, JSON_LINES = "application/octet-stream", "application/x-ndjson"

_RANGE = re.compile(r"bytes=(?:([0-9]{1,18})-([0-9]{1,18})?|-([0-9]{1,18}))")


@dataclass(frozen=True)
class Download:
    read_from: Callable[[int], Iterator[bytes]]
    content_type: str
    size: int | None = None
    name: str = ""

    @classmethod
    def of_file(
        cls, open_file: Callable[[], AbstractContextManager[IO[bytes]]], size: int, name: str = ""
    ) -> Self:
        def read_from(start: int) -> Iterator[bytes]:
            with open_file() as file:
                file.seek(start)
                yield from iter(lambda: file.read(CHUNK), b"")

        return cls(read_from, BYTES, size, name)

    @classmethod
    def of_chunks(cls, make: Callable[[], Iterator[bytes]], size: int, name: str) -> Self:
        """A file that is made as it is sent, the same each time."""
        return cls(lambda start: _after(make(), start), BYTES, size, name)

    @classmethod
    def of_lines(cls, make: Callable[[], Iterator[bytes]]) -> Self:
        """Content that is made as it is sent. HEAD and Range make it once more, to measure it."""
        return cls(lambda start: _after(make(), start), JSON_LINES)

    def respond(self, request: Request) -> HttpResponseBase:
        size, is_head = self.size, request.method == "HEAD"
        # HTTP lets a server ignore a range that it does not take, and send everything.
        asked = _RANGE.fullmatch(request.headers.get("Range", ""))
        if size is None and (asked or is_head):
            size = sum(map(len, self.read_from(0)))
        headers = {"Content-Type": self.content_type, "Accept-Ranges": "bytes"}
        if self.name:
            headers["Content-Disposition"] = str(content_disposition_header(True, self.name))
        start, length, status = 0, size, 200
        if asked and size is not None:
            first, last, tail = asked.groups()
            start = max(size - int(tail), 0) if tail else int(first)
            end = min(int(last) + 1, size) if last else size
            if start >= end:
                whole = {"Content-Range": f"bytes */{size}"}
                raise Refusal(416, f"Range: The file has {size:,} bytes.", headers=whole)
            length, status = end - start, 206
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        if length is not None:
            headers["Content-Length"] = str(length)
        if is_head:
            return HttpResponse(status=status, headers=headers)
        chunks = self.read_from(start)
        # Read now, so that a file that cannot be opened is an error and not an empty success.
        content = _send(next(chunks, b""), chunks, length, current_scope())
        return StreamingHttpResponse(content, status=status, headers=headers)


def _after(chunks: Iterator[bytes], start: int) -> Iterator[bytes]:
    for chunk in chunks:
        if start < len(chunk):
            yield chunk[start:]
        start = max(start - len(chunk), 0)


def _send(
    chunk: bytes | None, rest: Iterator[bytes], left: int | None, sandbox: Scope
) -> Iterator[bytes]:
    while chunk is not None:
        yield chunk[:left]
        if left is not None and (left := left - len(chunk)) <= 0:
            return
        # The server asks for each chunk after the request's own scope has ended.
        with scope(sandbox):
            chunk = next(rest, None)
