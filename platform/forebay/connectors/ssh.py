"""Signs in to an SSH server for an account, and shares the connection among threads."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import StringIO

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as keys
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from paramiko.ssh_exception import IncompatiblePeer

from forebay.connectors import network
from forebay.connectors.base import Policy, SourceError

CONNECT_SECONDS = 10
REPLY_SECONDS = 30
# A connector's users do not say when they are done, so a connection ends once it is idle.
IDLE_SECONDS = 2.0
MAX_CHANNELS = 4

# It logs a server's own words, with a traceback, for faults that it also raises.
logging.getLogger("paramiko").setLevel(logging.CRITICAL)


@dataclass
class Channel:
    """paramiko's client mixes up the replies of two threads, so each call needs the lock."""

    client: paramiko.SFTPClient
    lock: threading.Lock = field(default_factory=threading.Lock)
    users: int = 0


class Session:
    """Connects when it is first used."""

    def __init__(self, config: Mapping[str, str], policy: Policy) -> None:
        self._config, self._policy = config, policy
        self._lock = threading.Lock()
        self._transport: paramiko.Transport | None = None
        self._channels: list[Channel] = []
        self._room = MAX_CHANNELS
        self._closer: threading.Timer | None = None
        self._refusal: SourceError | None = None

    @contextmanager
    def channel(self) -> Iterator[Channel]:
        with self._lock:
            channel = self._least_used()
            channel.users += 1
        try:
            yield channel
        finally:
            with self._lock:
                channel.users -= 1
                if self._closer:
                    self._closer.cancel()
                self._closer = _after(IDLE_SECONDS, self._close_if_idle)

    def _least_used(self) -> Channel:
        self._channels = [each for each in self._channels if not each.client.sock.closed]
        if not (self._channels and self._transport and self._transport.is_active()):
            self._connect()
        elif len(self._channels) < self._room and all(each.users for each in self._channels):
            try:
                self._channels.append(_open_channel(self._transport))
            except paramiko.ChannelException:
                self._room = len(self._channels)  # The server allows no more.
        return min(self._channels, key=lambda each: each.users)

    def _connect(self) -> None:
        self._close()
        # Each waiting thread would otherwise try a wrong password, and get the user locked out.
        if self._refusal:
            raise self._refusal
        try:
            self._transport = _pinned_transport(self._config, self._policy)
            _sign_in(self._transport, self._config)
            self._channels = [_open_channel(self._transport)]
        except BaseException as error:
            self._refusal = error if isinstance(error, SourceError) else None
            self._close()
            raise

    def _close_if_idle(self) -> None:
        with self._lock:
            if not any(each.users for each in self._channels):
                self._close()

    def _close(self) -> None:
        if self._transport:
            self._transport.close()
        self._transport, self._channels = None, []


def _pinned_transport(config: Mapping[str, str], policy: Policy) -> paramiko.Transport:
    """A server has a key of each of several types, and the pinned one may be any of them."""
    pinned, offered = config.get("host_key", ""), list[paramiko.PKey]()
    while pinned or not offered:
        transport = paramiko.Transport(_socket(config, policy))
        options = transport.get_security_options()
        options.ciphers = sorted(options.ciphers, key=lambda name: "gcm" not in name)  # Fastest.
        tried = [key.get_name().replace("ssh-rsa", "rsa-sha2") for key in offered]
        options.key_types = [name for name in options.key_types if not name.startswith((*tried,))]
        try:
            with _deadline(transport):
                transport.start_client()
            key = transport.get_remote_server_key()
        except IncompatiblePeer as error:
            if offered:
                break
            raise SourceError("The server offers only outdated kinds of encryption.") from error
        if key.fingerprint in (word.rstrip("=") for word in pinned.split()):
            return transport
        transport.close()
        offered.append(key)
    shown = f"{offered[0].fingerprint} ({offered[0].get_name()})"
    if not pinned:
        raise SourceError(
            f"The server's host key is {shown}. Check that with whoever runs the server, then "
            "enter it as the host key fingerprint."
        )
    raise SourceError(
        f"The server's host key has changed, or is not the one that was entered: it is {shown}. "
        "Someone may be posing as the server, so no credentials were sent. If whoever runs it "
        "confirms that key, enter it as the account's host key fingerprint."
    )


