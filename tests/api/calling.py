"""Makes the calls that tests/routes states, in this process."""

import copy
import json
from contextlib import contextmanager

from django.db import connection, transaction
from django.test import Client
from django.urls import reverse

from apps.datasets.installation import MARKER, get_lake
from apps.orgs.actors import inside
from apps.orgs.credentials import add_client, issue_token
from tests.factories import operator
from tests.routes.api import services
from tests.world import populate

CALLS = [call for service in services() for call in service.CALLS]


def make_world(sandbox, s3):
    """With `admin` and `viewer`: the headers of clients that hold that role in every sandbox."""
    organisation = sandbox.organisation
    organisation.allowed_networks = "127.0.0.0/8"
    organisation.save()
    with inside(sandbox):
        world = populate(sandbox, s3)
        world.sandbox, world.s3 = sandbox, s3
        for service in services():
            getattr(service, "extend", id)(world)
    world.admin, world.viewer = headers_of(sandbox, "admin"), headers_of(sandbox, "viewer")
    return world


def headers_of(sandbox, preset):
    roles = list(sandbox.organisation.roles.filter(preset=preset, all_sandboxes=True))
    client, secret = add_client(sandbox.organisation, "Script", roles, actor=operator())
    return {
        "Authorization": f"Bearer {issue_token(client.public_id, secret)}",
        "x-api-key": client.public_id,
        "x-gw-ims-org-id": sandbox.organisation.public_id,
        "x-sandbox-name": sandbox.name,
    }


def send(call, request, headers):
    """The reply, with its whole body as `body`."""
    body = request.get("body", b"")
    is_raw = isinstance(body, bytes)
    reply = Client().generic(
        call.method.upper(),
        reverse(f"api:{call.route}", kwargs=request.get("path")),
        body if is_raw else json.dumps(body),
        "application/octet-stream" if is_raw else "application/json",
        query_params=request.get("query"),
        headers=headers | request.get("headers", {}),
    )
    reply.body = reply.getvalue()
    return reply


def leaves(value, place=()):
    """{place: value}, where a place is the keys and indexes that lead to it."""
    if not isinstance(value, dict | list):
        return {place: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, part in parts for at, leaf in leaves(part, (*place, key)).items()}


def replaced(request, place, value):
    holder = request = copy.deepcopy(request)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    return request


@contextmanager
def undone():
    """The lake's count of commits goes back with the database's, or nothing more is written."""
    lake = get_lake()
    marker = lake.size(MARKER) and lake.read(MARKER)
    try:
        with transaction.atomic():
            yield
            transaction.set_rollback(True)
    finally:
        if marker and marker != lake.read(MARKER):
            lake.replace(MARKER, marker)


def database():
    """Every row of every table."""
    with connection.cursor() as cursor:
        rows = {}
        for table in connection.introspection.table_names(cursor):
            cursor.execute(f'SELECT * FROM "{table}"')
            rows[table] = sorted(map(repr, cursor.fetchall()))
        return rows
