"""Who may send to an inlet."""

import hmac
import time

from apps.orgs.actors import Actor
from apps.orgs.credentials import client_of, digest
from apps.orgs.permissions import Permission
from apps.streams.routes import Refusal, Route

NEEDED = Permission.MANAGE_DATASETS
# How long a client's roles are taken on trust. Its token is checked in every commit.
_TRUST_SECONDS = 1.0
_MOST_TRUSTED = 10_000

_trusted: dict[tuple[str, int], float] = {}


def allows_origin(route: Route, origin: str) -> bool:
    own = route.settings
    return own.is_open and bool({"*", origin.lower()} & {*own.origins})


def admit(route: Route, authorization: str, origin: str, *, verify: bool) -> str:
    """The hash of the API client's token, if the request rests on one."""
    if route.settings.is_open:
        # A page can send some requests without asking first, so the answer is not enough.
        if origin and not allows_origin(route, origin):
            raise Refusal(403, "This inlet does not allow pages of that origin.")
        return ""
    scheme, _, token = authorization.strip().partition(" ")
    if scheme.lower() != "bearer" or not (token := token.strip()):
        raise Refusal(401, "This inlet needs a bearer token.")
    if hmac.compare_digest(token.encode(), route.settings.secret.encode()):
        return ""
    key, now = (digest(token), route.sandbox.pk), time.monotonic()
    if verify or _trusted.get(key, 0) < now:
        client = client_of(token)
        if not client or not Actor(client=client).may(NEEDED, route.sandbox):
            _trusted.pop(key, None)
            raise Refusal(
                403, f"The token is wrong or expired, or lacks the {NEEDED.label} permission."
            )
        if len(_trusted) >= _MOST_TRUSTED:
            _trusted.clear()
        _trusted[key] = now + _TRUST_SECONDS
    return key[0]
