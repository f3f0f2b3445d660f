"""Reads a file that was sent in parts, which may have come in any order and may overlap."""

import io
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from heapq import heappop, heappush
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from forebay.engine.errors import Code, LoadError
from forebay.engine.lake import Lake, storage_errors


class Span(NamedTuple):
    """The bytes of the file from `start` up to `end`, which are at `offset` in a stored part."""

    start: int
    end: int
    key: str
    offset: int = 0


def lay_out(parts: Sequence[Span]) -> list[Span]:
    """Spans in order and without overlap. Of two parts that hold a byte, the later wins."""
    waiting = sorted(enumerate(parts), key=lambda each: each[1].start, reverse=True)
    begun: list[tuple[int, Span]] = []
    spans = []
    for start, end in pairwise(sorted({at for part in parts for at in (part.start, part.end)})):
        while waiting and waiting[-1][1].start <= start:
            number, part = waiting.pop()
            heappush(begun, (-number, part))
        while begun and begun[0][1].end <= start:
            heappop(begun)
        if begun:
            part = begun[0][1]
            spans.append(Span(start, end, part.key, start - part.start))
    return spans


def first_hole(spans: Iterable[Span], size: int) -> tuple[int, int] | None:
    """The first and last byte of the first stretch that no span holds."""
    reached = 0
    for span in spans:
        if span.start > reached:
            return reached, span.start - 1
        reached = span.end
    return (reached, size - 1) if reached < size else None


@contextmanager
def open_spans(lake: Lake, spans: Sequence[Span]) -> Iterator[BinaryIO]:
    """Of spans that leave no hole."""
    with io.BufferedReader(_Joined(lake, spans)) as file:
        yield file


class _Joined(io.RawIOBase):
    def __init__(self, lake: Lake, spans: Sequence[Span]) -> None:
        self._lake, self._spans, self._at = lake, spans, 0
        self._ends = [span.end for span in spans]
        self._key = ""
        self._file: pa.NativeFile | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, max(self._ends, default=0))[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        if (number := bisect_right(self._ends, self._at)) == len(self._spans):
            return 0
        span = self._spans[number]
        if self._file is None or self._key != span.key:
            self._release()
            self._file, self._key = self._lake.open(span.key), span.key
        with storage_errors():
            self._file.seek(span.offset + self._at - span.start)
            count: int = self._file.readinto(memoryview(buffer)[: span.end - self._at])
        if not count:
            raise LoadError(Code.STORAGE, "An uploaded file is damaged. Send the batch again.")
        self._at += count
        return count

    def close(self) -> None:
        self._release()
        super().close()

    def _release(self) -> None:
        if self._file is not None:
            self._file.close()
