"""A connection's `auth`, to and from an account's settings."""

import re
from typing import TypedDict

from rest_framework.fields import BooleanField

from apps.api.errors import Refusal
from apps.api.fields import Text, shape
from apps.api.flow_service import flag, note
from apps.api.flow_specs import SOURCES
from apps.api.wire import Json
from apps.sources.models import Account
from apps.streams.inlets import inlet_id, inlet_url
from forebay.connectors.registry import DATABASES

_STRING = "auth.params.connectionString"
# A value is quoted or braced if it holds a semicolon, and a doubled mark inside stands for one.
_PAIR = re.compile(
    r"""([^=;]+)=\s*+(?:"((?:[^"]|"")*+)"|'((?:[^']|'')*+)'|\{((?:[^}]|\}\})*+)\}|([^;]*+))"""
    r"\s*+(?:;[\s;]*+|\Z)"
)
_KEYS = {
    **dict.fromkeys(("server", "host", "datasource"), "host"),
    **dict.fromkeys(("uid", "user", "userid", "username"), "user"),
    **dict.fromkeys(("password", "pwd"), "password"),
    **dict.fromkeys(("database", "initialcatalog"), "database"),
    "port": "port",
    "sslmode": "tls",
}
# Modes that fall back to plain text are left out on purpose.
_TLS = {
    **dict.fromkeys(("verify", "verifyfull", "verifyca", "verifyidentity"), "verify"),
    **dict.fromkeys(("require", "required"), "require"),
    **dict.fromkeys(("off", "disable", "disabled", "none"), "off"),
}

_NAMES = {name for source in SOURCES.values() for name in source.params} | {"connectionString"}
Params = shape(
    "AuthParams",
    {name: note(100_000) for name in sorted(_NAMES)} | {"authenticationRequired": flag()},
)
AuthBody = shape("AuthBody", {"specName": Text(200), "params": Params(required=False)})


class Auth(TypedDict):
    specName: str
    params: dict[str, str | bool]


def show_auth(account: Account) -> Auth | None:
    """Secrets are stored apart from the settings, so none can be among these."""
    source, own = SOURCES.get(account.kind), account.settings
    ways = (
        [way for way, auth in source.ways.items() if auth == own.get("auth", "")] if source else []
    )
    if not (source and ways):
        return None
    params = {name: own[setting] for name, setting in source.params.items() if setting in own}
    if own.get("auth") == "role":
        params["externalId"] = account.sandbox.organisation.external_id
    if account.kind == Account.HTTP:
        params["authenticationRequired"] = own.get("access") != "open"
        params |= {"name": account.name, "inletId": inlet_id(account)}
        params["inletUrl"] = inlet_url(account)
    return {"specName": ways[0], "params": params}


def values_of(kind: str, auth: Json) -> dict[str, str]:
    """An account's settings and secrets. What a connection string says wins."""
    source, params = SOURCES[kind], auth.get("params", {})
    if auth["specName"] not in source.ways:
        raise Refusal(400, f"auth.specName: Use {' or '.join(source.ways)}.")
    values = {own: params[name] for name, own in source.params.items() if name in params}
    if way := source.ways[auth["specName"]]:
        values["auth"] = way
    if kind == Account.HTTP:
        values["access"] = "open" if values.get("access") in BooleanField.FALSE_VALUES else "token"
        values["data_type"] = values.get("data_type", "").lower() or "xdm"
    if kind in DATABASES:
        values |= _parse(params.get("connectionString", ""))
        if mode := _folded(values.get("tls", "")):
            if mode not in _TLS:
                raise Refusal(400, "auth.params.sslMode: Use verify, require or off.")
            values["tls"] = _TLS[mode]
    return values


def _parse(text: str) -> dict[str, str]:
    """No message quotes the text, any part of which may be a password."""
    values, text, at = dict[str, str](), text.strip(), 0
    while at < len(text):
        pair = _PAIR.match(text, at)
        if not pair or not (name := _KEYS.get(_folded(pair[1]))) or name in values:
            raise Refusal(
                400,
                f"{_STRING}: Part {len(values) + 1} cannot be read. Write "
                "Server=…;Port=…;Database=…;UID=…;Password=…;SslMode=…, each once, and put "
                "a value that holds a semicolon in double quotes.",
            )
        quoted = zip("\"'}", pair.groups()[1:4], strict=True)
        found = [value.replace(mark * 2, mark) for mark, value in quoted if value is not None]
        values[name], at = found[0] if found else pair[5].strip(), pair.end()
    return values


def _folded(word: str) -> str:
    return re.sub(r"[\s_-]", "", word.lower())
