"""What file systems share: real folders, links, and files that are written in place."""

import io
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from operator import attrgetter
from typing import BinaryIO

import xxhash

from forebay.connectors.base import Entry, FileChanged, FileConnector, Policy, SourceError, confine
from forebay.connectors.reading import Fill, VersionReader
from forebay.connectors.wildcards import Pattern

MAX_DEPTH = 100
_BUFFER = 2**16
_CHUNK = 2**21


class Missing(SourceError):
    """Nothing is at a path."""


class TreeConnector(FileConnector):
    """A subclass's methods raise Missing or another SourceError, and check no path."""

    def __init__(self, config: Mapping[str, str], policy: Policy) -> None:
        super().__init__(config, policy)
        # Of the files whose digest is wanted. It is blank until the file has been read.
        self._digests: dict[Entry, str] = {}

    @abstractmethod
    def scan(self, folder: str) -> tuple[list[Entry], list[str]]:
        """What is in a folder apart from links, and the paths of its links."""

    @abstractmethod
    def stat(self, path: str) -> Entry:
        """What a path leads to. A pipe or a device has no version."""

    @abstractmethod
    def real_path(self, path: str) -> str:
        """With every link followed."""

    @abstractmethod
    def reader(self, entry: Entry, real_path: str) -> AbstractContextManager[Fill]: ...

    @cached_property
    def reserved(self) -> tuple[str, ...]:
        """Real paths that no source may overlap."""
        return ()

    def children(self, folder: str) -> Iterator[Entry]:
        found = self.find(folder)
        return iter(self._listed(found.path)[0] if found.is_folder else [found])

    def walk(self, folder: str) -> Iterator[Entry]:
        self._confined(folder, recursive=True)
        found = self.find(folder)
        return self._walk(found.path, lambda _: True) if found.is_folder else iter([found])

    def candidates(self, pattern: Pattern) -> Iterator[Entry]:
        self._confined(pattern.folder, recursive=not pattern.is_flat)
        return self._walk(pattern.folder, pattern.reaches)

    def find(self, path: str) -> Entry:
        self._confined(path)
        names = (name for name in path.split("/") if name not in ("", "."))
        entry = self.stat(f"/{'/'.join(names)}")
        if not entry.is_folder and not entry.version:
            raise SourceError(f"{path} is a pipe or a device. Save it to a file first.")
        return entry

    @contextmanager
    def open(self, entry: Entry) -> Iterator[BinaryIO]:
        try:
            with self.reader(entry, self._confined(entry.path)) as fill:
                reading = _Reading(entry, fill, self.stat)
                with io.BufferedReader(VersionReader(entry, reading.fill), _BUFFER) as file:
                    yield file
                if self._digests.get(entry) == "":
                    self._digests[entry] = reading.digest()
                reading.check()
        except Missing as error:
            raise FileChanged(entry.path) from error

    def digest(self, entry: Entry) -> str:
        if not self._digests.setdefault(entry, ""):
            with self.open(entry):
                pass
        return self._digests[entry]

    def digest_when_read(self, entries: Iterable[Entry]) -> Mapping[Entry, str]:
        for entry in entries:
            self._digests.setdefault(entry, "")
        return self._digests

    def _walk(self, folder: str, enters: Callable[[str], bool]) -> Iterator[Entry]:
        if folder.count("/") > MAX_DEPTH:
            raise SourceError(f"{folder} is over {MAX_DEPTH} folders deep.")
        entries, links = self._listed(folder)
        for entry in entries:
            if not entry.is_folder or entry.name.startswith(".") or entry.path[:-1] in links:
                yield entry  # Such a folder counts as skipped. A link could lead round in a circle.
            elif enters(entry.path):
                try:
                    yield from self._walk(entry.path, enters)
                except Missing:
                    continue  # Removed since its parent was listed.

    def _listed(self, folder: str) -> tuple[list[Entry], set[str]]:
        entries, links = self.scan(folder)
        for link in links:
            try:
                entries.append(self.stat(link))
            except Missing:
                entries.append(Entry(link))
        return sorted(entries, key=attrgetter("path")), set(links)

    def _confined(self, path: str, *, recursive: bool = False) -> str:
        confine(path, self.root, ())
        # Checked again with links followed, since one may point anywhere.
        real = self.real_path(path)
        confine(real, self._real_root, self.reserved, recursive=recursive, shown=path)
        return real

    @cached_property
    def _real_root(self) -> str:
        return self.real_path(self.root)


class _Reading:
    """Hands on no byte of another version, and hashes the bytes as they pass."""

    def __init__(self, entry: Entry, fill: Fill, stat: Callable[[str], Entry]) -> None:
        self._entry, self._fill, self._stat = entry, fill, stat
        self._hash, self._hashed = xxhash.xxh3_128(), 0

    def fill(self, position: int, view: memoryview) -> int:
        count = self._fill(position, view)
        self.check()
        if position <= self._hashed < position + count:
            self._hash.update(view[self._hashed - position : count])
            self._hashed = position + count
        return count

    def check(self) -> None:
        try:
            if self._stat(self._entry.path).version != self._entry.version:
                raise FileChanged(self._entry.path)
        except Missing as error:
            raise FileChanged(self._entry.path) from error

    def digest(self) -> str:
        """Reads whatever has not passed in order."""
        rest = VersionReader(self._entry, self.fill)
        while rest.seek(self._hashed) < self._entry.size:
            rest.read(_CHUNK)
        return self._hash.hexdigest()
