"""Targets, as AEP's target connections."""

from django.db.models import QuerySet

from apps.api.envelopes import FlowPage, Items, flow_page
from apps.api.errors import Refusal
from apps.api.fields import Reference, shape
from apps.api.flow_service import IF_MATCH, FlowEndpoint, Stamp, note, stamp
from apps.api.flow_shapes import Spec
from apps.api.flow_specs import LAKE, SpecBody, spec
from apps.api.operations import Body, operation
from apps.api.paging import FLOW, Listing
from apps.api.properties import COMMON, Property
from apps.api.wire import AUTHORS, Common, Json, common
from apps.dataflows.models import Target
from apps.dataflows.targets import delete_target, save_target
from apps.datasets.models import Dataset
from apps.orgs.permissions import Permission

TargetParams = shape("TargetParams", {"dataSetId": Reference(lambda _: Dataset.objects.all())})
TargetSchema = shape("TargetSchema", {"id": note(300), "version": note(300)})
TargetData = shape("TargetData", {"format": note(100), "schema": TargetSchema(required=False)})


def _editable() -> Json:
    return {
        "name": note(200),
        "description": note(),
        "params": TargetParams(),
        "data": TargetData(required=False, help_text="Only shown back. The dataset decides."),
    }


TargetEdit = shape("TargetConnectionEdit", _editable())
NewTarget = shape("NewTargetConnection", _editable() | {"connectionSpec": SpecBody()})
LISTING = Listing(
    FLOW,
    COMMON
    | {"name": Property("name", sortable=True), "params.dataSetId": Property("dataset__public_id")},
    "-createdAt",
)


class TargetConnection(Common):
    name: str
    description: str
    state: str
    connectionSpec: Spec
    params: dict[str, str]
    data: Json


def _rows() -> QuerySet[Target]:
    return Target.objects.select_related("dataset", "sandbox__organisation", *AUTHORS)


def _show(target: Target) -> TargetConnection:
    return {
        **common(target),
        "name": target.name or target.dataset.name,
        "description": target.description,
        "state": "enabled",
        "connectionSpec": spec(LAKE),
        "params": {"dataSetId": target.dataset.public_id},
        "data": target.remarks,
    }


class TargetEndpoint(FlowEndpoint):
    def save(self, target: Target, body: Json) -> Stamp:
        target.name, target.description = body.get("name", ""), body.get("description", "")
        target.dataset, target.remarks = body["params"]["dataSetId"], body.get("data", {})
        save_target(target, actor=self.actor)
        return stamp(target)


class TargetConnections(TargetEndpoint):
    @operation("List target connections", Permission.VIEW_SOURCES, listing=LISTING)
    def get(self) -> FlowPage[TargetConnection]:
        page = self.page(_rows())
        return flow_page(page, list(map(_show, page.rows)))

    @operation("Create a target connection", Permission.MANAGE_SOURCES, NewTarget, status=201)
    def post(self) -> Stamp:
        if self.body["connectionSpec"]["id"] != LAKE:
            raise Refusal(400, f"connectionSpec.id: The only target is the data lake, {LAKE}.")
        return self.save(Target(sandbox=self.sandbox), self.body)


class OneTargetConnection(TargetEndpoint):
    @operation("Read a target connection", Permission.VIEW_SOURCES)
    def get(self, target: str) -> Items[TargetConnection]:
        return {"items": [_show(_rows().get(public_id=target))]}

    @operation(
        "Change a target connection", Permission.MANAGE_SOURCES, Body.PATCH, headers=IF_MATCH
    )
    def patch(self, target: str) -> Stamp:
        """Its dataset can change only while no flow writes to it."""
        row = self.claim(_rows(), target, must_match=True)
        return self.save(row, self.edited(_show(row), TargetEdit))

    @operation(
        "Delete a target connection", Permission.MANAGE_SOURCES, status=204, headers=IF_MATCH
    )
    def delete(self, target: str) -> None:
        delete_target(self.claim(_rows(), target), actor=self.actor)
