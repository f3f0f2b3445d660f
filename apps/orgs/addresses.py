"""Whether a person has shown that their email address is theirs. allauth keeps the record."""

from allauth.account.models import EmailAddress

from apps.orgs.models import User


def is_confirmed(user: User) -> bool:
    return bool(EmailAddress.objects.filter(user=user, email=user.email, verified=True).exists())


def record_address(user: User, *, proven: bool = False) -> EmailAddress | None:
    """Makes `user.email` their only address, which drops a change that awaits confirmation."""
    EmailAddress.objects.filter(user=user).exclude(email=user.email).delete()
    if not user.email:
        return None
    changes = {"primary": True, "verified": True} if proven else {"primary": True}
    return EmailAddress.objects.update_or_create(user=user, email=user.email, defaults=changes)[0]


def pending_address(user: User) -> EmailAddress | None:
    return EmailAddress.objects.filter(user=user).exclude(email=user.email).first()
