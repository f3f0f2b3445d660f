"""Which files a selection's path stands for."""

from collections.abc import Iterator

from forebay.connectors.base import Connector, Entry, FileConnector, SourceError


def resolve(connector: Connector, path: str) -> str:
    """The path as a selection stores it. Raises if nothing can be there."""
    return connector.find(path).path


def list_files(connector: FileConnector, path: str) -> Iterator[Entry]:
    """A folder's entries at any depth, or the one file."""
    if path.endswith("/"):
        return connector.walk(path)
    entry = connector.find(path)
    if entry.is_folder:
        raise SourceError(f"{path} is now a folder, not a file.")
    return iter([entry])
