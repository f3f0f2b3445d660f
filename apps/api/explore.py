"""Looking through a connection's folders, files and tables."""

from dataclasses import replace
from typing import NotRequired, TypedDict

import msgspec
import polars as pl

from apps.api import source_formats as formats
from apps.api import source_paths as paths
from apps.api.errors import Refusal
from apps.api.fields import Choice, Text, shape
from apps.api.flow_service import FlowEndpoint, flag
from apps.api.operations import operation
from apps.api.wire import Json
from apps.dataflows.assembly import filed_under
from apps.orgs.permissions import Permission
from apps.sources.accounts import browse, source_errors
from apps.sources.models import Account, Selection
from apps.sources.selections import first_input, preview_selection, select
from forebay.connectors.base import Entry
from forebay.engine.formats.base import Format
from forebay.engine.formats.preview import Preview
from forebay.engine.messages import as_input
from forebay.engine.schema.fields import Kind
from forebay.engine.schema.infer import infer
from forebay.engine.schema.parse import parse_schema

_SETTINGS = ("encoding", "headerLine", "sheet", "dateOrder", "decimalMark")
ExploreQuery = shape(
    "ExploreQuery",
    {
        "objectType": Choice(["root", "folder", "file", "table"], default="root"),
        "object": Text(required=False, help_text="A path, or a table's name."),
        "search": Text(200, required=False, help_text="Part of a path, at any depth."),
        "preview": flag(),
        "fileType": Choice(formats.FILE_FORMATS, required=False),
        **formats.common_fields(),
        **{name: field for name, field in formats.setting_fields().items() if name in _SETTINGS},
    },
)
_TYPES = {
    **dict.fromkeys((Kind.BYTE, Kind.SHORT, Kind.INT, Kind.LONG), "integer"),
    **dict.fromkeys((Kind.DOUBLE, Kind.DECIMAL), "number"),
    **dict.fromkeys((Kind.DATE, Kind.DATETIME), "string"),
    Kind.MAP: "object",
}


class Explored(TypedDict):
    type: str
    name: str
    path: str
    canPreview: bool
    canFetchSchema: bool


class ExploredColumn(TypedDict):
    name: str
    type: str
    xdm: dict[str, str]


class ExploredSchema(TypedDict):
    columns: list[ExploredColumn]


class Contents(TypedDict):
    format: str
    schema: ExploredSchema
    sourceFormat: Json
    data: NotRequired[list[Json]]


class Explore(FlowEndpoint):
    @operation("Explore a connection", Permission.MANAGE_SOURCES, query=ExploreQuery)
    def get(self, account: str) -> list[Explored] | Contents:
        """A list stops at 1,000 entries, and then has the header `x-truncated: true`."""
        row = Account.objects.get(public_id=account)
        kind, path = self.query["objectType"], self.query.get("object", "")
        if row.kind in (Account.UPLOAD, Account.HTTP):
            raise Refusal(400, "This connection is sent its data, so it has none to explore.")
        if kind != "root" and not path:
            raise Refusal(400, "object: This field is required.")
        if kind == ("file" if row.is_database else "table"):
            raise Refusal(400, f"objectType: This connection has no {kind}s.")
        with filed_under("object"):
            if kind in ("root", "folder"):
                return self._list(row, "" if kind == "root" else paths.rooted(path))
            return self._read(row, path)

    def _list(self, account: Account, folder: str) -> list[Explored]:
        # A database lists its tables at once. Each one's name has a dot.
        search = self.query.get("search") or ("." if account.is_database and not folder else "")
        folder = folder and folder.removesuffix("/") + "/"
        listing = browse(account, folder, search, actor=self.actor)
        if listing.is_cut:
            self.headers["x-truncated"] = "true"
        return [_entry(entry, account) for entry in listing.entries]

    def _read(self, account: Account, path: str) -> Contents:
        if account.is_database:
            path = paths.find_table(account, path, "object", self.actor)
        selection = select(account, paths.rooted(path), actor=self.actor)
        given = formats.stated_settings(self.query)
        if "fileType" in self.query:
            given["kind"] = self.query["fileType"]
        format, preview = preview_selection(selection, given, actor=self.actor)
        kinds = _kinds(selection, format, preview)
        columns = [_column(name, kinds.get(name, Kind.STRING)) for name in preview.columns]
        contents: Contents = {
            "format": "flat",
            "schema": {"columns": columns},
            "sourceFormat": formats.show_format(vars(format)),
        }
        if self.query.get("preview"):
            contents["data"] = preview.rows
        return contents


def _entry(entry: Entry, account: Account) -> Explored:
    kind = "folder" if entry.is_folder else "table" if account.is_database else "file"
    path = paths.table_name(entry.path) if kind == "table" else entry.path
    return {
        "type": kind,
        "name": path if kind == "table" else entry.name,
        "path": path,
        "canPreview": not entry.is_folder,
        "canFetchSchema": not entry.is_folder,
    }


def _kinds(selection: Selection, format: Format, preview: Preview) -> dict[str, Kind]:
    """A table's declared types, or those that a file's first rows suggest."""
    if not (selection.is_table or preview.rows):
        return {}
    with source_errors():
        if selection.is_table:
            sample = first_input(selection)
        elif format.kind in ("json", "parquet"):
            sample, format = as_input(msgspec.json.Encoder().encode_lines(preview.rows)), _JSON
        else:
            rows = pl.DataFrame(preview.rows, dict.fromkeys(preview.columns, pl.String))
            sample = as_input(rows.write_csv(separator=format.delimiter).encode())
            format = replace(format, kind="delimited", encoding="utf-8", header_line=1)
        root = parse_schema(infer([sample], format).schema)
    return {field.name: field.kind for field in root.children}


_JSON = Format("json")


def _column(name: str, kind: Kind) -> ExploredColumn:
    own = _TYPES.get(kind, kind.value)
    is_time = kind in (Kind.DATE, Kind.DATETIME)
    xdm = {"type": own, "format": kind.value} if is_time else {"type": own}
    return {"name": name, "type": own, "xdm": xdm}
