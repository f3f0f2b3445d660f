"""Choosing an account's data, and seeing what is in it."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from django.db import transaction

from apps.datasets.installation import get_lake
from apps.orgs.actors import Actor
from apps.orgs.audit import save_change
from apps.orgs.permissions import Permission
from apps.sources.accounts import connect, source_errors
from apps.sources.listing import list_files, resolve
from apps.sources.models import Account, Selection
from forebay.connectors.base import FileConnector, SourceError
from forebay.connectors.upload import UploadConnector
from forebay.engine.formats.base import Format, Input
from forebay.engine.formats.preview import Preview, preview, sheet_names
from forebay.engine.formats.propose import parse_format, propose_format


def connector_of(selection: Selection) -> FileConnector:
    if not selection.is_upload:
        connector = connect(selection.account)
        assert isinstance(connector, FileConnector)
        return connector
    uploads = selection.uploads.order_by("pk")
    return UploadConnector(get_lake(), {upload.entry: upload.key for upload in uploads})


def data_inputs(selection: Selection) -> Iterator[Input]:
    connector = connector_of(selection)
    for entry in list_files(connector, selection.path):
        if selection.takes(entry):
            yield connector.as_input(entry)


def first_input(selection: Selection) -> Input:
    if found := next(data_inputs(selection), None):
        return found
    if selection.is_upload:
        raise SourceError("No uploaded file is waiting. Upload one first.")
    raise SourceError(f"{selection.path} holds no files with data.")


def preview_selection(
    selection: Selection, given: Mapping[str, Any] | None = None, *, actor: Actor
) -> tuple[Format, Preview]:
    """The first 100 rows of its first file. The selection need not be saved.

    Settings in `given` win over stored ones, and the rest are proposed from the file.
    """
    actor.require(Permission.MANAGE_SOURCES, selection.sandbox)
    with source_errors():
        source = first_input(selection)
        format = propose_format(source, {**selection.format_settings, **(given or {})})
        return format, preview(source, format)


def sheets_of(selection: Selection, *, actor: Actor) -> list[str]:
    """Those of its first file, which must be a workbook."""
    actor.require(Permission.MANAGE_SOURCES, selection.sandbox)
    with source_errors():
        return sheet_names(first_input(selection))


def select(account: Account, path: str, *, actor: Actor) -> Selection:
    """An unsaved selection of the file or folder at a path, for a preview or `save_format`."""
    actor.require(Permission.MANAGE_SOURCES, account.sandbox)
    with source_errors():
        path = resolve(connect(account), path)
    return Selection(sandbox=account.sandbox, account=account, path=path)


@transaction.atomic
def save_format(selection: Selection, format: Format, *, actor: Actor) -> None:
    """Saves a selection with the way to read it."""
    actor.require(Permission.MANAGE_SOURCES, selection.sandbox)
    with source_errors():
        selection.format_settings = asdict(parse_format(asdict(format)))
    save_change(actor, selection)
