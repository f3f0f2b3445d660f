"""A folder of an SFTP server."""

import posixpath
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from stat import S_IFMT, S_ISDIR, S_ISLNK, S_ISREG
from typing import Any

from paramiko import Message, SFTPAttributes, SFTPClient, SFTPError, SSHException
from paramiko.sftp import CMD_DATA, CMD_READ, SFTP_EOF, int64

from forebay.connectors.base import Entry, Policy, Setting, SourceError
from forebay.connectors.reading import Fill
from forebay.connectors.ssh import Channel, Session
from forebay.connectors.tree import Missing, TreeConnector

_PASSWORD, _KEY = ("auth", "password"), ("auth", "key")
_REQUEST = 2**15  # The most that every server gives at once.
_WINDOW = 2**22
# More than a server's clock could be wrong by, were it set to the wrong time zone.
_RECENT = timedelta(days=1)


class SFTPConnector(TreeConnector):
    kind = "sftp"
    label = "SFTP"
    description = "Load files from a folder of an SFTP server."
    settings = (
        Setting("host", "Host", "Such as sftp.example.com.", required=True, is_host=True),
        Setting("port", "Port", default="22", is_host=True),
        Setting(
            "host_key",
            "Host key fingerprint",
            "It starts with SHA256:. Leave it blank to be shown the server's.",
            is_host=True,
        ),
        Setting("user", "User name", required=True),
        Setting(
            "auth",
            "Sign in with",
            choices=(("password", "A password"), ("key", "A private key")),
            required=True,
        ),
        Setting("password", "Password", secret=True, when=_PASSWORD, required=True),
        Setting(
            "private_key", "Private key", secret=True, when=_KEY, required=True, is_multiline=True
        ),
        Setting("passphrase", "Passphrase", "If the key has one.", secret=True, when=_KEY),
        Setting("folder", "Folder", "Limits the account to it. Blank is the user's home folder."),
    )

    def __init__(self, config: Mapping[str, str], policy: Policy) -> None:
        super().__init__(config, policy)
        self._session = Session(config, policy)
        self._listed_at = time.monotonic()

    @cached_property
    def root(self) -> str:
        folder = self.config.get("folder", "")
        if not folder.startswith("/"):
            folder = posixpath.join(self.real_path("."), folder)
        return f"{posixpath.normpath(folder).rstrip('/')}/"

    def test(self) -> list[str]:
        self.children(self.root)
        return []

    def find(self, path: str) -> Entry:
        entry = super().find(path)
        self._listed_at = time.monotonic()
        return entry

    def scan(self, folder: str) -> tuple[list[Entry], list[str]]:
        with self._channel() as channel, _call(channel, folder) as client:
            found = {folder + each.filename: each for each in client.listdir_attr(folder)}
        self._listed_at = time.monotonic()
        links = [path for path, each in found.items() if S_ISLNK(each.st_mode or 0)]
        for link in links:
            del found[link]
        return [_entry(path, each) for path, each in found.items()], links

    def stat(self, path: str) -> Entry:
        with self._channel() as channel, _call(channel, path) as client:
            return _entry(path, client.stat(path))

    def real_path(self, path: str) -> str:
        with self._channel() as channel, _call(channel, path) as client:
            return client.normalize(path)

    @contextmanager
    def reader(self, entry: Entry, real_path: str) -> Iterator[Fill]:
        def fill(position: int, view: memoryview) -> int:
            with _call(channel, entry.path) as client:
                return _Window(client, file.handle, position, view[:_WINDOW]).read()

        # Times are whole seconds. Once the listed second is over, any write shows as a new time.
        if entry.modified and datetime.now(UTC) - entry.modified < _RECENT:
            time.sleep(max(0, self._listed_at + 1.05 - time.monotonic()))
        with self._channel() as channel:
            with _call(channel, entry.path) as client:
                file = client.open(real_path, "rb")
            try:
                yield fill
            finally:
                with suppress(SourceError), _call(channel, entry.path):
                    file.close()

    @contextmanager
    def _channel(self) -> Iterator[Channel]:
        with ExitStack() as stack:
            try:
                channel = stack.enter_context(self._session.channel())
            except (OSError, EOFError, SSHException, SFTPError) as error:
                raise _dropped() from error
            yield channel


class _Window:
    """Asks for many pieces before it waits for one.

    paramiko's own prefetch keeps whatever arrives, and can stall on a short reply.
    """

    def __init__(self, client: Any, handle: Any, position: int, view: memoryview) -> None:
        self.client, self.handle, self.position, self.view = client, handle, position, view
        self.asked: dict[int, tuple[int, int]] = {}
        self.end, self.is_refused = len(view), False

    def read(self) -> int:
        for start in range(0, self.end, _REQUEST):
            self._ask(start, min(start + _REQUEST, self.end))
        while self.asked:
            self.client._read_response()
        if self.is_refused:
            raise OSError
        return self.end

    def _ask(self, start: int, end: int) -> None:
        place = int64(self.position + start)
        number = self.client._async_request(self, CMD_READ, self.handle, place, end - start)
        self.asked[number] = start, end

    def _async_response(self, kind: int, reply: Message, number: int) -> None:
        start, end = self.asked.pop(number)
        if data := reply.get_binary()[: end - start] if kind == CMD_DATA else b"":
            self.view[start : start + len(data)] = data
            if start + len(data) < end:
                self._ask(start + len(data), end)
        else:
            self.end = min(self.end, start)
            self.is_refused |= kind != CMD_DATA and reply.get_int() != SFTP_EOF


def _entry(path: str, status: SFTPAttributes) -> Entry:
    mode, size, modified = status.st_mode, status.st_size, status.st_mtime
    if mode and S_IFMT(mode) and not S_ISREG(mode):
        return Entry(f"{path.rstrip('/')}/" if S_ISDIR(mode) else path)
    if size is None or modified is None:
        raise SourceError(
            f"The server gives no size or time for {path}, so changes cannot be seen."
        )
    return Entry(path, size, f"{size}-{modified}", datetime.fromtimestamp(modified, UTC))


@contextmanager
def _call(channel: Channel, path: str) -> Iterator[SFTPClient]:
    """A server's own words are left out, as they may hold anything."""
    with channel.lock:
        try:
            yield channel.client
        except FileNotFoundError as error:
            raise Missing(f"{path} does not exist on the server.", path=path) from error
        except PermissionError as error:
            raise SourceError(
                f"The server does not let this user read {path}.", path=path
            ) from error
        except UnicodeDecodeError as error:
            raise SourceError(f"A name in {path} is not UTF-8 text. Rename the file.") from error
        except (OSError, EOFError, SSHException, SFTPError) as error:
            # With replies still owed, the channel is of no further use.
            if type(error) is not OSError or channel.client.sock.closed:
                with suppress(OSError, EOFError):
                    channel.client.close()
                raise _dropped() from error
            message = f"The server failed to read {path}."
            raise SourceError(message, passing=True, path=path) from error


def _dropped() -> SourceError:
    message = "The server stopped answering, or does not speak SFTP. Check the host and the port."
    return SourceError(message, passing=True)
