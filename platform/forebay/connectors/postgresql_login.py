"""Signs in to PostgreSQL with what the account holds, and nothing that the server has."""

import os
import ssl
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import IPv6Address, ip_address
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from forebay.connectors.base import SourceError
from forebay.connectors.network import resolve
from forebay.connectors.sql import (
    BAD_CERTIFICATE,
    CONNECT_SECONDS,
    NO_TLS,
    UNKNOWN_CERTIFICATE,
    SqlConnector,
)

APPLICATION = "forebay source"

# A blank path would mean libpq's own file in the operator's home.
_NO_FILE = f"{os.devnull}/none"
_FIXED = {
    "application_name": APPLICATION,
    "client_encoding": "UTF8",
    "connect_timeout": CONNECT_SECONDS,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
    # Not Kerberos, which would use the operator's ticket.
    "require_auth": "none,password,md5,scram-sha-256",
    "gssencmode": "disable",
    "sslpassword": "none",  # Or OpenSSL would ask for an encrypted key's at the terminal.
    **dict.fromkeys(("passfile", "sslcrl", "sslrootcert", "sslcert", "sslkey"), _NO_FILE),
}
_MODES = {"verify": "verify-full", "require": "require", "off": "disable"}
_FILES = {"sslrootcert": "ca_certificate", "sslcert": "client_certificate", "sslkey": "client_key"}
# libpq gives no code for a failed sign-in, only words.
_LASTING = {
    ("does not support SSL",): NO_TLS,
    ("could not read", "could not load", "private key file"): BAD_CERTIFICATE,
    ("certificate verify failed", "does not match host name"): UNKNOWN_CERTIFICATE,
    ("password authentication failed", "no password supplied"): (
        "The server did not accept the account's user and password."
    ),
    ("valid client certificate", "alert unknown ca", "certificate authentication failed"): (
        "The server did not accept the account's client certificate, or it has none."
    ),
    ("authentication method requirement",): (
        "The server asks for a way of signing in other than a password or a client certificate."
    ),
}
_BUSY = ("too many", "connection slots", "the database system is", "administrator command")


@contextmanager
def sign_in(account: SqlConnector) -> Iterator[psycopg.Connection[Any]]:
    host, port, database = account.setting("host"), account.port, account.setting("database")
    addresses = _addresses(account)
    _refuse_own(account.policy.reserved, addresses, port, database)
    password = account.setting("password")
    if not password and account.policy.trusted:
        password = os.environ.get("PGPASSWORD", "")
    with ExitStack() as stack:
        given: dict[str, Any] = {
            **_undo_environment(),
            **_FIXED,
            **_tls(account.setting, stack),
            # libpq tries each address in turn, and checks the certificate against the name.
            "host": ",".join([host] * len(addresses)),
            "hostaddr": ",".join(addresses),
            "port": port,
            "dbname": database,
            "user": account.setting("user"),
            "password": password,
        }
        try:
            connection = psycopg.connect(autocommit=True, **given)
        except psycopg.Error as error:
            raise _explain(str(error), f"{host}:{port}") from None
        stack.callback(connection.close)
        yield connection


def _addresses(account: SqlConnector) -> list[str]:
    """A blank one stands for a Unix socket."""
    host = account.setting("host")
    is_socket = host.startswith(("/", "@"))
    if "," in host or (is_socket and not account.policy.trusted):
        raise SourceError("The host must be one name or address, not a list or a socket's path.")
    return [""] if is_socket else account.addresses()


def _refuse_own(reserved: Sequence[str], addresses: list[str], port: int, database: str) -> None:
    for own in (conninfo_to_dict(url) for url in reserved if url.startswith("postgresql://")):
        # The server cuts a name at 63 bytes.
        same_name = str(own.get("dbname")).encode()[:63] == database.encode()[:63]
        if not same_name or str(own.get("port") or 5432) != str(port):
            continue
        host, found = str(own.get("host") or "/"), [""]
        if not host.startswith(("/", "@")):
            with suppress(OSError):
                found = resolve(host, None)
        if set(map(_machine, found)) & set(map(_machine, addresses)):
            raise SourceError("That is Forebay's own database, which cannot be a source.")


def _machine(text: str) -> str:
    """Blank for every way to say "this machine"."""
    address = ip_address(text or "::1")
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return "" if address.is_loopback or address.is_unspecified else str(address)


def _undo_environment() -> dict[str, str]:
    """libpq's own default for each option that a PG* variable or a service file has set."""
    return {
        option.keyword.decode(): (option.compiled or b"").decode()
        for option in psycopg.pq.Conninfo.get_defaults()
        if option.val != option.compiled and option.keyword != b"service"
    }


def _tls(setting: Callable[[str], str], stack: ExitStack) -> dict[str, str]:
    mode = setting("tls")
    options = {"sslmode": _MODES[mode], "sslcertmode": "allow"}
    if mode == "verify":
        # The OpenSSL inside psycopg's wheel does not know where this system keeps its authorities.
        options["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
    for option, name in _FILES.items():
        if (text := setting(name)) and (mode == "verify" or option != "sslrootcert"):
            # It has no name, so even a kill leaves no key on the disk.
            file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            file.write(text.encode())
            file.seek(0)
            options[option] = f"/dev/fd/{file.fileno()}"
    return options


def _explain(said: str, server: str) -> SourceError:
    for signs, message in _LASTING.items():
        if any(sign in said for sign in signs):
            return SourceError(message)
    if refusal := said.partition("FATAL:")[2].strip().partition("\n")[0][:300]:
        is_busy = any(sign in refusal for sign in _BUSY)
        hint = " Check the account's TLS setting (tls)." if "no encryption" in refusal else ""
        return SourceError(f"The server refused to sign in: {refusal}.{hint}", passing=is_busy)
    message = f"No PostgreSQL server answered at {server}. Check the host, port and firewall."
    return SourceError(message, passing=True)
