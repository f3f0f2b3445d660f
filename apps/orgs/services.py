"""Organisations, sandboxes and people."""

from allauth.account.models import EmailAddress
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction

from apps.orgs.actors import Actor
from apps.orgs.addresses import is_confirmed, record_address
from apps.orgs.audit import log_change, save_change
from apps.orgs.models import Organisation, Role, Sandbox, User
from apps.orgs.permissions import Preset


def ensure_operator() -> User:
    """The first operator. On a new installation, makes them and an organisation."""
    operators = User.objects.filter(is_superuser=True, is_active=True).order_by("pk")
    if operator := operators.first():
        return operator
    with transaction.atomic():
        operator, _ = User.objects.update_or_create(
            email="", defaults={"is_superuser": True, "is_active": True}
        )
        operator.set_unusable_password()
        operator.save()
        if not Organisation.objects.exists():
            first = Organisation(name="My organisation", slug="main")
            create_organisation(first, actor=Actor(operator))
    return operator


@transaction.atomic
def create_organisation(organisation: Organisation, *, actor: Actor) -> Sandbox:
    """Saves it with the built-in roles, and returns its production sandbox."""
    actor.require_operator()
    save_change(actor, organisation)
    for preset in Preset:
        role = Role(organisation=organisation, name=preset.label, preset=preset, all_sandboxes=True)
        save_change(actor, role)
    sandbox = Sandbox(
        organisation=organisation,
        name=Sandbox.DEFAULT_NAME,
        title="Production",
        type=Sandbox.Type.PRODUCTION,
    )
    save_change(actor, sandbox)
    return sandbox


@transaction.atomic
def update_profile(user: User, *, email: str, name: str, password: str = "") -> None:
    """A person's change to their own details. A new address counts as not confirmed."""
    is_moved = email.strip().lower() != user.email
    user.email, user.name = email, name
    save_change(Actor(user), user)
    if is_moved:
        record_address(user)
    if password:
        set_password(user, password)


@transaction.atomic
def set_password(user: User, password: str) -> None:
    """Ends their other sessions, and a change of address that someone in one had begun."""
    validate_password(password, user)
    user.set_password(password)
    save_change(Actor(user), user, detail="Set a password")
    record_address(user)
    if not is_confirmed(user):
        # It was connected under another address, perhaps by whoever then took this one.
        SocialAccount.objects.filter(user=user).delete()


@transaction.atomic
def ask_for_address(user: User, email: str) -> EmailAddress:
    """The address to confirm. If it is a new one, the old one holds until then."""
    email, current = email.strip().lower(), record_address(user)
    if email == user.email:
        return current
    if User.objects.filter(email=email).exists():
        raise ValidationError({"email": "Another account has this email address."})
    return EmailAddress.objects.create(user=user, email=email)


@transaction.atomic
def clear_second_factor(user: User, *, actor: Actor) -> None:
    """For someone who has lost both their device and their recovery codes."""
    actor.require_operator()
    if Authenticator.objects.filter(user=user).delete()[0]:
        log_change(actor, "Update", user, "Turned off two-factor sign-in")
