"""Runs statements through libpq itself, so that every wait has an end and COPY is cheap."""

import io
import json
import select
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from forebay.connectors.base import SourceError
from forebay.connectors.dialect import Sql, compose
from forebay.connectors.sql import TOUCH_SECONDS

BLOCK_BYTES = 8 << 20
# How long the server may stay silent. A scan may sort or filter for long before its first row.
QUICK_SECONDS, SCAN_SECONDS = 45, 3600
LOCK_SECONDS = 30

# They last for one transaction, so a pooler hands none of them to its next client. lc_monetary
# stays: it says where the point is in stored money, and a cast to numeric takes the rest away.
_SETTINGS = {
    "statement_timeout": "0",
    "idle_in_transaction_session_timeout": "1h",
    "client_encoding": "UTF8",
    "standard_conforming_strings": "on",
    "search_path": "pg_catalog, pg_temp",
    "TimeZone": "UTC",
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "iso_8601",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "xmlbinary": "base64",
    "array_nulls": "on",
    "synchronize_seqscans": "off",
    "client_min_messages": "error",
}
_DROPPED = "The connection to the database was lost."
# By SQLSTATE or its class. The server's own words may quote a row, so they are never passed on.
_PASSING = {
    "08": _DROPPED,
    "40": "The read conflicted with another transaction or with a standby's recovery.",
    "53": "The database is short of memory, disk space or connections.",
    "55P03": "Another session has held a lock on the table for too long.",
    "57014": "The query was cancelled in the database.",
    "57": "The database ended the session, or is shutting down.",
    "25P03": _DROPPED,
    "72000": "The database no longer keeps the rows as they were when the read began.",
}
_LASTING = {
    "42501": "The account's user may not read this table. Grant it SELECT.",
    "42P01": "The table does not exist.",
    "3F000": "The table's schema does not exist.",
    "42703": "A column that is read no longer exists.",
    "42704": "The row filter changes letter case, which needs a server that was built with ICU.",
    "55000": "The table is not ready to be read. If it is a materialized view, refresh it.",
    "25006": "The view writes to the database, and Forebay only reads.",
    "22012": "The row filter or the view divides by zero.",
    "22021": "The table holds bytes that are not text in the database's encoding.",
    "22P05": "The table or the row filter holds a character that the other's encoding lacks.",
    "22": "The row filter or the view cannot be calculated for some row.",
}


def _idle() -> None:
    pass


class Session:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection, self._wire = connection, connection.pgconn
        self._poller = select.poll()
        self._poller.register(self._wire.socket, select.POLLIN)
        self._touch: Callable[[], None] = _idle
        self._touched = self._deadline = 0.0

    def begin(self) -> None:
        """Its snapshot is taken by the first query that follows."""
        settings = {**_SETTINGS, "lock_timeout": f"{LOCK_SECONDS}s"}
        if self._wire.server_version >= 170000:
            settings["transaction_timeout"] = "0"
        # Only the path is a list of names, which quotes would make into one.
        path = f"SET LOCAL search_path = {settings.pop('search_path')}"
        rest = "; ".join(f"SET LOCAL {name} = '{value}'" for name, value in settings.items())
        self.run(Sql(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {rest}; {path}"))

    def run(self, statement: Sql) -> PGresult:
        with self._sent(statement, _idle, QUICK_SECONDS):
            return self._finish()

    def rows(self, query: Sql) -> list[dict[str, Any]]:
        """A small result, with values as JSON has them."""
        result = self.run(compose("SELECT json_agg(found) FROM ({}) found", query))
        rows: list[dict[str, Any]] = json.loads(result.get_value(0, 0) or b"[]")
        return rows

    def copy(
        self, statement: Sql, header: bytes, touch: Callable[[], None]
    ) -> Generator[tuple[bytes, int], None, None]:
        """Blocks of whole lines, each after `header`, with how many lines each has."""
        with self._sent(statement, touch, SCAN_SECONDS):
            result = self._result()
            if result is None or result.status != ExecStatus.COPY_OUT:
                raise _explain(result)
            is_over = False
            while not is_over:
                block = io.BytesIO()
                block.write(header)
                count, is_over = self._fill(block)
                if is_over:
                    self._finish()
                if count:
                    yield block.getvalue(), count

    def _fill(self, block: io.BytesIO) -> tuple[int, bool]:
        """libpq hands over one row at a time. psycopg's own loop around it costs three of this."""
        take, write, count = self._wire.get_copy_data, block.write, 0
        self._deadline = time.monotonic() + SCAN_SECONDS
        while block.tell() < BLOCK_BYTES:
            size, row = take(1)
            while size > 0:
                write(row)
                count += 1
                size, row = take(1)
            if size < 0:
                return count, True
            self._receive()
        return count, False

    @contextmanager
    def _sent(self, statement: Sql, touch: Callable[[], None], seconds: int) -> Iterator[None]:
        self._touch, self._deadline = touch, time.monotonic() + seconds
        try:
            # COPY takes no parameters, so the driver binds them here, as its own copy() does.
            text = psycopg.ClientCursor(self._connection).mogrify(statement.text, statement.values)
            self._wire.send_query(text.encode())
            while self._wire.flush():
                self._receive()
            yield
        except psycopg.Error:
            raise SourceError(_DROPPED, passing=True) from None
        finally:
            if self._wire.transaction_status == TransactionStatus.ACTIVE:
                # Or the server would work on until it next had something to send.
                with suppress(psycopg.Error):
                    self._connection.cancel_safe(timeout=TOUCH_SECONDS)
                self._connection.close()

    def _receive(self) -> None:
        now = time.monotonic()
        if now > self._touched + TOUCH_SECONDS:
            self._touched = now
            self._touch()
        if now > self._deadline:
            raise SourceError("The database took too long to answer.", passing=True)
        if not self._poller.poll(0):
            # Waking for every packet would cost both ends more than the rows in it do.
            time.sleep(0.001)
            self._poller.poll(50)
        self._wire.consume_input()

    def _result(self) -> PGresult | None:
        while self._wire.is_busy():
            self._receive()
        return self._wire.get_result()

    def _finish(self) -> PGresult:
        """The statement's last result."""
        last = None
        while (result := self._result()) is not None:
            if result.status not in (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK):
                raise _explain(result)
            last = result
        if last is None:
            raise _explain(None)
        return last


def _explain(result: PGresult | None) -> SourceError:
    field = None if result is None else result.error_field(DiagnosticField.SQLSTATE)
    code = (field or b"08").decode(errors="replace")[:5]
    for known in (code, code[:2]):
        if message := _PASSING.get(known) or _LASTING.get(known):
            return SourceError(message, passing=known in _PASSING)
    return SourceError(f"The database refused the query with SQLSTATE {code}. Its log says more.")
