"""Inlets: accounts that take messages. `update_account` changes their settings."""

import hashlib
import re
import shlex
import uuid
from collections.abc import Sequence

from django.conf import settings
from django.core.exceptions import ValidationError

from apps.dataflows.models import Dataflow
from apps.orgs.actors import Actor
from apps.orgs.audit import save_change
from apps.orgs.credentials import new_secret
from apps.orgs.models import Sandbox
from apps.orgs.permissions import Permission
from apps.sources.accounts import connect, create_account
from apps.sources.models import Account
from forebay.connectors.http import HttpConnector

# A longer body would bury the command, and a terminal may cut it short.
LONGEST_BODY, FROM_FILE = 3000, "--data-binary @message.json"


def create_inlet(
    sandbox: Sandbox,
    name: str,
    *,
    data_type: str = "raw",
    is_open: bool = False,
    origins: Sequence[str] = (),
    source_id: str = "",
    actor: Actor,
) -> Account:
    if origins and not is_open:
        raise ValidationError("A page cannot keep a token secret, so only open inlets allow them.")
    values = {
        "data_type": data_type,
        "access": "open" if is_open else "token",
        "origins": " ".join(origins),
        "source_id": source_id,
    }
    return create_account(sandbox, Account.HTTP, name, values, actor=actor)


def rotate_inlet_secret(inlet: Account, *, actor: Actor) -> str:
    """A new shared secret, which is never shown again. An earlier one stops at once."""
    secret = new_secret()
    _set_secret(inlet, {"secret": secret}, "Rotate", actor)
    return secret


def remove_inlet_secret(inlet: Account, *, actor: Actor) -> None:
    _set_secret(inlet, {}, "Revoke", actor)


def _set_secret(inlet: Account, secrets: dict[str, str], action: str, actor: Actor) -> None:
    actor.require(Permission.MANAGE_SOURCES, inlet.sandbox)
    settings_of(inlet)
    inlet.seal_secrets(secrets)
    save_change(actor, inlet, action, "Its shared secret", only=["sealed_secrets"])


def settings_of(inlet: Account) -> HttpConnector:
    if inlet.kind != Account.HTTP:
        raise ValidationError("This account is not an inlet.")
    connector = connect(inlet)
    assert isinstance(connector, HttpConnector)
    return connector


def inlet_id(inlet: Account) -> str:
    """64 hex digits, of which the first half are the account's id."""
    own = uuid.UUID(inlet.public_id).hex
    return own + hashlib.sha256(own.encode()).hexdigest()[:32]


def find_inlet(name: str) -> Account | None:
    """By its inlet id, or the account's own."""
    public_id = str(uuid.UUID(name[:32])) if re.fullmatch("[0-9a-f]{64}", name) else name
    found = Account.objects.filter(kind=Account.HTTP, public_id=public_id, sandbox__ended_at=None)
    inlet = found.select_related("sandbox__organisation").first()
    return inlet if inlet and name in (inlet.public_id, inlet_id(inlet)) else None


def inlet_url(inlet: Account, *, batched: bool = False) -> str:
    return f"{settings.FOREBAY_URL}/collection/{'batch/' * batched}{inlet_id(inlet)}"


def curl_line(dataflow: Dataflow, record: str = '{"id": "1"}') -> str:
    """A command that sends a record to this dataflow alone. It takes the token from $TOKEN."""
    inlet = dataflow.selection.account
    own = settings_of(inlet)
    body = f'{{"body": {{"xdmEntity": {record}}}}}' if own.is_xdm else record
    data = f"--data-raw {shlex.quote(body)}" if len(body) <= LONGEST_BODY else FROM_FILE
    words = [
        f"curl {shlex.quote(inlet_url(inlet))}",
        "" if own.is_open else '-H "Authorization: Bearer $TOKEN"',
        f"-H 'x-adobe-flow-id: {dataflow.public_id}'",
        "-H 'Content-Type: application/json'",
        data,
    ]
    return " ".join(filter(None, words))
