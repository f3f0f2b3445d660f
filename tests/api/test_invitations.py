import pytest

from apps.orgs.credentials import add_client, issue_token, revoke_client, rotate_secret
from apps.orgs.invitations import accept_as_new_user, find_invitation
from apps.orgs.members import set_roles
from apps.orgs.models import Invitation, Role
from tests.factories import operator, work

URL = "/data/foundation/team/invitations"


@pytest.fixture
def roles(prod):
    organisation = prod.organisation
    permissions = ["team.manage", *organisation.roles.get(name="Viewer").granted]
    Role.objects.create(
        organisation=organisation, name="Host", permissions=permissions, all_sandboxes=True
    )
    return {role.name: role for role in organisation.roles.all()}


@pytest.fixture
def host(prod, roles, client):
    """An API client that may invite viewers. Its `post` calls as it."""
    host, secret = add_client(prod.organisation, "HR", [roles["Host"]], actor=operator())
    headers = {
        "Authorization": f"Bearer {issue_token(host.public_id, secret)}",
        "x-api-key": host.public_id,
        "x-gw-ims-org-id": prod.organisation.public_id,
    }
    host.post = lambda url, **body: client.post(url, body, "application/json", headers=headers)
    host.get = lambda url: client.get(url, headers=headers)
    host.invite = lambda role="Viewer", **more: host.post(
        URL, email="New@team.example", roleIds=[roles[role].public_id], **more
    )
    return host


def behind(issued):
    return find_invitation(issued["link"].split("/")[-2])


def test_link_is_shown_once_and_only_the_latest_admits(host, roles, client):
    first = host.invite().json()
    second = host.post(f"{URL}/{first['id']}/link").json()

    [listed] = host.get(URL).json()["items"]
    assert listed | {"link": second["link"]} == second and "link" not in listed
    assert not behind(first)
    assert "API client HR has invited" in client.get(second["link"]).text
    user = accept_as_new_user(behind(second), name="", password="a long passphrase")
    assert user.email == "new@team.example"
    assert list(user.memberships.get().roles.all()) == [roles["Viewer"]]


def test_emailed_link_is_not_in_the_reply(host, smtp):
    reply = host.invite(sendEmail=True).json()
    work()

    assert "link" not in reply
    assert "API client HR has invited" in smtp.messages[0].get_content()


def test_message_that_is_refused_for_good_is_not_tried_again(host, smtp):
    smtp.refusals = ["554 No"]
    host.invite(sendEmail=True)
    work()

    [listed] = host.get(URL).json()["items"]
    assert listed["delivery"] == "not_sent" and "(554)" in listed["note"]


def test_client_cannot_give_more_than_it_holds(host):
    assert host.invite("Admin").status_code == 403
    assert not Invitation.objects.exists()


@pytest.mark.parametrize("end", ["revoke", "rotate", "demote"])
def test_link_ends_with_its_clients_access(host, roles, end):
    issued = host.invite().json()
    assert behind(issued)

    if end == "demote":
        set_roles(host, [roles["Viewer"]], actor=operator())
    else:
        {"revoke": revoke_client, "rotate": rotate_secret}[end](host, actor=operator())

    assert not behind(issued)
