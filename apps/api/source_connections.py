"""Selections, as AEP's source connections."""

from typing import NotRequired

from django.db import transaction
from django.db.models import QuerySet
from rest_framework.fields import JSONField

from apps.api import source_formats as formats
from apps.api import source_paths as paths
from apps.api.envelopes import FlowPage, Items, flow_page
from apps.api.errors import Refusal
from apps.api.fields import Choice, Reference, Text, shape
from apps.api.flow_service import IF_MATCH, FlowEndpoint, Stamp, flag, named, note, stamp
from apps.api.flow_shapes import Spec
from apps.api.flow_specs import SpecBody, connection_spec_of
from apps.api.operations import Body, operation
from apps.api.paging import FLOW, Listing
from apps.api.pql import expression_of
from apps.api.properties import COMMON, Property
from apps.api.wire import AUTHORS, Common, Json, common, present
from apps.dataflows.assembly import filed_under
from apps.dataflows.origins import delete_origin, origins, save_origin
from apps.orgs.permissions import Permission
from apps.sources.models import Account, Selection
from apps.sources.tables import try_rows
from forebay.engine.filtering import check_filter

Filters = shape(
    "RowFilters",
    {
        "type": Choice(["PQL"], default="PQL"),
        "format": Choice(["pql/json"], default="pql/json"),
        "value": JSONField(),
    },
)
SourceParams = shape(
    "SourceParams",
    {
        "path": Text(required=False, help_text="A file, a folder, or a pattern with * or ?."),
        "type": Choice(["file", "folder"], required=False),
        "recursive": flag(),
        "tableName": Text(1000, required=False),
        "columns": shape("ChosenColumn", {"name": Text(1000)})(many=True, required=False),
        "condition": note(help_text="An expression that the database evaluates."),
        "filters": Filters(required=False),
    },
)


def _editable() -> Json:
    data, params = formats.SourceData(required=False), SourceParams(required=False)
    return named() | {"data": data, "params": params}


SourceEdit = shape("SourceConnectionEdit", _editable())
NewSource = shape(
    "NewSourceConnection",
    _editable()
    | {
        "baseConnectionId": Reference(lambda _: Account.objects.exclude(kind=Account.UPLOAD)),
        "connectionSpec": SpecBody(required=False),
    },
)
LISTING = Listing(
    FLOW,
    COMMON
    | {"name": Property("name", sortable=True), "baseConnectionId": Property("account__public_id")},
    "-createdAt",
)


class SourceConnection(Common):
    name: str
    description: str
    state: str
    baseConnectionId: str
    connectionSpec: NotRequired[Spec | None]
    data: Json
    params: Json


def _rows() -> QuerySet[Selection]:
    return origins().select_related("account", "sandbox__organisation", *AUTHORS)


def _params(selection: Selection) -> Json:
    params = {"filters": selection.remarks.get("filters")}
    if selection.is_table:
        params["tableName"] = paths.table_name(selection.path)
        params["columns"] = [{"name": name} for name in selection.columns]
        params["condition"] = selection.condition or None
    elif not (selection.is_stream or selection.is_upload):
        params |= paths.show_files(selection.path)
    return present(params)


def _show(selection: Selection) -> SourceConnection:
    data = formats.show_format(selection.format_settings)
    if packing := selection.remarks.get("compressionType"):
        data["properties"]["compressionType"] = packing
    shown: SourceConnection = {
        **common(selection),
        "name": selection.name or str(selection)[:200],
        "description": selection.description,
        "state": "enabled",
        "baseConnectionId": selection.account.public_id,
        "connectionSpec": connection_spec_of(selection.account.kind),
        "data": data,
        "params": _params(selection),
    }
    return present(shown)


