from urllib.parse import urlsplit

import pytest

from apps.orgs.actors import Actor
from apps.orgs.credentials import create_sign_in_link
from apps.orgs.models import User
from tests import factories
from tests.portal.visiting import Visitor

PASSWORD = "tide-gate-42"


@pytest.fixture
def user(admin):
    user = admin.actor.user
    user.set_password(PASSWORD)
    user.save()
    admin.client.force_login(user)
    return user


def link_for(user):
    return urlsplit(create_sign_in_link(user, actor=factories.operator())).path


def test_a_link_signs_in_once(client, user, sandbox):
    link = link_for(user)

    assert client.head(link).status_code == 405
    assert client.get(link, follow=True).request["PATH_INFO"] == sandbox.portal_path
    client.post("/sign-out/")
    assert "forebay signin-link" in client.get(link).text
    assert client.get(sandbox.portal_path).url.startswith("/sign-in/")


def test_only_the_right_password_signs_in_and_never_leads_to_another_site(client, user):
    given = {"login": user.email.upper(), "next": "//elsewhere.example/"}

    assert "do not match" in client.post("/sign-in/", given | {"password": "wrong"}).text
    assert client.post("/sign-in/", given | {"password": PASSWORD}).url == "/"


def test_someone_with_no_role_is_told_so(sandbox):
    outsider = Visitor(Actor(User.objects.create(email="new@team.example")), sandbox)

    assert "No sandbox yet" in outsider.get("/").text
    assert outsider.open("home").response.status_code == 404


def test_the_operator_is_invited_to_set_an_email_and_password(operator):
    assert "Set your email and a password" in operator.open("home").text
    assert "too short" in operator.get("/profile/").submit(email="a@b.example", password="x").text

    operator.submit(password=PASSWORD)

    assert "Your profile is saved" in operator.text
    assert "sign in again" not in operator.text


@pytest.mark.parametrize("change", [{"email": "new@team.example"}, {"password": "other-tide-43"}])
def test_changing_an_email_or_password_needs_the_current_one(admin, user, change):
    assert "Enter your current password" in admin.get("/profile/").submit(**change).text
    assert "Your profile is saved" in admin.submit(current=PASSWORD, **change).text


def test_a_link_lets_someone_replace_a_forgotten_password(admin, user):
    admin.get(link_for(user)).get("/profile/").submit(password="other-tide-43")

    user.refresh_from_db()
    assert user.check_password("other-tide-43")
