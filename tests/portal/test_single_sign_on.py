import runpy

import pytest
import requests
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret

import forebay.settings
from apps.orgs.addresses import is_confirmed, record_address
from apps.orgs.invitations import invite
from apps.orgs.models import User
from apps.orgs.services import set_password, update_profile
from tests.factories import make_member, operator
from tests.portal.signing_in import Provider, Stranger, code_for, with_password


@pytest.fixture
def provider(settings, monkeypatch, prod):
    """Set up as an operator would, through the environment."""
    server = Provider()
    given = {"ISSUER": server.url, "CLIENT_ID": "forebay", "CLIENT_SECRET": server.secret}
    for name, value in (given | {"NAME": "Harbour ID"}).items():
        monkeypatch.setenv(f"FOREBAY_OIDC_{name}", value)
    made = runpy.run_path(forebay.settings.__file__)
    settings.SOCIALACCOUNT_PROVIDERS = made["SOCIALACCOUNT_PROVIDERS"]
    settings.FOREBAY_OIDC_NAME = made["FOREBAY_OIDC_NAME"]
    yield server
    server.stop()


def arrive(provider, email, visitor=None, **claims):
    visitor = visitor or Stranger()
    provider.claims = {"sub": email, "email": email, "email_verified": True} | claims
    there = visitor.client.get("/oidc/sso/").url
    assert there.startswith(provider.url)
    back = requests.get(there, allow_redirects=False, timeout=10).headers["Location"]
    return visitor.get(back.removeprefix("http://testserver"))


@pytest.fixture
def user(prod):
    user = with_password(make_member(prod).user)
    record_address(user, proven=True)
    return user


def test_it_is_off_until_it_is_set_up(prod):
    assert "Sign in with" not in Stranger().get("/sign-in/").text
    assert Stranger().get("/oidc/sso/").response.status_code == 404


def test_an_existing_person_is_known_by_address_and_then_by_subject(provider, user, prod):
    assert "Sign in with Harbour ID" in Stranger().get("/sign-in/").text
    assert arrive(provider, user.email.upper(), sub="7").path == prod.portal_path
    assert arrive(provider, "renamed@team.example", sub="7").user_id == user.pk


def test_only_the_invited_get_a_new_account(provider, prod):
    assert "Ask an admin for an invitation" in arrive(provider, "new@team.example").text
    viewer = prod.organisation.roles.get(name="Viewer")
    invite(prod.organisation, "new@team.example", [viewer], by_email=False, actor=operator())
    assert not arrive(provider, "new@team.example", email_verified=False).user_id
    assert not User.objects.filter(email="new@team.example").exists()

    assert arrive(provider, "new@team.example", name="Noor").path == prod.portal_path

    user = User.objects.get(email="new@team.example", name="Noor")
    assert list(user.memberships.get().roles.all()) == [viewer]
    assert is_confirmed(user)


@pytest.mark.parametrize("verified", [False, "false", None])
def test_an_address_that_the_provider_has_not_verified_opens_nothing(provider, user, verified):
    visitor = arrive(provider, user.email, email_verified=verified)

    assert "has not verified" in visitor.text and not visitor.user_id


def test_an_unconfirmed_account_is_linked_only_from_inside(provider, prod):
    user = with_password(make_member(prod).user)
    assert "not confirmed" in arrive(provider, user.email).text
    inside = Stranger().sign_in(user.email)
    assert "another email address" in arrive(provider, "other@team.example", inside).text

    arrive(provider, user.email, inside)

    assert arrive(provider, user.email).user_id == user.pk


def test_it_does_not_skip_the_second_factor_or_revive_an_account(provider, user):
    TOTP.activate(user, key := generate_totp_secret())
    visitor = arrive(provider, user.email)
    assert not visitor.user_id
    assert visitor.submit(code=code_for(key)).user_id == user.pk

    User.objects.filter(pk=user.pk).update(is_active=False)
    assert "switched off" in arrive(provider, user.email).text


def test_a_provider_that_misbehaves_or_is_down_is_explained(provider, user):
    provider.audience = "another-application"
    assert "did not finish" in arrive(provider, user.email).text
    assert "did not finish" in Stranger().get("/oidc/sso/callback/?code=a&state=b").text
    provider.stop()
    assert "did not finish" in Stranger().get("/oidc/sso/").text


def test_whoever_took_an_address_is_out_once_its_owner_sets_a_password(provider, user):
    first = user.email
    assert arrive(provider, first).user_id == user.pk
    update_profile(user, email="owner@team.example", name="")
    assert not arrive(provider, "owner@team.example").user_id

    set_password(user, "other-tide-43")

    assert not arrive(provider, first).user_id
