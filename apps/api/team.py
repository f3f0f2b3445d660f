"""Members, roles and API clients. These calls are Forebay's own."""

from typing import Any, TypedDict

from rest_framework.fields import ListField

from apps.api.envelopes import FlowPage, Items, flow_page
from apps.api.fields import Choice, Reference, Text, shape
from apps.api.operations import Body, operation
from apps.api.paging import FLOW, Listing
from apps.api.properties import Property, boolean
from apps.api.views import OrganisationEndpoint
from apps.api.wire import Json, millis
from apps.orgs import credentials, members, models
from apps.orgs.grants import Holdings, take_turn
from apps.orgs.permissions import Permission

VIEW, MANAGE = Permission.VIEW_TEAM, Permission.MANAGE_TEAM

_ID, _NAME = Property("public_id"), Property("name", sortable=True)
_ROLES = Property("roles__public_id", many=True)
_EMAIL = Property("user__email", sortable=True, any_case=True)
ROLES = Listing(FLOW, {"id": _ID, "name": _NAME}, "name")
MEMBERS = Listing(FLOW, {"id": _ID, "email": _EMAIL, "roleIds": _ROLES}, "email")
CLIENTS = Listing(
    FLOW,
    {"id": _ID, "name": _NAME, "roleIds": _ROLES, "active": Property("is_active", boolean)},
    "name",
)


def role_ids() -> Any:
    return ListField(child=Reference(lambda view: view.held.roles()), max_length=100)


RoleBody = shape(
    "Role",
    {
        "name": Text(100),
        "permissions": ListField(child=Choice(Permission.values), max_length=100),
        "sandboxes": ListField(
            child=Reference(lambda view: view.actor.sandboxes(), by="name"),
            allow_null=True,
            max_length=200,
            help_text="Their names, or null for every sandbox, now and later.",
        ),
    },
)
HeldRoles = shape("HeldRoles", {"roleIds": role_ids()})
NewClient = shape("NewClient", {"name": Text(200), "roleIds": role_ids()})


class Role(TypedDict):
    id: str
    name: str
    permissions: list[str]
    sandboxes: list[str] | None
    builtIn: bool


class Member(TypedDict):
    id: str
    email: str
    name: str
    roleIds: list[str]


class Client(TypedDict):
    id: str
    name: str
    active: bool
    roleIds: list[str]
    createdAt: int


class ClientSecret(TypedDict):
    id: str
    secret: str


def _role(role: models.Role) -> Role:
    return {
        "id": role.public_id,
        "name": role.name,
        "permissions": sorted(map(str, role.granted)),
        "sandboxes": None if role.all_sandboxes else sorted(s.name for s in role.sandboxes.all()),
        "builtIn": role.is_built_in,
    }


def held_roles(holder: models.Membership | models.ApiClient | models.Invitation) -> list[str]:
    return sorted(role.public_id for role in holder.roles.all())


def _member(member: models.Membership) -> Member:
    user = member.user
    return {
        "id": member.public_id,
        "email": user.email,
        "name": user.name,
        "roleIds": held_roles(member),
    }


def _client(client: models.ApiClient) -> Client:
    return {
        "id": client.public_id,
        "name": client.name,
        "active": client.is_active,
        "roleIds": held_roles(client),
        "createdAt": millis(client.created_at),
    }


class TeamEndpoint(OrganisationEndpoint):
    wire_names = {"roles": "roleIds"}

    def turn(self) -> Holdings:
        """Taken before a patch reads what it changes, so that none undoes another."""
        return take_turn(self.actor, self.organisation)

    def save_role(self, role: models.Role, body: Json) -> Role:
        body["permissions"] = set(body["permissions"])
        members.save_role(role, **body, actor=self.actor)
        return _role(role)


class Roles(TeamEndpoint):
    @operation("List roles", VIEW, listing=ROLES)
    def get(self) -> FlowPage[Role]:
        page = self.page(self.held.roles())
        return flow_page(page, [_role(each) for each in page.rows])

    @operation("Create a role", MANAGE, body=RoleBody, status=201)
    def post(self) -> Role:
        return self.save_role(models.Role(organisation=self.organisation), self.body)


class OneRole(TeamEndpoint):
    @operation("Read a role", VIEW)
    def get(self, role: str) -> Items[Role]:
        return {"items": [_role(self.held.roles().get(public_id=role))]}

    @operation("Change a role", MANAGE, body=Body.PATCH)
    def patch(self, role: str) -> Role:
        found = self.turn().roles().get(public_id=role)
        return self.save_role(found, self.patched(_role(found), RoleBody))

    @operation("Delete a role", MANAGE, status=204)
    def delete(self, role: str) -> None:
        members.delete_role(self.held.roles().get(public_id=role), actor=self.actor)


class Members(TeamEndpoint):
    @operation("List members", VIEW, listing=MEMBERS)
    def get(self) -> FlowPage[Member]:
        page = self.page(self.held.members())
        return flow_page(page, [_member(each) for each in page.rows])


class OneMember(TeamEndpoint):
    @operation("Read a member", VIEW)
    def get(self, member: str) -> Items[Member]:
        return {"items": [_member(self.held.members().get(public_id=member))]}

    @operation("Change a member's roles", MANAGE, body=Body.PATCH)
    def patch(self, member: str) -> Member:
        found = self.turn().members().get(public_id=member)
        roles = self.patched(_member(found), HeldRoles)["roleIds"]
        members.set_roles(found, roles, actor=self.actor)
        return _member(found)

    @operation("Remove a member", MANAGE, status=204)
    def delete(self, member: str) -> None:
        members.remove_member(self.held.members().get(public_id=member), actor=self.actor)


class Clients(TeamEndpoint):
    @operation("List API clients", VIEW, listing=CLIENTS)
    def get(self) -> FlowPage[Client]:
        page = self.page(self.held.clients())
        return flow_page(page, [_client(each) for each in page.rows])

    @operation("Create an API client", MANAGE, body=NewClient, status=201)
    def post(self) -> ClientSecret:
        """The secret is shown only now."""
        name, roles = self.body["name"], set(self.body["roleIds"])
        client, secret = credentials.add_client(self.organisation, name, roles, actor=self.actor)
        return {"id": client.public_id, "secret": secret}


class OneClient(TeamEndpoint):
    @operation("Read an API client", VIEW)
    def get(self, client: str) -> Items[Client]:
        return {"items": [_client(self.held.clients().get(public_id=client))]}

    @operation("Change an API client's roles", MANAGE, body=Body.PATCH)
    def patch(self, client: str) -> Client:
        found = self.turn().clients().get(public_id=client)
        roles = self.patched(_client(found), HeldRoles)["roleIds"]
        members.set_roles(found, roles, actor=self.actor)
        return _client(found)

    @operation("Revoke an API client", MANAGE, status=204)
    def delete(self, client: str) -> None:
        """Its tokens stop at once. It stays listed, to say what it made."""
        credentials.revoke_client(self.held.clients().get(public_id=client), actor=self.actor)


class Secret(TeamEndpoint):
    @operation("Replace an API client's secret", MANAGE)
    def post(self, client: str) -> ClientSecret:
        """The old secret and its tokens stop at once."""
        found = self.held.clients().get(public_id=client)
        return {"id": client, "secret": credentials.rotate_secret(found, actor=self.actor)}
