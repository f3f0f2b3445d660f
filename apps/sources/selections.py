"""Choosing an account's data, and seeing what is in it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.datasets.installation import get_lake
from apps.orgs.actors import Actor
from apps.orgs.audit import save_change
from apps.orgs.permissions import Permission
from apps.sources.accounts import connect, source_errors
from apps.sources.listing import list_files, resolve
from apps.sources.models import Account, Selection
from apps.sources.tables import input_of
from forebay.connectors.base import FileConnector, SourceError
from forebay.connectors.upload import UploadConnector
from forebay.engine.formats.base import Format, Input
from forebay.engine.formats.preview import Preview, preview, sheet_names
from forebay.engine.formats.propose import parse_format, propose_format

PREVIEW_ROWS = 100


def connector_of(selection: Selection) -> FileConnector:
    if not (selection.is_upload or selection.is_stream):
        connector = connect(selection.account)
        assert isinstance(connector, FileConnector)
        return connector
    uploads = selection.uploads.order_by("pk")
    return UploadConnector(get_lake(), {upload.entry: upload.key for upload in uploads})


def data_inputs(selection: Selection, touch: Callable[[], None] = lambda: None) -> Iterator[Input]:
    """`touch` is called while a database works."""
    if selection.is_table:
        yield input_of(selection, touch=touch)
        return
    connector = connector_of(selection)
    for entry in list_files(connector, selection.path):
        if selection.takes(entry):
            yield connector.as_input(entry)


def first_input(selection: Selection) -> Input:
    """Its first file, or the first rows of its table."""
    if selection.is_table:
        return input_of(selection, PREVIEW_ROWS)
    if selection.sample_path:
        with suppress(SourceError):
            connector = connector_of(selection)
            return connector.as_input(connector.find(selection.sample_path))
    if found := next(data_inputs(selection), None):
        return found
    if selection.is_stream:
        raise SourceError("No sample message is kept. Paste one first.")
    if selection.is_upload:
        raise SourceError("No uploaded file is waiting. Upload one first.")
    raise SourceError(f"{selection.path} holds no files with data.")


def preview_selection(
    selection: Selection, given: Mapping[str, Any] | None = None, *, actor: Actor
) -> tuple[Format, Preview]:
    """The first 100 rows of its table or first file. The selection need not be saved.

    Settings in `given` win over stored ones, and the rest are proposed from the file.
    """
    actor.require(Permission.MANAGE_SOURCES, selection.sandbox)
    with source_errors():
        source = first_input(selection)
        format = propose_format(source, {**selection.format_settings, **(given or {})})
        return format, preview(source, format, PREVIEW_ROWS)


def sheets_of(selection: Selection, *, actor: Actor) -> list[str]:
    """Those of its first file, which must be a workbook."""
    actor.require(Permission.MANAGE_SOURCES, selection.sandbox)
    with source_errors():
        return sheet_names(first_input(selection))


def select(account: Account, path: str, *, actor: Actor) -> Selection:
    """An unsaved selection of a file, folder or table, for a preview or `save_format`."""
    actor.require(Permission.MANAGE_SOURCES, account.sandbox)
    selection = Selection(sandbox=account.sandbox, account=account)
    with source_errors():
        connector = connect(account)
        # A table's name may hold what would be a wildcard in a file's.
        selection.path = (
            connector.find(path).path if selection.is_table else resolve(connector, path)
        )
    if selection.is_table:
        if selection.is_folder:
            raise ValidationError("Choose a table or a view, not a whole schema.")
        selection.format_settings = asdict(Format("table"))
    return selection


@transaction.atomic
def save_format(selection: Selection, format: Format, *, actor: Actor) -> None:
    """Saves a selection with the way to read it."""
    actor.require(Permission.MANAGE_SOURCES, selection.sandbox)
    if selection.is_table:
        format = replace(format, kind="table")
    elif format.kind == "table":
        raise ValidationError('"kind" must be delimited, excel, json or parquet for a file.')
    with source_errors():
        selection.format_settings = asdict(parse_format(asdict(format)))
    save_change(actor, selection)
