import pytest
from django.core.exceptions import PermissionDenied

from apps.datasets.schemas import create_schema
from apps.orgs.actors import Actor
from apps.orgs.models import AuditEntry, Role
from apps.orgs.permissions import Permission
from tests.factories import MEMBER_SCHEMA, make_member, make_organisation, make_sandbox


def test_roles_add_up_but_each_only_in_its_own_sandboxes(prod):
    dev = make_sandbox(prod.organisation)
    user = make_member(prod, "viewer").user
    role = Role.objects.create(organisation=prod.organisation, name="Builder", preset="engineer")
    role.sandboxes.add(dev)
    user.memberships.get().roles.add(role)
    actor = Actor(user)

    assert list(actor.sandboxes()) == [prod, dev]
    assert actor.may(Permission.MANAGE_SOURCES, dev)
    assert not actor.may(Permission.MANAGE_SOURCES, prod)


def test_manage_includes_view_and_datasets_include_schemas(prod):
    actor = make_member(prod, "", ["datasets.manage"])

    assert actor.permissions(prod) == {"datasets.manage", "datasets.view", "schemas.view"}


def test_role_never_reaches_into_another_organisation(prod):
    other = make_organisation()
    user = make_member(prod).user
    membership = user.memberships.get()
    membership.roles.get().sandboxes.add(other)
    membership.roles.add(other.organisation.roles.get(name="Admin"))

    assert list(Actor(user).sandboxes()) == [prod]
    assert not Actor(user).permissions(other)


def test_deactivated_user_holds_nothing(prod):
    user = make_member(prod).user
    user.is_active = False

    assert not Actor(user).sandboxes()
    assert not Actor(user).permissions(prod)


def test_service_checks_the_permission_and_audits_the_change(sandbox):
    with pytest.raises(PermissionDenied, match="Manage Schemas"):
        create_schema(sandbox, "Refused", MEMBER_SCHEMA, actor=make_member(sandbox, "viewer"))
    steward = make_member(sandbox, "steward")

    schema = create_schema(sandbox, "Members", MEMBER_SCHEMA, actor=steward)

    entry = AuditEntry.objects.get(asset_type="schema")
    assert (entry.actor, entry.action) == (steward.user.email, "Create")
    assert (entry.asset_id, entry.organisation) == (schema.public_id, sandbox.organisation)
