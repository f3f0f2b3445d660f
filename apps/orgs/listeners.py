"""Puts what allauth changes by itself into the audit log."""

from typing import Any

from allauth.mfa import signals
from django.dispatch import receiver

from apps.orgs.actors import Actor
from apps.orgs.audit import log_change
from apps.orgs.models import User

_DONE = {
    signals.authenticator_added: "Added",
    signals.authenticator_removed: "Removed",
    signals.authenticator_reset: "Replaced",
}


@receiver(list(_DONE))
def log_second_factor(signal: Any, user: User, authenticator: Any, **_: Any) -> None:
    detail = f"{_DONE[signal]} a second factor: {authenticator.get_type_display()}"
    log_change(Actor(user), "Update", user, detail)
