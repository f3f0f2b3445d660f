import re

import pytest
from django.apps import apps
from django.contrib import admin
from django.urls import reverse

from apps.jobs.scope import every_sandbox
from apps.orgs.actors import inside
from apps.orgs.credentials import redeem_sign_in_link
from apps.orgs.models import AuditEntry, Membership, Organisation
from tests.factories import make_member, make_organisation, operator
from tests.world import populate

MODELS = [model for model in apps.get_models() if model.__module__.startswith("apps.")]


def page(model, name, *args):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{name}", args=args)


@pytest.fixture
def signed_in(client, prod):
    client.force_login(operator().user)
    return client


def test_every_model_is_in_the_admin():
    assert set(admin.site._registry) == set(MODELS)


def test_every_page_opens_and_shows_no_secret(signed_in, prod, s3):
    with inside(prod):
        world = populate(prod, s3)
    secrets = [s3.account["secret_key"], world.account.sealed_secrets, world.client.secret_hash]

    for model in MODELS:
        with every_sandbox():
            row = model.objects.first()
        urls = [page(model, "changelist") + "?q=a", page(model, "changelist")]
        for url in urls + ([page(model, "change", row.pk)] if row else []):
            response = signed_in.get(url)
            assert response.status_code == 200, url
            assert not [secret for secret in secrets if secret in response.text], url


def test_rows_of_a_dataset_cannot_be_edited_or_deleted(signed_in, prod, s3):
    with inside(prod):
        batch = populate(prod, s3).batch

    for action in ("change", "delete"):
        assert signed_in.post(page(type(batch), action, batch.pk), {"post": 1}).status_code == 403


def test_organisation_admin_is_kept_out(client, prod):
    client.force_login(make_member(prod).user)

    for model in MODELS:
        assert client.get(page(model, "changelist"), follow=True).status_code == 403


def test_new_organisation_gets_production_and_the_built_in_roles(signed_in):
    signed_in.post(page(Organisation, "add"), {"name": "Birds", "slug": "birds"})

    birds = Organisation.objects.get(slug="birds")
    assert [(box.name, box.type) for box in birds.sandboxes.all()] == [("prod", "production")]
    assert {role.name for role in birds.roles.all()} == {"Admin", "Engineer", "Steward", "Viewer"}
    with every_sandbox():
        assert AuditEntry.objects.filter(asset_id=birds.public_id, action="Create").exists()


def test_member_cannot_be_given_a_role_of_another_organisation(signed_in, prod):
    form = {
        "organisation": prod.organisation.pk,
        "user": operator().user.pk,
        "roles": [make_organisation().organisation.roles.first().pk],
    }

    response = signed_in.post(page(Membership, "add"), form)

    assert "Choose only roles of this organisation" in response.text
    assert not Membership.objects.exists()


def test_sign_in_link_made_for_a_member_works_once(signed_in, prod):
    user = make_member(prod).user
    form = {"action": "make_sign_in_links", "_selected_action": [user.pk]}

    response = signed_in.post(page(type(user), "changelist"), form, follow=True)

    secret = re.search(r"/sign-in/([\w-]+)/", response.text)[1]
    assert [redeem_sign_in_link(secret), redeem_sign_in_link(secret)] == [user, None]