class SourceEndpoint(FlowEndpoint):
    wire_names = {"columns": "params.columns", "condition": "params.condition"}

    def fill(self, selection: Selection, body: Json) -> None:
        """It asks the source about what has changed, and saves nothing."""
        data, params = body.get("data", {}), body.get("params", {})
        before = _params(selection) if selection.pk else {}
        selection.name, selection.description = body["name"], body.get("description", "")
        if selection.is_stream:
            selection.path, data = "/", data | {"format": "json"}
        stated = formats.format_of(data, is_table=selection.is_table)
        selection.format_settings = formats.unshown(selection.format_settings) | stated
        if selection.is_table:
            self._choose_table(selection, params, before)
        elif not (selection.is_stream or selection.is_upload):
            self._choose_files(selection, params, before)
        filters, packing = params.get("filters"), formats.properties_of(data).get("compressionType")
        selection.remarks = present({"filters": filters, "compressionType": packing})
        with filed_under("params.filters"):
            selection.row_filter = expression_of(filters["value"]) if filters else ""
            if filters:
                check_filter(
                    selection.row_filter, selection.columns or None, is_table=selection.is_table
                )

    def _choose_table(self, selection: Selection, params: Json, before: Json) -> None:
        if not (name := params.get("tableName")):
            raise Refusal(400, "params.tableName: This field is required.")
        columns = [column["name"] for column in params.get("columns", [])]
        rows, is_moved = (columns, params.get("condition", "")), name != before.get("tableName")
        with filed_under(field := "params.tableName"):
            if is_moved:
                selection.path = paths.find_table(selection.account, name, field, self.actor)
            if is_moved or rows != (selection.columns, selection.condition):
                try_rows(selection, *rows, actor=self.actor)

    def _choose_files(self, selection: Selection, params: Json, before: Json) -> None:
        if "path" not in params:
            raise Refusal(400, "params.path: This field is required.")
        if params.get("columns") or params.get("condition"):
            raise Refusal(400, "params: Only a table has columns or a condition. Use filters.")
        if any(params.get(key) != before.get(key) for key in ("path", "type", "recursive")):
            with filed_under("params.path"):
                selection.path = paths.find_files(selection.account, params, self.actor)


class SourceConnections(SourceEndpoint):
    @operation("List source connections", Permission.VIEW_SOURCES, listing=LISTING)
    def get(self) -> FlowPage[SourceConnection]:
        page = self.page(_rows())
        return flow_page(page, list(map(_show, page.rows)))

    @operation(
        "Create a source connection", Permission.MANAGE_SOURCES, NewSource, status=201, atomic=False
    )
    def post(self) -> Stamp:
        """Settings of the format that are left out are found from the data, by the first run."""
        account, given = self.body["baseConnectionId"], self.body.get("connectionSpec")
        if given and (own := connection_spec_of(account.kind)) and given["id"] != own["id"]:
            raise Refusal(400, f"connectionSpec.id: The base connection's is {own['id']}.")
        selection = Selection(sandbox=self.sandbox, account=account)
        self.fill(selection, self.body)
        with filed_under("data"):
            save_origin(selection, actor=self.actor)
        return stamp(selection)


class OneSourceConnection(SourceEndpoint):
    @operation("Read a source connection", Permission.VIEW_SOURCES)
    def get(self, selection: str) -> Items[SourceConnection]:
        return {"items": [_show(_rows().get(public_id=selection))]}

    @operation(
        "Change a source connection",
        Permission.MANAGE_SOURCES,
        Body.PATCH,
        headers=IF_MATCH,
        atomic=False,
    )
    def patch(self, selection: str) -> Stamp:
        """The change reaches every flow that reads it, from its next run."""
        row = self.matched(_rows(), selection)
        self.fill(row, self.edited(_show(row), SourceEdit))
        with transaction.atomic():
            if self.claim(_rows(), selection).revision != row.revision:
                raise Refusal(409, "The source connection was changed meanwhile. Try again.")
            save_origin(row, actor=self.actor)
        return stamp(row)

    @operation(
        "Delete a source connection", Permission.MANAGE_SOURCES, status=204, headers=IF_MATCH
    )
    def delete(self, selection: str) -> None:
        delete_origin(self.claim(_rows(), selection), actor=self.actor)
