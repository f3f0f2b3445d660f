"""Accounts, as AEP's connections."""

from typing import NotRequired, TypedDict

from django.core.exceptions import ValidationError
from django.db.models import QuerySet

from apps.api.connection_auth import Auth, AuthBody, show_auth, values_of
from apps.api.envelopes import FlowPage, Items, flow_page
from apps.api.errors import Refusal
from apps.api.fields import shape
from apps.api.flow_service import IF_MATCH, FlowEndpoint, Stamp, named, stamp
from apps.api.flow_shapes import Spec
from apps.api.flow_specs import SOURCES, SpecBody, connection_spec_of, kind_of
from apps.api.operations import Body, operation
from apps.api.paging import FLOW, Listing
from apps.api.properties import COMMON, Property
from apps.api.wire import AUTHORS, Common, common, present
from apps.dataflows.assembly import filed_under
from apps.orgs.permissions import Permission
from apps.sources import accounts
from apps.sources.models import Account

NewConnection = shape("NewConnection", named() | {"connectionSpec": SpecBody(), "auth": AuthBody()})
ConnectionEdit = shape("ConnectionEdit", named() | {"auth": AuthBody(required=False)})
_KINDS = {source.id: kind for kind, source in SOURCES.items()}
LISTING = Listing(
    FLOW,
    COMMON
    | {
        "name": Property("name", sortable=True),
        "connectionSpec.id": Property("kind", lambda id: _KINDS.get(id, "")),
    },
    "-createdAt",
)


class Connection(Common):
    name: str
    description: str
    state: str
    connectionSpec: NotRequired[Spec | None]
    auth: NotRequired[Auth | None]


class TestResult(TypedDict):
    result: bool
    message: NotRequired[str]
    advice: NotRequired[list[str]]


def _rows() -> QuerySet[Account]:
    return Account.objects.select_related("sandbox__organisation", *AUTHORS)


def _show(account: Account) -> Connection:
    shown: Connection = {
        **common(account),
        "name": account.name,
        "description": account.description,
        "state": "enabled",
        "connectionSpec": connection_spec_of(account.kind),
        "auth": show_auth(account),
    }
    return present(shown)


class ConnectionEndpoint(FlowEndpoint):
    def name_params(self, kind: str) -> None:
        names = {own: f"auth.params.{name}" for name, own in SOURCES[kind].params.items()}
        vars(self)["wire_names"] = names


class Connections(ConnectionEndpoint):
    @operation("List connections", Permission.VIEW_SOURCES, listing=LISTING)
    def get(self) -> FlowPage[Connection]:
        page = self.page(_rows())
        return flow_page(page, list(map(_show, page.rows)))

    @operation(
        "Create a connection", Permission.MANAGE_SOURCES, NewConnection, status=201, atomic=False
    )
    def post(self) -> Stamp:
        """It is tested first, and saved only if it works."""
        body, kind = self.body, kind_of(self.body["connectionSpec"])
        self.name_params(kind)
        values, description = values_of(kind, body["auth"]), body.get("description", "")
        with filed_under("auth.params"):
            account = accounts.create_account(
                self.sandbox, kind, body["name"], values, description=description, actor=self.actor
            )
        return stamp(account)


class OneConnection(ConnectionEndpoint):
    @operation("Read a connection", Permission.VIEW_SOURCES)
    def get(self, account: str) -> Items[Connection]:
        return {"items": [_show(_rows().get(public_id=account))]}

    @operation(
        "Change a connection", Permission.MANAGE_SOURCES, Body.PATCH, headers=IF_MATCH, atomic=False
    )
    def patch(self, account: str) -> Stamp:
        """Secrets stay unless new ones are given or the host changes, which clears them."""
        row = self.matched(_rows(), account)
        body, values = self.edited(_show(row), ConnectionEdit), row.settings
        if "auth" in body:
            if row.kind not in SOURCES:
                raise Refusal(400, "auth: This connection has none.")
            self.name_params(row.kind)
            values = values_of(row.kind, body["auth"])
        row.description = body.get("description", "")
        with filed_under("auth.params"):
            accounts.update_account(
                row, body["name"], values, revision=row.revision, actor=self.actor
            )
        return stamp(row)

    @operation("Delete a connection", Permission.MANAGE_SOURCES, status=204, headers=IF_MATCH)
    def delete(self, account: str) -> None:
        row = self.claim(_rows(), account)
        if row.selections.exists():
            raise Refusal(409, "Source connections or drafts use this one. Delete them first.")
        accounts.delete_account(row, actor=self.actor)


class ConnectionTest(FlowEndpoint):
    @operation("Test a connection", Permission.MANAGE_SOURCES)
    def get(self, account: str) -> TestResult:
        try:
            advice = accounts.check_account(_rows().get(public_id=account), actor=self.actor)
        except ValidationError as error:
            return {"result": False, "message": " ".join(error.messages)}
        return {"result": True, "advice": advice} if advice else {"result": True}
