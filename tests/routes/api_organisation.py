from functools import partial

from apps.orgs.members import save_role
from apps.orgs.models import Role
from tests.factories import make_member, make_sandbox, operator
from tests.routes.api import Call, by_id

Team = partial(Call, viewer=False, shared=True)


def extend(world):
    organisation = world.sandbox.organisation
    world.spare = make_sandbox(organisation, f"spare-{world.sandbox.pk}")
    world.spare_role = Role(organisation=organisation)
    permissions = ["schemas.view"]
    name = f"Spare {world.sandbox.pk}"
    save_role(
        world.spare_role, name=name, permissions=permissions, sandboxes=None, actor=operator()
    )
    make_member(world.sandbox, "admin")


def spare(**request):
    return lambda world: {"path": {"name": world.spare.name}, **request}


def new_role(world):
    return {"body": {"name": "R", "permissions": ["audit.view"], "sandboxes": [world.spare.name]}}


def changed_role(world):
    patch = [{"op": "replace", "path": "/sandboxes", "value": [world.spare.name]}]
    return by_id(role="spare_role")(world) | {"body": patch}


def one_more_role(kind):
    return lambda world: (
        by_id(**{kind: kind})(world)
        | {"body": [{"op": "add", "path": "/roleIds/-", "value": world.spare_role.public_id}]}
    )


CALLS = [
    Call("own-sandboxes", shared=True),
    Call("sandbox-types", shared=True),
    Team("sandboxes"),
    Team(
        "sandboxes", "post", lambda _: {"body": {"name": "n", "title": "N", "type": "development"}}
    ),
    Call("sandbox", "get", spare(), shared=True),
    Team("sandbox", "patch", spare(body={"title": "New"})),
    Team("sandbox", "put", spare(body={"action": "reset"})),
    Team("sandbox", "delete", spare()),
    Team("roles"),
    Team("roles", "post", new_role),
    Team("role", "get", by_id(role="role")),
    Team("role", "patch", changed_role),
    Team("role", "delete", by_id(role="spare_role")),
    Team("members"),
    Team("member", "get", by_id(member="member")),
    Team("member", "patch", one_more_role("member")),
    Team("member", "delete", by_id(member="member")),
    Team("invitations"),
    Team(
        "invitations",
        "post",
        lambda world: {"body": {"email": "new@team.example", "roleIds": [world.role.public_id]}},
    ),
    Team("invitation", "get", by_id(invitation="invitation")),
    Team("invitation", "delete", by_id(invitation="invitation")),
    Team(
        "invitation-link",
        "post",
        lambda world: by_id(invitation="invitation")(world) | {"body": {"sendEmail": False}},
    ),
    Team("clients"),
    Team("clients", "post", lambda w: {"body": {"name": "N", "roleIds": [w.role.public_id]}}),
    Team("client", "get", by_id(client="client")),
    Team("client", "patch", one_more_role("client")),
    Team("client", "delete", by_id(client="client")),
    Team("client-secret", "post", by_id(client="client")),
    Call(
        "audit-events",
        "get",
        lambda world: {"query": {"property": f"assetId=={world.dataflow.public_id}"}},
        viewer=False,
        filters=("query.property",),
    ),
]
