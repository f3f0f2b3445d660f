"""A connection to MySQL or MariaDB that behaves the same whatever the server's defaults."""

import socket
import ssl
import struct
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from tempfile import TemporaryFile
from typing import Any

import pymysql
from pymysql.constants import COMMAND

from forebay.connectors.base import SourceError
from forebay.connectors.dialect import Sql
from forebay.connectors.mysql_errors import translated
from forebay.connectors.mysql_rows import Result, Rows
from forebay.connectors.sql import (
    BAD_CERTIFICATE,
    CONNECT_SECONDS,
    TOUCH_SECONDS,
    UNKNOWN_CERTIFICATE,
    SqlConnector,
)

ANSWER_SECONDS = 120
LOCK_SECONDS = 60

# Only MariaDB reads the first comment, and only MySQL the second. The write timeout is how long
# the server waits while Forebay is busy with the rows that it already has.
_SETTINGS = """
    SET SESSION sql_mode = '', time_zone = '+00:00', sql_select_limit = 18446744073709551615,
    sql_big_selects = 1, sql_safe_updates = 0, sql_auto_is_null = 0, sql_buffer_result = 0,
    sql_quote_show_create = 1, sql_notes = 0,
    group_concat_max_len = 1073741824, net_write_timeout = 3600, wait_timeout = 28800,
    lock_wait_timeout = %s
    /*M!100300 , max_statement_time = 0, idle_transaction_timeout = 0,
    idle_readonly_transaction_timeout = 0, max_error_count = 65535 */
    /*!50708 , max_execution_time = 0 */
"""
# The server only warns when an expression in a view cuts a value short, or turns it into NULL.
_CUT_SHORT = (1260, 1301)


class Session:
    """Raises pymysql's errors, for `translated` to explain."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self.ask(_SETTINGS, LOCK_SECONDS)
        self.ask("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        [(self.database, version)] = self.ask("SELECT DATABASE(), VERSION()")
        self.is_mariadb = "MariaDB" in version

    def ask(self, text: str, *values: object) -> list[tuple[Any, ...]]:
        """For small answers."""
        with self._connection.cursor() as cursor:
            cursor.execute(text, values)
            return list(cursor.fetchall())

    def stream(self, sql: Sql, width: int, touch: Callable[[], None]) -> Iterator[Rows]:
        connection = self._connection
        text = connection.cursor().mogrify(sql.text, sql.values)
        # pymysql has no public way to send a query and leave its answer on the socket.
        connection._execute_command(COMMAND.COM_QUERY, text)
        result = Result(connection._sock, touch)
        connection._sock.settimeout(TOUCH_SECONDS)
        try:
            yield from result.rows(width)
        except BaseException:
            # Hanging up is the only way to stop the rest of the answer.
            connection._force_close()
            raise
        connection._sock.settimeout(ANSWER_SECONDS)
        if result.warnings and any(code in _CUT_SHORT for _, code, _ in self.ask("SHOW WARNINGS")):
            raise SourceError(
                "The server cut a computed value short. Raise its max_allowed_packet setting."
            )


@contextmanager
def open_session(account: SqlConnector) -> Iterator[Session]:
    with translated(), closing(_connect(account)) as connection:
        yield Session(connection)


def _connect(account: SqlConnector) -> Any:
    tls, host = _tls(account), account.setting("host")
    connection: Any = pymysql.connect(
        host=host,  # Only for the certificate to be checked against.
        user=account.setting("user"),
        password=account.setting("password").encode(),  # pymysql would take it for Latin-1.
        database=account.setting("database") or None,
        charset="utf8mb4",
        ssl=tls,
        ssl_disabled=tls is None,
        local_infile=False,
        autocommit=True,
        read_timeout=CONNECT_SECONDS,
        write_timeout=ANSWER_SECONDS,
        program_name="forebay",
        defer_connect=True,
    )
    try:
        connection.connect(_dial(account))
    except pymysql.OperationalError as error:
        cause = getattr(error, "original_exception", None)
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise SourceError(UNKNOWN_CERTIFICATE) from None
        if cause is None:
            raise
        passing = isinstance(cause, ssl.SSLEOFError) or not isinstance(cause, ssl.SSLError)
        raise SourceError(f"TLS could not be agreed with {host}.", passing=passing) from None
    except (pymysql.InternalError, struct.error, LookupError, ValueError, RuntimeError):
        message = f"What answers at {host}, port {account.port}, is not MySQL or MariaDB."
        raise SourceError(message) from None
    connection._read_timeout = ANSWER_SECONDS
    return connection


def _dial(account: SqlConnector) -> socket.socket:
    port = account.port
    for address in account.addresses():
        with suppress(OSError):
            opened = socket.create_connection((address, port), CONNECT_SECONDS)
            opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # Notices within two minutes that a silent server has vanished.
            opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name in ("TCP_KEEPIDLE", "TCP_KEEPINTVL"):
                if hasattr(socket, name):
                    opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), 10)
            return opened
    raise SourceError(
        f"Nothing answers at {account.setting('host')}, port {port}. Check both, and any firewall.",
        passing=True,
    )


def _tls(account: SqlConnector) -> ssl.SSLContext | None:
    """Given a context, pymysql refuses a server that offers no TLS."""
    mode = account.setting("tls")
    if mode == "off":
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    client = [account.setting("client_certificate"), account.setting("client_key")]
    try:
        if mode == "require":
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif authority := account.setting("ca_certificate"):
            context.load_verify_locations(cadata=authority)
        else:
            context.load_default_certs()
        if any(client):
            # OpenSSL reads a key only from a file. With no name, even a kill leaves none behind.
            with TemporaryFile("w+") as file:
                file.write("\n".join(client))
                file.seek(0)
                context.load_cert_chain(f"/dev/fd/{file.fileno()}", password="")
    except (ssl.SSLError, ValueError, TypeError):
        raise SourceError(BAD_CERTIFICATE) from None
    return context
