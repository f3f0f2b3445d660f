"""Reads a database's URL as an account's settings. No message repeats any of its values."""

import os
import re
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import unquote, urlsplit

from django.core.exceptions import ValidationError

_KINDS = {
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "mysql": "mysql",
    "mariadb": "mysql",
}
_PORTS = {"postgresql": 5432, "mysql": 3306}
_PASSWORD_VARIABLES = {"postgresql": "PGPASSWORD", "mysql": "MYSQL_PWD"}
# By libpq's names and MySQL's. An account never falls back from TLS, nor skips the host's name.
_MODES = {
    **dict.fromkeys(("disable", "disabled"), "off"),
    **dict.fromkeys(("allow", "prefer", "preferred", "require", "required"), "require"),
    **dict.fromkeys(("verify-ca", "verify-full", "verify-identity"), "verify"),
}
_FILES = {
    **dict.fromkeys(("sslrootcert", "sslca"), "ca_certificate"),
    "sslcert": "client_certificate",
    "sslkey": "client_key",
}
_FORM = (
    "Write the database's URL as {}://user:password@host:port/database, with any @ : / ? # or % "
    "in the password percent-encoded."
)


def database_kind(source: str) -> str | None:
    """A driver's name, as in postgresql+psycopg://, is passed over."""
    scheme = re.match(r"(\w+)(?:\+\w+)?://", source)
    return _KINDS.get(scheme[1].lower()) if scheme else None


def account_values(source: str, kind: str) -> dict[str, str]:
    """Only what the URL or the environment gives, and always the host, port, database and user."""
    malformed = ValidationError(_FORM.format(kind))
    try:
        url = urlsplit(source)
        port = _PORTS[kind] if url.port is None else url.port
    except ValueError:
        raise malformed from None
    # A later @ means that part of a password was taken for something else.
    if not url.hostname or not url.username or "#" in source or "@" in url.path + url.query:
        raise malformed
    values = {"host": url.hostname, "port": str(port), "user": unquote(url.username)}
    values["database"] = unquote(url.path.strip("/"))
    if password := unquote(url.password or "") or os.environ.get(_PASSWORD_VARIABLES[kind]):
        values["password"] = password
    for option in filter(None, url.query.split("&")):
        name, _, value = option.partition("=")
        values |= _option(name, unquote(value))
    if "ca_certificate" in values and values.get("tls") != "off":
        values["tls"] = "verify"
    return values


def default_tls(host: str) -> str:
    try:
        is_loopback = host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        is_loopback = False
    return "off" if is_loopback else "verify"


def _option(name: str, value: str) -> dict[str, str]:
    option = re.sub("[-_]", "", name.lower())
    if option == "sslmode":
        if mode := _MODES.get(value.lower().replace("_", "-")):
            return {"tls": mode}
        raise ValidationError(f"In the URL, {name} must be disable, require or verify-full.")
    if option not in _FILES:
        raise ValidationError(
            "The URL's only options are sslmode, sslrootcert, sslcert and sslkey, or MySQL's "
            "ssl-mode, ssl-ca, ssl-cert and ssl-key."
        )
    if (option, value) == ("sslrootcert", "system"):
        return {"ca_certificate": ""}
    try:
        return {_FILES[option]: Path(value).read_text()}
    except (OSError, ValueError):
        raise ValidationError(f"The URL's {name} is not a PEM file that can be read.") from None
