"""A file or folder on the server, for the operator only."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import BinaryIO

import xxhash

from forebay.connectors.base import Entry, FileConnector, Setting, SourceError, confine


class LocalConnector(FileConnector):
    kind = "local"
    label = "Local folder"
    settings = (Setting("root", "File or folder on the server", required=True),)

    @property
    def root(self) -> str:
        if not self.policy.trusted:
            raise SourceError("Only the operator may add a folder of the server.")
        return self.config["root"]

    def children(self, folder: str) -> Iterator[Entry]:
        with _explained(folder):
            place = self._place(folder)
            for child in sorted(place.iterdir()) if place.is_dir() else [place]:
                yield _entry(child)

    def walk(self, folder: str) -> Iterator[Entry]:
        self._place(folder, recursive=True)
        for entry in self.children(folder):
            if not entry.is_folder:
                yield entry
            elif entry.name.startswith(".") or Path(entry.path).is_symlink():
                yield entry  # Counted as skipped. A link could lead round in a circle.
            else:
                yield from self.walk(entry.path)

    def find(self, path: str) -> Entry:
        with _explained(path):
            place = self._place(path)
            if place.exists() and not place.is_dir() and not place.is_file():
                raise SourceError(f"{path} is a pipe or a device. Save it to a file first.")
            return _entry(place)

    @contextmanager
    def open(self, entry: Entry) -> Iterator[BinaryIO]:
        with _explained(entry.path):
            file = self._place(entry.path).open("rb")
        with file:
            yield file
            if _version(os.fstat(file.fileno())) != entry.version:
                message = f"{entry.path} changed while it was being read. Retry once it is whole."
                raise SourceError(message, passing=True, path=entry.path)

    def digest(self, entry: Entry) -> str:
        digest = xxhash.xxh3_128()
        with self.open(entry) as file, _explained(entry.path):
            while chunk := file.read(2**18):
                digest.update(chunk)
        return digest.hexdigest()

    def _place(self, path: str, *, recursive: bool = False) -> Path:
        confine(path, self.root, ())
        # Checked again with links followed, since one may point anywhere.
        confine(os.path.realpath(path), *self._real_bounds, recursive=recursive)
        return Path(path)

    @cached_property
    def _real_bounds(self) -> tuple[str, tuple[str, ...]]:
        return os.path.realpath(self.root), tuple(map(os.path.realpath, self.policy.reserved))


def _entry(place: Path) -> Entry:
    if (shown := str(place).encode(errors="replace").decode()) != str(place):
        raise SourceError(f"The name of {shown} is not valid text. Rename the file.")
    status = place.stat()
    if S_ISDIR(status.st_mode):
        return Entry(f"{place}/")
    size = status.st_size if S_ISREG(status.st_mode) else 0
    return Entry(str(place), size, _version(status), datetime.fromtimestamp(status.st_mtime, UTC))


def _version(status: os.stat_result) -> str:
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        name = error.filename or path
        raise SourceError(f"Could not read {name}: {error.strerror}.", path=path) from error
