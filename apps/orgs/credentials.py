"""Sign-in links, API clients and their tokens."""

import hashlib
import secrets
from collections.abc import Collection
from datetime import timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.orgs.actors import Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.grants import names, require_some, take_turn
from apps.orgs.models import AccessToken, ApiClient, Organisation, Role, Sandbox, SignInLink, User
from apps.orgs.permissions import Preset

LINK_LIFETIME = timedelta(hours=1)
TOKEN_LIFETIME = timedelta(seconds=86_399)


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def digest(secret: str) -> str:
    # The secrets are long and random, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


@transaction.atomic
def create_sign_in_link(user: User, *, actor: Actor) -> str:
    actor.require_operator()
    secret = new_secret()
    SignInLink.objects.filter(expires_at__lt=timezone.now()).delete()
    link = SignInLink.objects.create(
        user=user, secret_hash=digest(secret), expires_at=timezone.now() + LINK_LIFETIME
    )
    log_change(actor, "Create", link)
    return f"{settings.FOREBAY_URL}/sign-in/{secret}/"


@transaction.atomic
def redeem_sign_in_link(secret: str) -> User | None:
    """The link's user, for the first caller only."""
    valid = SignInLink.objects.filter(
        secret_hash=digest(secret), expires_at__gt=timezone.now(), user__is_active=True
    )
    link = valid.first()
    if not link or not SignInLink.objects.filter(pk=link.pk).delete()[0]:
        return None
    log_change(Actor(link.user), "Use", link)
    return link.user


@transaction.atomic
def add_client(
    organisation: Organisation, name: str, roles: Collection[Role], *, actor: Actor
) -> tuple[ApiClient, str]:
    """A client and its secret, which is never shown again."""
    require_some(roles)
    take_turn(actor, organisation).require(roles)
    secret = new_secret()
    client = ApiClient(organisation=organisation, name=name, secret_hash=digest(secret))
    save_change(actor, client, detail=names(roles))
    client.roles.set(roles)
    return client, secret


@transaction.atomic
def create_client(
    sandbox: Sandbox, name: str, preset: Preset, *, actor: Actor
) -> tuple[ApiClient, str]:
    """A client with a role of its own, in that sandbox alone."""
    actor.require_operator()
    title = f"API client {name[:70]} ({secrets.token_hex(3)})"
    role = Role(organisation=sandbox.organisation, name=title, preset=preset)
    save_change(actor, role)
    role.sandboxes.add(sandbox)
    return add_client(sandbox.organisation, name, [role], actor=actor)


@transaction.atomic
def rotate_secret(client: ApiClient, *, actor: Actor) -> str:
    """The old secret, and every token made with it, stops at once."""
    _claim(client, actor)
    if not client.is_active:
        raise ValidationError("This client is revoked. Make a new one.")
    secret = new_secret()
    client.secret_hash = digest(secret)
    save_change(actor, client, "Rotate")
    _end_grants(client)
    return secret


@transaction.atomic
def revoke_client(client: ApiClient, *, actor: Actor) -> None:
    """The row stays, to say what the client made."""
    _claim(client, actor)
    client.is_active = False
    save_change(actor, client, "Revoke")
    _end_grants(client)


def _end_grants(client: ApiClient) -> None:
    """Whoever had the secret may hold its tokens, and the links of its invitations."""
    client.tokens.all().delete()
    client.organisation.invitations.filter(invited_by_client=client).delete()


def _claim(client: ApiClient, actor: Actor) -> None:
    held = take_turn(actor, client.organisation)
    client.refresh_from_db()
    held.require(client.roles.all())


@transaction.atomic
def issue_token(client_id: str, secret: str) -> str | None:
    """A new token, which leaves earlier ones valid. None if the credentials are wrong."""
    # Locked, so that no token slips in behind a rotation.
    valid = ApiClient.objects.select_for_update(no_key=True).filter(is_active=True)
    client = valid.filter(secret_hash=digest(secret)).first()
    if not client or client.public_id != client_id:
        return None
    token = new_secret()
    client.tokens.filter(expires_at__lt=timezone.now()).delete()
    client.tokens.create(secret_hash=digest(token), expires_at=timezone.now() + TOKEN_LIFETIME)
    return token


def client_of(token: str) -> ApiClient | None:
    valid = AccessToken.objects.filter(
        secret_hash=digest(token), expires_at__gt=timezone.now(), client__is_active=True
    )
    found = valid.select_related("client__organisation").first()
    return found.client if found else None
