"""Inviting people to an organisation. A link is either emailed or shown once, never both."""

from collections.abc import Collection
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.mail import EmailMessage
from django.db import transaction
from django.db.models import QuerySet
from django.template.loader import render_to_string
from django.utils import timezone

from apps.jobs.kinds import JobKind
from apps.jobs.lease import Lease
from apps.jobs.services import enqueue
from apps.orgs import mail
from apps.orgs.actors import Actor
from apps.orgs.addresses import record_address
from apps.orgs.audit import log_change, save_change
from apps.orgs.credentials import digest, new_secret
from apps.orgs.grants import Holdings, names, require_some, take_turn
from apps.orgs.models import Invitation, Membership, Organisation, Role, User
from forebay.engine.errors import Failure

LIFETIME = timedelta(days=7)
Delivery = Invitation.Delivery


@transaction.atomic
def invite(
    organisation: Organisation, email: str, roles: Collection[Role], *, by_email: bool, actor: Actor
) -> tuple[Invitation, str]:
    """The invitation and, unless it is emailed, the link to pass on."""
    held, email = take_turn(actor, organisation), email.strip().lower()
    require_some(roles)
    held.require(roles)
    if organisation.memberships.filter(user__email=email).exists():
        raise ValidationError({"email": "This person is already a member."})
    organisation.invitations.filter(email=email, expires_at__lte=timezone.now()).delete()
    if organisation.invitations.filter(email=email).exists():
        raise ValidationError({"email": "This person is already invited. Resend or revoke that."})
    invitation = Invitation(organisation=organisation, email=email)
    link = _issue(invitation, by_email, actor, "Create", names(roles))
    invitation.roles.set(roles)
    return invitation, link


@transaction.atomic
def reissue(invitation: Invitation, *, by_email: bool, actor: Actor) -> str:
    """Ends the earlier link and starts the week again."""
    _claim(invitation, actor)
    return _issue(invitation, by_email, actor, "Resend", "")


@transaction.atomic
def revoke_invitation(invitation: Invitation, *, actor: Actor) -> None:
    _claim(invitation, actor)
    log_change(actor, "Revoke", invitation)
    invitation.delete()


def _claim(invitation: Invitation, actor: Actor) -> None:
    take_turn(actor, invitation.organisation).require(invitation.roles.all())
    if not Invitation.objects.filter(pk=invitation.pk).exists():
        raise ValidationError("This invitation has been accepted or revoked.")


def _issue(invitation: Invitation, by_email: bool, actor: Actor, action: str, detail: str) -> str:
    if by_email and not settings.FOREBAY_SENDS_EMAIL:
        raise ValidationError("No mail server is set up. Copy a link and pass it on.")
    secret = new_secret()
    invitation.secret_hash, invitation.expires_at = digest(secret), timezone.now() + LIFETIME
    invitation.delivery = Delivery.PENDING if by_email else Delivery.COPIED
    invitation.invited_by, invitation.invited_by_client = actor.user, actor.client
    invitation.note = ""
    save_change(actor, invitation, action, detail)
    if not by_email:
        return _link(secret)
    enqueue(SendInvitation, invitation.pk, sandbox_id=None)
    return ""


def _link(secret: str) -> str:
    return f"{settings.FOREBAY_URL}/join/{secret}/"


class SendInvitation(JobKind):
    name = "orgs.invite"
    backoff = (5, 15, 60, 300, 900)
    is_errand = True

    @property
    def waiting(self) -> QuerySet[Invitation]:
        return Invitation.objects.filter(pk=self.subject_id, delivery=Delivery.PENDING)

    def run(self, lease: Lease) -> None:
        # The secret is made here, so that it is stored nowhere while the job waits.
        secret, invitation = new_secret(), self.waiting.first()
        if not invitation or not self.waiting.update(secret_hash=digest(secret)):
            return
        context = {"invitation": invitation, "link": _link(secret)}
        subject = " ".join(f"Join {invitation.organisation} on Forebay".split())
        body = render_to_string("orgs/invitation.txt", context)
        try:
            mail.send(EmailMessage(subject, body, to=[invitation.email]))
        except Failure as failure:
            self.waiting.update(note=failure.message)
            raise
        self.waiting.filter(secret_hash=digest(secret)).update(delivery=Delivery.SENT, note="")

    def give_up(self, failure: Failure) -> None:
        self.waiting.update(delivery=Delivery.NOT_SENT, note=failure.message)


def open_invitations(**filters: str) -> list[Invitation]:
    """An invitation lapses when its sender could no longer make it."""
    found = Invitation.objects.filter(expires_at__gt=timezone.now(), **filters)
    return [
        each
        for each in found.select_related("organisation", "invited_by", "invited_by_client")
        if Holdings(Actor(each.invited_by, each.invited_by_client), each.organisation).may_manage(
            each.roles.all()
        )
    ]


def find_invitation(secret: str) -> Invitation | None:
    return next(iter(open_invitations(secret_hash=digest(secret))), None)


@transaction.atomic
def accept(invitation: Invitation, user: User) -> Membership:
    """For a user who has signed in by their own means: the link never signs anyone in."""
    actor = Actor(user)
    take_turn(actor, invitation.organisation)
    if not open_invitations(secret_hash=invitation.secret_hash):
        raise ValidationError("This invitation has been used, revoked or has expired.")
    if user.email != invitation.email:
        raise PermissionDenied("This invitation is for another email address.")
    roles = list(invitation.roles.all())
    member, _ = Membership.objects.get_or_create(organisation=invitation.organisation, user=user)
    member.roles.add(*roles)
    record_address(user, proven=invitation.proves_address)
    log_change(actor, "Accept", invitation, names(roles))
    invitation.delete()
    return member


@transaction.atomic
def accept_as_new_user(invitation: Invitation, *, name: str, password: str) -> User:
    if User.objects.filter(email=invitation.email).exists():
        raise ValidationError("There is already an account with this address. Sign in to it.")
    user = User(email=invitation.email, name=name)
    validate_password(password, user)
    user.set_password(password)
    save_change(Actor(user), user)
    accept(invitation, user)
    return user


@transaction.atomic
def admit_invited(email: str, name: str) -> User | None:
    """An account for someone whose address the identity provider vouches for, if invited."""
    if not (invitations := open_invitations(email=email)):
        return None
    user = User(email=email, name=name[:200])
    user.set_unusable_password()
    save_change(Actor(user), user)
    for invitation in invitations:
        accept(invitation, user)
    return user
