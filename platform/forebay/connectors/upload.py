"""Files that people have uploaded, which wait in the lake until a run has loaded them."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import BinaryIO

from forebay.connectors.base import Entry, FileConnector, Policy, SourceError
from forebay.engine.lake import Lake


class UploadConnector(FileConnector):
    kind = "upload"
    label = "File upload"
    description = "Send a file from your computer."

    def __init__(self, lake: Lake, keys: Mapping[Entry, str]) -> None:
        super().__init__({}, Policy())
        self.lake = lake
        self.keys = keys

    @property
    def root(self) -> str:
        return "/"

    def children(self, folder: str) -> Iterator[Entry]:
        return iter(self.keys)

    def walk(self, folder: str) -> Iterator[Entry]:
        return iter(self.keys)

    def find(self, path: str) -> Entry:
        for entry in (Entry(self.root), *self.keys):
            if entry.path == path:
                return entry
        raise SourceError(f"{path} is no longer kept. Upload it again.")

    @contextmanager
    def open(self, entry: Entry) -> Iterator[BinaryIO]:
        with self.lake.open(self.keys[entry]) as file:
            yield io.BufferedReader(file)
