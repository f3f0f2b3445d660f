"""Accounts: adding, changing and testing them, and looking through their files or tables."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from urllib.parse import quote, unquote

from django.conf import settings
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import connection, transaction
from django.db.models import ProtectedError

from apps.orgs.actors import Actor
from apps.orgs.audit import log_change, save_change
from apps.orgs.models import Sandbox
from apps.orgs.permissions import Permission
from apps.sources.models import Account
from forebay.connectors.base import Connector, Entry, Policy, Setting
from forebay.connectors.registry import connector_class
from forebay.engine.errors import DefinitionError, Failure

LISTING_LIMIT = 1000
SEARCH_LIMIT = 20_000
IN_USE = "Dataflows or drafts read from this account. Delete them first."


@dataclass(frozen=True)
class Listing:
    folder: str
    entries: list[Entry]
    is_cut: bool  # There may be more than these.
    root: str  # The account's top folder.


@contextmanager
def source_errors() -> Iterator[None]:
    """Outside a run, a source that cannot be read is a form error."""
    try:
        yield
    except (Failure, DefinitionError) as error:
        raise ValidationError(str(error)) from error


def connect(account: Account) -> Connector:
    organisation = account.sandbox.organisation
    policy = Policy(
        trusted=account.is_trusted,
        networks=(*settings.FOREBAY_ALLOWED_NETWORKS, *organisation.networks),
        external_id=organisation.external_id,
        reserved=(str(settings.FOREBAY_HOME), settings.FOREBAY_LAKE_URL, *_own_database()),
    )
    return connector_class(account.kind)(account.settings | account.open_secrets(), policy)


def _own_database() -> list[str]:
    if connection.vendor != "postgresql":
        return []
    own = connection.settings_dict
    # With no host, or a socket's folder, the server is on this machine.
    host = own["HOST"] if own["HOST"] and own["HOST"][0] != "/" else "localhost"
    host = f"[{host}]" if ":" in host else host
    return [f"postgresql://{host}:{own['PORT'] or 5432}/{quote(own['NAME'], safe='')}"]


def create_account(
    sandbox: Sandbox,
    kind: str,
    name: str,
    values: Mapping[str, str],
    *,
    description: str = "",
    as_tenant: bool = False,
    actor: Actor,
) -> Account:
    """`values` has the connector's settings and secrets. Only an account that works is saved.

    With `as_tenant`, the operator makes one that can reach only what a tenant's can.
    """
    actor.require(Permission.MANAGE_SOURCES, sandbox)
    account = Account(sandbox=sandbox, kind=kind, name=name, description=description)
    account.is_trusted = actor.is_operator and not as_tenant
    configure(account, values)
    check_account(account, actor=actor)
    save_change(actor, account)
    return account


def update_account(
    account: Account,
    name: str,
    values: Mapping[str, str],
    *,
    revision: int | None = None,
    actor: Actor,
) -> None:
    """A blank secret keeps its value, unless the host changes or other secrets are given.

    With `revision`, it is refused if someone else changes the account while it is being tested.
    """
    actor.require(Permission.MANAGE_SOURCES, account.sandbox)
    if account.kind == Account.UPLOAD:
        raise ValidationError("Uploads have no settings.")
    declared = connector_class(account.kind).settings
    changed = {
        setting
        for setting in declared
        if setting.locates
        and not setting.secret
        and _value(setting, values) != account.settings.get(setting.name, setting.default)
    }
    if changed and account.is_trusted and not actor.is_operator:
        raise PermissionDenied("The operator made this account, so only they may repoint it.")
    secrets_given = any(values.get(setting.name) for setting in declared if setting.secret)
    if not secrets_given and not any(setting.is_host for setting in changed):
        values = {**values, **account.open_secrets()}
    account.name = name
    configure(account, values)
    check_account(account, actor=actor)
    with transaction.atomic():
        same = Account.objects.select_for_update().filter(pk=account.pk, revision=revision or 0)
        if revision is not None and not same.first():
            raise ValidationError("The account was changed meanwhile. Try again.", code="conflict")
        save_change(actor, account, detail="Changed its credentials" if secrets_given else "")


@transaction.atomic
def delete_account(account: Account, *, actor: Actor) -> None:
    """Its credentials go with it. It is refused while a dataflow or a draft reads from it."""
    actor.require(Permission.MANAGE_SOURCES, account.sandbox)
    log_change(actor, "Delete", account)
    try:
        account.selections.all().delete()
        account.delete()
    except ProtectedError:
        raise ValidationError(IN_USE) from None


def check_account(account: Account, *, actor: Actor) -> list[str]:
    """Refuses an account that does not work, and gives advice on one that does."""
    actor.require(Permission.MANAGE_SOURCES, account.sandbox)
    with source_errors():
        return connect(account).test()


def browse(account: Account, folder: str = "", search: str = "", *, actor: Actor) -> Listing:
    """What is in a folder, or with `search`, the files or tables whose path contains it."""
    actor.require(Permission.MANAGE_SOURCES, account.sandbox)
    with source_errors():
        connector = connect(account)
        folder = folder or connector.root
        # Buckets are too large to search at once, but a database's schemas are not.
        if not search or (folder == "/" and account.kind == "s3"):
            seen = list(islice(connector.children(folder), LISTING_LIMIT + 1))
            is_cut = len(seen) > LISTING_LIMIT
        else:
            seen = list(islice(connector.walk(folder), SEARCH_LIMIT))
            is_cut = len(seen) == SEARCH_LIMIT

    def matches(entry: Entry) -> bool:
        below, sought = entry.path[len(folder) :].casefold(), search.casefold()
        if account.is_database:
            return sought in unquote(below) or sought in unquote(below.replace("/", "."))
        return sought in below

    found = list(filter(matches, seen))
    found.sort(key=lambda entry: (not entry.is_folder, entry.path))
    is_cut = is_cut or len(found) > LISTING_LIMIT
    return Listing(folder, found[:LISTING_LIMIT], is_cut, connector.root)


def _value(setting: Setting, values: Mapping[str, str]) -> str:
    """Spaces are part of a password, but around anything else they came with the pasting."""
    value = values.get(setting.name, "")
    if setting.is_multiline:
        value = value.replace("\r\n", "\n") if value.strip() else ""
    elif setting.name not in ("password", "passphrase"):
        value = value.strip()
    return value or setting.default


def configure(account: Account, values: Mapping[str, str]) -> None:
    """Gives an account its settings and sealed secrets, and saves nothing."""
    plain: dict[str, str] = {}
    secrets: dict[str, str] = {}
    errors = {}
    for setting in connector_class(account.kind).settings:
        if setting.when and values.get(setting.when[0]) != setting.when[1]:
            continue
        value = _value(setting, values)
        if setting.required and not value:
            errors[setting.name] = "This field is required."
        elif setting.choices and value not in dict(setting.choices):
            errors[setting.name] = "Choose one of the options."
        elif value:
            (secrets if setting.secret else plain)[setting.name] = value
    if errors:
        raise ValidationError(errors)
    account.settings = plain
    account.seal_secrets(secrets)
