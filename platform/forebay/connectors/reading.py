"""Makes a seekable file of a source that can read from any place in one."""

import io
from collections.abc import Callable
from typing import Any

from forebay.connectors.base import Entry, SourceError

# Puts the bytes from a position into a buffer, and says how many it put.
Fill = Callable[[int, memoryview], int]


class VersionReader(io.RawIOBase):
    """Exactly as many bytes as were listed, or an error."""

    def __init__(self, entry: Entry, fill: Fill) -> None:
        self.entry, self.fill = entry, fill
        self.position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = max(0, offset + (0, self.position, self.entry.size)[whence])
        return self.position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: max(0, self.entry.size - self.position)]
        if not view:
            return 0
        count = self.fill(self.position, view)
        if not count:
            message = f"The source sent only part of {self.entry.path}. Retry the run."
            raise SourceError(message, passing=True, path=self.entry.path)
        self.position += count
        return count

    def readall(self) -> bytes:
        # The inherited one asks for 8 KB at a time.
        content = bytearray(max(0, self.entry.size - self.position))
        rest = memoryview(content)
        while rest:
            rest = rest[self.readinto(rest) :]
        return bytes(content)
