import html
import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.orgs.audit import log_change
from apps.orgs.credentials import create_client, issue_token
from apps.orgs.invitations import invite
from apps.orgs.models import ApiClient, Role, Sandbox
from tests import factories
from tests.factories import make_member, make_organisation, make_sandbox
from tests.orgs.people import make_holder
from tests.portal.visiting import Visitor


@pytest.fixture
def owner(sandbox):
    return Visitor(make_holder(sandbox.organisation, "Admin"), sandbox)


def test_a_custom_role_is_made_given_and_deleted(owner, viewer, sandbox):
    name, member = "<b>Auditor</b>", viewer.actor.user.memberships.get()
    assert "at least one permission" in owner.open("new-role").submit(name=name).text
    owner.submit(permissions=["audit.view"], sandboxes=["prod"])
    role = Role.objects.get(name=name)
    assert name in owner.text and name not in owner.markup

    owner.open("member", member).submit(roles=[role.public_id])

    assert viewer.open("audit").response.status_code == 200
    assert viewer.open("datasets").response.status_code == 403
    owner.press("role", role, do="delete")
    assert viewer.open("audit").response.status_code == 404


def test_a_removed_member_is_shut_out_and_their_dataflow_flagged(owner, admin, sandbox, tmp_path):
    dataflow = factories.make_dataflow(sandbox, tmp_path, actor=admin.actor)
    assert "no admin" in owner.press("member", owner.actor.user.memberships.get(), do="remove").text

    owner.press("member", admin.actor.user.memberships.get(), do="remove")

    assert f"Nobody gets the alerts of {dataflow}" in owner.text
    assert admin.open("home").response.status_code == 404


def test_the_admin_of_one_sandbox_keeps_roles_that_they_cannot_grant(owner, admin):
    member, own = owner.actor.user.memberships.get(), admin.actor.user.memberships.get().roles.get()

    admin.open("member", member).submit(roles=[own.public_id])

    assert {role.name for role in member.roles.all()} == {"Admin", own.name}
    assert admin.press("member", member, do="remove").response.status_code == 403


def test_a_clients_secret_is_shown_once(owner, sandbox):
    def secret():
        return re.search(r'id="client-secret">([\w-]+)', owner.markup)[1]

    role = sandbox.organisation.roles.get(name="Viewer")
    owner.open("new-client").submit(name="Export", roles=[role.public_id])
    client, first = ApiClient.objects.get(), secret()
    assert issue_token(client.public_id, first)
    assert owner.response["Cache-Control"] == "no-store"
    assert first not in owner.open("client", client).markup + owner.open("audit").markup

    owner.press("client", client, do="rotate")
    second = secret()
    assert issue_token(client.public_id, second) and not issue_token(client.public_id, first)
    assert "Revoked" in owner.press("client", client, do="revoke").text
    assert not issue_token(client.public_id, second)


def test_a_sandbox_is_created_reset_and_deleted_by_name(owner, sandbox):
    assert "lower-case" in owner.open("sandboxes").submit(name="My Box").text
    owner.submit(name="trial")
    assert "cannot be deleted" in owner.open("delete-sandbox").text
    owner.sandbox = first = Sandbox.objects.get(name="trial")

    assert "Type trial to confirm." in owner.open("reset-sandbox").submit(confirmation="x").text
    version = owner.value("version")
    assert "is reset" in owner.submit(confirmation="trial").text
    second = Sandbox.objects.get(name="trial")
    assert second.public_id != first.public_id
    owner.press("reset-sandbox", confirmation="trial", version=version)
    assert Sandbox.objects.get(name="trial") == second

    assert "is deleted" in owner.open("delete-sandbox").submit(confirmation="trial").text
    assert owner.open("home").response.status_code == 404


def test_the_audit_log_is_filtered_and_keeps_to_what_the_reader_may_see(owner, admin, sandbox):
    dev, foreign = make_sandbox(sandbox.organisation), make_organisation()
    log_change(owner.actor, "Reset", dev, "in-dev")
    log_change(admin.actor, "Update", sandbox, "in-prod")
    log_change(owner.actor, "Rotate", sandbox.organisation.roles.first(), "in-team")
    log_change(owner.actor, "Update", foreign, "in-foreign")
    today = timezone.now().date()

    def seen(visitor, **filters):
        return set(re.findall(r"\bin-(\w+)", visitor.open("audit", **filters).text))

    assert seen(owner) == seen(owner, period="custom", since=today) == {"dev", "prod", "team"}
    assert seen(admin) == seen(owner, who=str(admin.actor)) == seen(owner, q="N-PR") == {"prod"}
    assert seen(owner, sandbox="dev") == seen(owner, action="Reset") == {"dev"}
    assert seen(owner, kind="role") == {"team"}
    assert not seen(owner, period="custom", until=today - timedelta(days=1))
    assert not seen(admin, sandbox="dev") and str(owner.actor) not in admin.text
    assert not seen(owner, q="\0")


def test_paging_the_audit_log_keeps_its_filters(owner, sandbox):
    for number in range(51):
        log_change(owner.actor, "Reset", sandbox, f"entry-{number}.")

    markup = owner.open("audit", action="Reset").markup
    query = html.unescape(re.search(r'href="(\?action=Reset&amp;page=[^"]+)"', markup)[1])

    assert re.findall(r"entry-\d+", owner.get(owner.path + query).text) == ["entry-0"]


def test_pages_make_a_fixed_number_of_queries(owner, sandbox):
    def grow_and_count(number):
        box = make_sandbox(sandbox.organisation, f"box{number}")
        role = make_member(box).user.memberships.get().roles.get()
        create_client(box, "Script", "viewer", actor=factories.operator())
        invite(box.organisation, f"{number}@a.example", [role], by_email=False, actor=owner.actor)
        with CaptureQueriesContext(connection) as queries:
            for name in ("team", "invite", "roles", "new-role", "clients", "sandboxes", "audit"):
                assert owner.open(name).response.status_code == 200
        return len(queries)

    assert grow_and_count(1) == grow_and_count(2) == grow_and_count(3)
