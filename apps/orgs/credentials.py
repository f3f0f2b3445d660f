"""Sign-in links, API clients and their tokens."""

import hashlib
import secrets
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from apps.orgs.actors import Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.models import AccessToken, ApiClient, Role, Sandbox, SignInLink, User
from apps.orgs.permissions import Preset

LINK_LIFETIME = timedelta(hours=1)
TOKEN_LIFETIME = timedelta(seconds=86_399)


def _digest(secret: str) -> str:
    # The secrets are long and random, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


@transaction.atomic
def create_sign_in_link(user: User, *, actor: Actor) -> str:
    actor.require_operator()
    secret = secrets.token_urlsafe(32)
    SignInLink.objects.filter(expires_at__lt=timezone.now()).delete()
    link = SignInLink.objects.create(
        user=user, secret_hash=_digest(secret), expires_at=timezone.now() + LINK_LIFETIME
    )
    log_change(actor, "Create", link)
    return f"{settings.FOREBAY_URL}/sign-in/{secret}/"


@transaction.atomic
def redeem_sign_in_link(secret: str) -> User | None:
    """The link's user, for the first caller only."""
    valid = SignInLink.objects.filter(
        secret_hash=_digest(secret), expires_at__gt=timezone.now(), user__is_active=True
    )
    link = valid.first()
    if not link or not SignInLink.objects.filter(pk=link.pk).delete()[0]:
        return None
    log_change(Actor(link.user), "Use", link)
    return link.user


@transaction.atomic
def create_client(
    sandbox: Sandbox, name: str, preset: Preset, *, actor: Actor
) -> tuple[ApiClient, str]:
    """A client with a role in that sandbox alone, and its secret, which is never shown again."""
    actor.require_operator()
    secret = secrets.token_urlsafe(32)
    client = ApiClient(organisation=sandbox.organisation, name=name, secret_hash=_digest(secret))
    save_change(actor, client)
    role = Role(
        organisation=sandbox.organisation, name=f"API client {client.public_id}", preset=preset
    )
    save_change(actor, role)
    role.sandboxes.add(sandbox)
    client.roles.add(role)
    return client, secret


def issue_token(client_id: str, secret: str) -> str | None:
    """A new token, which leaves earlier ones valid. None if the credentials are wrong."""
    client = ApiClient.objects.filter(secret_hash=_digest(secret), is_active=True).first()
    if not client or client.public_id != client_id:
        return None
    token = secrets.token_urlsafe(32)
    client.tokens.filter(expires_at__lt=timezone.now()).delete()
    client.tokens.create(secret_hash=_digest(token), expires_at=timezone.now() + TOKEN_LIFETIME)
    return token


def client_of(token: str) -> ApiClient | None:
    valid = AccessToken.objects.filter(
        secret_hash=_digest(token), expires_at__gt=timezone.now(), client__is_active=True
    )
    found = valid.select_related("client__organisation").first()
    return found.client if found else None
