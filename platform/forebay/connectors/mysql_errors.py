"""Says what a MySQL error means. The server's own words can quote a row, so they are left out."""

from collections.abc import Iterator
from contextlib import contextmanager

import pymysql

from forebay.connectors.base import SourceError
from forebay.connectors.sql import NO_TLS, missing

_PASSING = {
    (2006, 2013, 1158, 1159, 1160, 1161, 4031): "The connection to the server broke or timed out.",
    (2027,): "The server's answer broke off or could not be read.",
    (1053, 1047): "The server is shutting down, or is not ready.",
    (1040, 1203, 1226, 1135): "The server has too many connections, or the user is at a limit.",
    (1205, 1213): "Another session held a lock on the table for too long.",
    (1317, 1927, 3169, 1969, 3024): "The server stopped the query.",
    (1412,): "The table was altered or emptied just as it was to be read.",
    (3, 1021, 1037, 1041, 1114): "The server ran out of memory or disk space.",
}
_LASTING = {
    (1045, 1698): (
        "The server refused the user or the password. Check both, and whether the user needs TLS "
        "or a client certificate."
    ),
    (1129, 1130): "The server does not let this user connect from Forebay's address.",
    (1820, 1862, 3118, 3955, 4151): "The user is locked, or its password has expired.",
    (1044, 1049): "The account's database does not exist, or its user may not read it.",
    (1054, 1143): "A column no longer exists, or the account's user may not read it.",
    (1356, 1449): "The view rests on a table, column or user that is gone or may not be read.",
    (1792,): "The view tries to write, and Forebay reads in a read-only transaction.",
    (2026,): NO_TLS,
    (3159,): 'The server insists on TLS. Set the account\'s TLS setting (tls) to "verify".',
    (2059, 2061): "The user signs in by a method that Forebay does not have. Give it a password.",
}
_MISSING = (1044, 1049, 1102, 1103, 1142, 1146)


def number(error: pymysql.Error) -> int:
    """0 where pymysql gives none: on a closed connection, or with packets out of order."""
    return error.args[0] if error.args and isinstance(error.args[0], int) else 0


@contextmanager
def translated(path: str = "") -> Iterator[None]:
    try:
        yield
    except pymysql.Error as error:
        raise _explain(number(error) or 2013, path) from None


def _explain(code: int, path: str) -> SourceError:
    if path and code in _MISSING:
        return missing(path)
    for codes, message in (_PASSING | _LASTING).items():
        if code in codes:
            return SourceError(f"{message} (Error {code})", passing=codes in _PASSING, path=path)
    message = f"The server refused with error {code}. Its manual lists what each number means."
    return SourceError(message, path=path)
