"""Makes every call that tests/routes states, as those who may and those who must not."""

import pytest

from apps.api.urls import DOCUMENTED, urlpatterns
from tests.api.calling import CALLS, database, leaves, replaced, send, undone
from tests.api.loopback import watch_transactions
from tests.routes.api import OPEN

every_call = pytest.mark.parametrize("call", CALLS, ids=str)


def ids_of(world):
    return {each.public_id for each in vars(world).values() if hasattr(each, "public_id")}


def shown(ids, reply, request):
    """Those in the reply that the request did not itself hold."""
    return {each for each in ids if each.encode() in reply.body and each not in str(request)}


def test_every_method_of_every_route_is_covered():
    served = {
        (pattern.name, method)
        for pattern in DOCUMENTED
        for method in pattern.callback.cls.http_method_names
        if hasattr(pattern.callback.cls, method) and pattern.name not in OPEN
    }
    names = [pattern.name for pattern in urlpatterns]

    assert {(call.route, call.method) for call in CALLS} == served
    assert sorted(names) == sorted({call.route for call in CALLS} | OPEN)


@every_call
def test_the_sandboxs_admin_succeeds_and_sees_no_other_tenant(worlds, call, monkeypatch):
    request, awaited = call.ask(worlds.own), watch_transactions(monkeypatch)

    reply = send(call, request, worlds.own.admin)

    assert reply.status_code < 300, reply.body
    assert not awaited
    assert not shown(ids_of(worlds.foreign), reply, request)
    # The log also has the changes to the team, which are in no sandbox.
    if not call.shared and call.route != "audit-events":
        assert not shown(ids_of(worlds.sibling), reply, request)


@every_call
def test_viewer_only_reads_and_a_stranger_does_nothing(worlds, call):
    request, before = call.ask(worlds.own), database()
    may = call.method == "get" if call.viewer is None else call.viewer
    wrong_organisation = worlds.own.admin | {
        name: worlds.foreign.admin[name] for name in ("Authorization", "x-api-key")
    }

    status = send(call, request, worlds.own.viewer).status_code

    assert status < 300 if may else status == 403
    assert send(call, request, {}).status_code == 401
    assert send(call, request, wrong_organisation).status_code == 403
    assert database() == before


@every_call
def test_another_tenants_id_reaches_nothing(worlds, call):
    request, before = call.ask(worlds.own), database()
    own = leaves(request)

    for other in [worlds.foreign] if call.shared else [worlds.foreign, worlds.sibling]:
        theirs = call.ask(other)
        swaps = {at: leaf for at, leaf in leaves(theirs).items() if leaf != own[at]}
        attempts = [({at}, replaced(request, at, leaf)) for at, leaf in swaps.items()]
        for places, swapped in [*attempts, *([(set(swaps), theirs)] if len(swaps) > 1 else [])]:
            names = {".".join(map(str, at)) for at in places if at[0] != "headers"}
            with undone():
                reply = send(call, swapped, worlds.own.admin)
                assert not shown(ids_of(other), reply, swapped), names
                if names <= set(call.filters):
                    assert reply.status_code < 500, names
                else:
                    assert 400 <= reply.status_code < 500, names
                if reply.status_code >= 400 or call.method == "get":
                    assert database() == before, names
