import pytest
from django.core.management import call_command
from django.utils import timezone

from apps.orgs.addresses import is_confirmed
from apps.orgs.members import set_roles
from apps.orgs.models import Invitation, User
from tests import factories
from tests.factories import make_member, make_organisation, work
from tests.orgs.people import make_holder
from tests.portal.signing_in import PASSWORD, Stranger, link_in, with_password
from tests.portal.visiting import Visitor

EMAIL, SPENT = "new@team.example", "no longer works"


@pytest.fixture
def owner(sandbox):
    return Visitor(make_holder(sandbox.organisation, "Admin"), sandbox)


def invite(owner, email=EMAIL, by="link"):
    role = owner.sandbox.organisation.roles.get(name="Engineer")
    owner.open("invite").submit(email=email, roles=[role.public_id], by=by)
    work()
    return link_in(owner.text) if by == "link" else None


def test_a_copied_link_makes_one_account_and_proves_no_address(owner, sandbox, capsys):
    link = invite(owner, EMAIL.upper())
    secret = link.split("/")[2]
    call_command("dumpdata", "--all")
    assert secret not in capsys.readouterr().out
    assert secret not in owner.open("team").markup
    assert secret not in owner.open("invitation", Invitation.objects.get()).markup
    newcomer = Stranger().get(link)
    assert "too short" in newcomer.submit(password="x").text

    newcomer.submit(name="Noor", password=PASSWORD)

    user = User.objects.get(email=EMAIL)
    assert (newcomer.path, newcomer.user_id) == (sandbox.portal_path, user.pk)
    assert user.memberships.get().roles.get().name == "Engineer"
    assert not is_confirmed(user)
    assert SPENT in Stranger().get(link).text


def test_an_emailed_link_is_seen_by_nobody_else_and_proves_the_address(owner, smtp):
    smtp.refusals.append("451 Try later")
    invite(owner, by="email")
    assert "did not take the message (451)" in owner.open("team").text
    factories.skip_backoff()
    work()
    (message,) = smtp.messages
    assert "Emailed" in owner.reload().text and "/join/" not in owner.markup

    Stranger().get(link_in(message)).submit(password=PASSWORD)

    assert is_confirmed(User.objects.get(email=message["To"]))


@pytest.mark.parametrize("is_sent", [True, False])
def test_a_link_copied_after_an_email_proves_nothing(owner, smtp, is_sent):
    role = owner.sandbox.organisation.roles.get(name="Viewer")
    owner.press("invite", email=EMAIL, roles=[role.public_id], by="email")
    if is_sent:
        work()
    link = link_in(owner.press("invitation", Invitation.objects.get(), do="link").text)
    work()

    assert [SPENT in Stranger().get(link_in(m)).text for m in smtp.messages] == [True] * is_sent
    Stranger().get(link).submit(password=PASSWORD)
    assert not is_confirmed(User.objects.get(email=EMAIL))


def test_a_link_never_opens_an_existing_account(owner, sandbox):
    theirs = with_password(make_member(make_organisation()).user)
    link = invite(owner, theirs.email)
    holder = Stranger().get(link)

    assert "Sign in to accept" in holder.submit(password="taken-over-1").text
    assert not holder.user_id
    assert "for another address" in owner.get(link).submit().text
    assert theirs.memberships.count() == 1

    assert Stranger().sign_in(theirs.email).get(link).submit().path == sandbox.portal_path
    assert theirs.memberships.count() == 2


@pytest.mark.parametrize("end", ["revoked", "replaced", "expired", "sender demoted"])
def test_a_link_ends(owner, sandbox, end):
    link = invite(owner)
    opened, invitation = Stranger().get(link), Invitation.objects.get()

    if end == "expired":
        Invitation.objects.update(expires_at=timezone.now())
    elif end == "sender demoted":
        viewer = sandbox.organisation.roles.get(name="Viewer")
        set_roles(owner.actor.user.memberships.get(), [viewer], actor=factories.operator())
    else:
        owner.press("invitation", invitation, do="revoke" if end == "revoked" else "link")

    assert SPENT in opened.submit(password=PASSWORD).text
    assert not User.objects.filter(email=EMAIL).exists()


def test_a_mistake_is_named(owner):
    invite(owner)
    for email, problem in (
        (EMAIL, "already invited"),
        (owner.actor.user.email, "already a member"),
    ):
        invite(owner, email, by="email")
        assert problem in owner.text
    invite(owner, "other@team.example", by="email")
    assert "No mail server" in owner.text
    assert "at least one role" in owner.open("invite").submit(email="other@team.example").text
    assert Invitation.objects.count() == 1
