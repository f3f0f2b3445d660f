"""Whose account an identity from the operator's OpenID Connect provider opens."""

from django.core.exceptions import PermissionDenied
from django.db import transaction

from apps.orgs.actors import Actor
from apps.orgs.addresses import is_confirmed, record_address
from apps.orgs.audit import log_change
from apps.orgs.invitations import admit_invited
from apps.orgs.models import User


@transaction.atomic
def user_for(verified_email: str, name: str, *, signed_in: User | None) -> User:
    """For an identity's first sign-in. The address is blank unless the provider verified it."""
    if not (email := verified_email.strip().lower()):
        raise PermissionDenied("Your identity provider has not verified your email address.")
    if signed_in and signed_in.email != email:
        raise PermissionDenied("Your identity provider knows you by another email address.")
    user = User.objects.filter(email=email).first() or admit_invited(email, name)
    if not user or not user.is_active:
        raise PermissionDenied(f"{email} has no access here. Ask an admin for an invitation.")
    # Anyone can have typed an unconfirmed address, and would still hold the account.
    is_unclaimed = not user.last_login and not user.has_usable_password()
    if not (signed_in or is_unclaimed or is_confirmed(user)):
        raise PermissionDenied(
            "Your account's email address is not confirmed. Sign in with your password, "
            "then connect single sign-on from your profile."
        )
    record_address(user, proven=True)
    log_change(Actor(user), "Update", user, "Connected single sign-on")
    return user
