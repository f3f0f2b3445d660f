"""What the channels that post to a URL share."""

import http.client
import socket
import ssl
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from urllib.parse import SplitResult, urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError

from apps.orgs.models import Sandbox
from forebay.connectors import network
from forebay.engine.errors import Failure

TIMEOUT = 10.0
# Answers that the same message would get however often it was sent.
_FINAL = (400, 410, 413, 415, 422)


def networks_of(sandbox: Sandbox) -> list[network.Network]:
    return [*settings.FOREBAY_ALLOWED_NETWORKS, *sandbox.organisation.networks]


def check_url(url: str, sandbox: Sandbox) -> str:
    """Its host. No refusal repeats the rest, which is a secret."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
        host.encode("idna")
    except ValueError:
        raise ValidationError("This URL's host or port is not valid.") from None
    is_plain = url.isascii() and url.isprintable() and " " not in url and len(url) <= 2000
    if parts.scheme not in ("http", "https") or not host or port == 0 or not is_plain:
        raise ValidationError("Give a URL that starts with https:// or http://, with no spaces.")
    if parts.username is not None:
        raise ValidationError("A webhook's URL cannot hold a user name or a password.")
    try:
        network.resolve(host, networks_of(sandbox))
    except network.AddressRefused as error:
        raise ValidationError(str(error)) from None
    except OSError:
        raise ValidationError(f"The host {host} could not be found.") from None
    return host


def post(
    url: str, body: bytes, headers: dict[str, str], networks: Sequence[network.Network]
) -> None:
    """Follows no redirect, and reads nothing of the answer but its status."""
    headers = {"Content-Type": "application/json", "User-Agent": "Forebay", **headers}
    try:
        status = _exchange(urlsplit(url), body, headers, networks)
    except network.AddressRefused as error:
        raise Failure(str(error)) from None
    except ssl.SSLCertVerificationError:
        raise Failure("The webhook's certificate is not trusted.", passing=True) from None
    except (OSError, http.client.HTTPException) as error:
        cause = type(error).__name__
        raise Failure(f"The webhook did not answer ({cause}).", passing=True) from None
    if 300 <= status < 400:
        raise Failure(f"The webhook redirected ({status}). Give the URL that it redirects to.")
    if not 200 <= status < 300:
        raise Failure(f"The webhook answered {status}.", passing=status not in _FINAL)


def _exchange(
    url: SplitResult, body: bytes, headers: dict[str, str], networks: Sequence[network.Network]
) -> int:
    host, is_secure = url.hostname or "", url.scheme == "https"
    port = url.port or (443 if is_secure else 80)
    with closing(http.client.HTTPConnection(host, port)) as connection:
        connection.sock = sock = network.connect(host, port, networks, TIMEOUT)
        if is_secure:
            context = ssl.create_default_context()
            connection.sock = sock = context.wrap_socket(sock, server_hostname=host)
        # The socket's own timeout starts again with each byte of a slow answer.
        deadline = threading.Timer(TIMEOUT, _hang_up, [sock])
        deadline.start()
        try:
            target = (url.path or "/") + (f"?{url.query}" if url.query else "")
            connection.request("POST", target, body, {"Host": url.netloc, **headers})
            with connection.getresponse() as response:
                return response.status
        finally:
            deadline.cancel()


def _hang_up(sock: socket.socket) -> None:
    with suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)
