"""Which files a selection's path stands for."""

from collections.abc import Iterator
from itertools import islice

from apps.orgs.actors import Actor
from apps.orgs.permissions import Permission
from apps.sources.accounts import LISTING_LIMIT, Listing, connect, source_errors
from apps.sources.models import Account, Selection
from forebay.connectors.base import Connector, Entry, FileConnector, SourceError, confine
from forebay.connectors.wildcards import (
    Pattern,
    escape,
    fixed_folder,
    is_pattern,
    propose_pattern,
    unescape,
)


def resolve(connector: Connector, path: str) -> str:
    """The path as a selection stores it. Raises if nothing can be there.

    A real name's `*` and `?` are stored escaped, so that it never turns into a pattern.
    """
    if not isinstance(connector, FileConnector):
        return connector.find(path).path
    if escape(path) != path and (named := _really_named(connector, path)):
        return escape(named.path)
    if path.startswith(connector.root):
        path = escape(connector.root) + path.removeprefix(connector.root)
    if not is_pattern(path):
        return escape(connector.find(unescape(path)).path)
    confine(unescape(path), connector.root, ())
    folder = connector.find(fixed_folder(path))
    if not folder.is_folder:
        raise SourceError(f"{folder.path} is a file, not a folder.")
    # A store whose top level cannot be searched, or a listing that is denied, shows now.
    next(connector.candidates(Pattern(path)), None)
    return escape(folder.path) + path.split("/", fixed_folder(path).count("/"))[-1]


def list_files(connector: FileConnector, path: str) -> Iterator[Entry]:
    """A pattern's matches, a folder's entries at any depth, or the one file."""
    if is_pattern(path):
        pattern = Pattern(path)
        found = connector.candidates(pattern)
        return (entry for entry in found if pattern.matches(entry.path) and not entry.is_folder)
    path = unescape(path)
    if path.endswith("/"):
        return connector.walk(path)
    entry = connector.find(path)
    if entry.is_folder:
        raise SourceError(f"{path} is now a folder, not a file.")
    return iter([entry])


def matches(account: Account, pattern: str, *, actor: Actor) -> Listing:
    """The first files that a dataflow with this path would take."""
    actor.require(Permission.MANAGE_SOURCES, account.sandbox)
    with source_errors():
        connector = connect(account)
        if not isinstance(connector, FileConnector):
            raise SourceError("Wildcards match files. Choose a table by its name.")
        selection = Selection(account=account, path=resolve(connector, pattern))
        taken = filter(selection.takes, list_files(connector, selection.path))
        found = list(islice(taken, LISTING_LIMIT + 1))
    is_cut = len(found) > LISTING_LIMIT
    return Listing(fixed_folder(selection.path), found[:LISTING_LIMIT], is_cut, connector.root)


def dated_pattern(account: Account, path: str) -> str | None:
    """For one file with a date in its path, a pattern that takes those of other dates too."""
    is_file = not (account.is_database or is_pattern(path) or path.endswith("/"))
    if not is_file or not propose_pattern(unescape(path)):
        return None
    with source_errors():
        return propose_pattern(unescape(path), connect(account).root)


def _really_named(connector: FileConnector, path: str) -> Entry | None:
    try:
        entry = connector.find(path)
        # In a bucket any folder is found, so only its content shows that it is there.
        return entry if not entry.is_folder or any(connector.children(entry.path)) else None
    except SourceError as error:
        if error.passing:
            raise
        return None