def _socket(config: Mapping[str, str], policy: Policy) -> socket.socket:
    host, port = config["host"], config.get("port") or "22"
    if not (port.isdecimal() and len(port) < 6 and 0 < int(port) < 2**16):
        raise SourceError("The port must be a number from 1 to 65535.")
    try:
        if policy.trusted:
            connection = socket.create_connection((host, int(port)), CONNECT_SECONDS)
        else:
            connection = network.connect(host, int(port), policy.networks, CONNECT_SECONDS)
    except network.AddressRefused as error:
        raise SourceError(str(error)) from error
    except (socket.gaierror, ValueError) as error:
        passing = getattr(error, "errno", None) == socket.EAI_AGAIN
        message = "The host was not found. Give only its name, such as sftp.example.com."
        raise SourceError(message, passing=passing) from error
    except OSError as error:
        message = "The server did not answer. Check the host, the port and the network."
        raise SourceError(message, passing=True) from error
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _sign_in(transport: paramiko.Transport, config: Mapping[str, str]) -> None:
    uses_key = config["auth"] == "key"
    secret = "private key" if uses_key else "password"
    if not config.get(secret.replace(" ", "_")):
        raise SourceError(f"This account has no {secret}. Enter it again.")
    transport.auth_timeout = 2 * REPLY_SECONDS  # paramiko would report it as a refusal.
    with _deadline(transport), suppress(paramiko.AuthenticationException):
        if uses_key:
            transport.auth_publickey(config["user"], _private_key(config))
        else:
            transport.auth_password(config["user"], config["password"])
    if not transport.is_active():
        raise ConnectionResetError
    if not transport.is_authenticated():
        raise SourceError(f"The server refused the user name or the {secret}. Check them.")


def _private_key(config: Mapping[str, str]) -> paramiko.PKey:
    text, passphrase = config["private_key"].encode(), config.get("passphrase", "").encode()
    load = keys.load_ssh_private_key if b"OPENSSH" in text else keys.load_pem_private_key
    try:
        key = load(text, passphrase or None)
    except (ValueError, TypeError, UnsupportedAlgorithm) as error:
        raise SourceError(
            "The private key could not be read. Paste all of it, in OpenSSH or PEM format, and "
            "give its passphrase only if it has one."
        ) from error
    if isinstance(key, rsa.RSAPrivateKey):
        return paramiko.RSAKey(key=key)
    if isinstance(key, ec.EllipticCurvePrivateKey):
        return paramiko.ECDSAKey(vals=(key, key.public_key()))
    if isinstance(key, ed25519.Ed25519PrivateKey):
        plain = key.private_bytes(
            keys.Encoding.PEM, keys.PrivateFormat.OpenSSH, keys.NoEncryption()
        )
        return paramiko.Ed25519Key(file_obj=StringIO(plain.decode()))
    raise SourceError("The private key must be an Ed25519, ECDSA or RSA key.")


def _open_channel(transport: paramiko.Transport) -> Channel:
    with _deadline(transport):
        channel = transport.open_session()
        channel.settimeout(REPLY_SECONDS)
        try:
            channel.invoke_subsystem("sftp")
        except paramiko.SSHException as error:
            if transport.is_active():
                raise SourceError("The server does not offer SFTP to this user.") from error
            raise
        return Channel(paramiko.SFTPClient(channel))


@contextmanager
def _deadline(transport: paramiko.Transport) -> Iterator[None]:
    """Some of paramiko's waits have no timeout, but all end when the transport is closed."""
    timer = _after(REPLY_SECONDS, transport.close)
    try:
        yield
    finally:
        timer.cancel()


def _after(seconds: float, action: Callable[[], None]) -> threading.Timer:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
    return timer
