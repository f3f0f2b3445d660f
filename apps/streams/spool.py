"""Makes requests durable. Those that arrive together share one synced commit.

This is plain SQL, since the ORM would cost more than all the rest of a request.
"""

import threading
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.conf import settings
from django.db import Error, IntegrityError, connection, transaction
from django.utils import timezone

from apps.streams.routes import Refusal, Route, fetch, now_ms

KEY_LIFETIME_MS = 24 * 3600 * 1000
# What a message is taken to cost beyond its text, so that tiny ones are bounded too.
OVERHEAD = 64
_TRIES = 3

_PARCELS = "streams_parcel (sandbox_id, stream_id, received_ms, messages, size, sealed_lines)"
_RECEIPTS = 'streams_receipt ("key", request, received_ms, answer, sandbox_id)'
_FIND_RECEIPTS = 'SELECT "key", request, received_ms, answer FROM streams_receipt WHERE "key" IN {}'
_VALID_TOKENS = """
    SELECT t.secret_hash FROM orgs_accesstoken t JOIN orgs_apiclient c ON c.id = t.client_id
    WHERE c.is_active AND t.expires_at > %s AND t.secret_hash IN {}"""
_FILL = """
    SELECT b.organisation_id, s.id, s.spooled_bytes + s.spooled_messages * %s
    FROM streams_stream s JOIN orgs_sandbox b ON b.id = s.sandbox_id
    WHERE s.spooled_messages > 0 AND b.organisation_id IN {}"""
_GROW = """
    UPDATE streams_stream
    SET spooled_messages = spooled_messages + %s, spooled_bytes = spooled_bytes + %s
    WHERE id = %s"""


class Stale(Exception):
    """The inlet, a dataflow or the token changed after the request was checked against it."""


class Load(NamedTuple):
    """A parcel that is yet to be stored."""

    stream_id: int
    messages: int
    size: int
    sealed_lines: bytes


class Stub(NamedTuple):
    """A receipt's fields."""

    key: str
    request: str
    received_ms: int
    answer: str


@dataclass(slots=True)
class Deposit:
    route: Route
    token_hash: str
    received_ms: int
    loads: list[Load]
    stub: Stub | None
    # What became of it: stored (None), answered before, or not stored.
    result: Stub | Exception | None = None
    is_done: bool = False
    wake: threading.Lock = field(default_factory=threading.Lock)


class _Committer:
    """One waiting request's thread commits for all of them, and then hands over to the next."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._waiting: list[Deposit] = []
        self._is_busy = False

    def submit(self, own: Deposit) -> None:
        own.wake.acquire()
        with self._mutex:
            self._waiting.append(own)
            must_wait, self._is_busy = self._is_busy, True
        if must_wait:
            own.wake.acquire()
        if own.is_done:
            return
        with self._mutex:
            group, self._waiting = self._waiting, []
        try:
            _commit(group)
        except BaseException as error:
            for each in group:
                each.result = error if isinstance(error, Exception) else Error()
            raise
        finally:
            for each in group:
                each.is_done = True
                each.wake.release()
            with self._mutex:
                self._is_busy = bool(self._waiting)
                if self._waiting:
                    self._waiting[0].wake.release()


_committer = _Committer()


def store(deposit: Deposit) -> Stub | None:
    """Returns once it is durable, or with the receipt of an earlier request that had its key."""
    _committer.submit(deposit)
    if isinstance(deposit.result, Exception):
        raise deposit.result
    return deposit.result


def find_receipts(keys: Collection[str]) -> dict[str, Stub]:
    return {row[0]: Stub(*row) for row in _among(_FIND_RECEIPTS, keys)}


def is_live(stub: Stub) -> bool:
    return stub.received_ms > now_ms() - KEY_LIFETIME_MS


def _commit(group: Sequence[Deposit]) -> None:
    for tries_left in reversed(range(_TRIES)):
        is_written = False
        try:
            with transaction.atomic():
                _write(_admit(group))
                is_written = True
            return
        except Error as error:
            # Another process took a key first, a dataflow has gone, or the connection was old.
            is_refused = isinstance(error, IntegrityError)
            if not is_refused:
                connection.close()
            # A commit that failed otherwise may have taken effect, and must not be repeated.
            if not tries_left or (is_written and not is_refused):
                raise


def _admit(group: Sequence[Deposit]) -> list[Deposit]:
    """Sets each one's result, and gives those to be stored."""
    routes = {each.route for each in group}
    current = {route for route in routes if route.is_current()}
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    tokens = {each.token_hash for each in group} - {""}
    valid = {"", *(row[0] for row in _among(_VALID_TOKENS, tokens, now))}
    receipts = find_receipts({each.stub.key for each in group if each.stub})
    if expired := [key for key, stub in receipts.items() if not is_live(stub)]:
        _among('DELETE FROM streams_receipt WHERE "key" IN {} RETURNING id', expired)
    receipts = {key: stub for key, stub in receipts.items() if key not in expired}
    room, admitted = _Room({route.sandbox.organisation_id for route in routes}), []
    for each in group:
        if each.route not in current or each.token_hash not in valid:
            each.result = Stale()
        elif each.stub and each.stub.key in receipts:
            each.result = receipts[each.stub.key]
        elif not room.take(each):
            each.result = Refusal(429, "Too many messages are waiting to land. Send it again soon.")
        else:
            each.result = None
            admitted.append(each)
            if each.stub:
                receipts[each.stub.key] = each.stub
    return admitted


class _Room:
    """How full the spool is, by stream and by organisation."""

    def __init__(self, organisations: Collection[int]) -> None:
        self.streams, self.organisations = Counter[int](), Counter[int]()
        for organisation, stream, used in _among(_FILL, organisations, OVERHEAD):
            self.streams[stream] = used
            self.organisations[organisation] += used

    def take(self, deposit: Deposit) -> bool:
        """A spool that is not yet full takes a request of any size, so none waits for ever."""
        organisation = deposit.route.sandbox.organisation_id
        fullest = max((self.streams[load.stream_id] for load in deposit.loads), default=0)
        if (
            fullest >= settings.FOREBAY_SPOOL_MB * 2**20
            or self.organisations[organisation] >= settings.FOREBAY_ORG_SPOOL_MB * 2**20
        ):
            return False
        for load in deposit.loads:
            self.streams[load.stream_id] += load.size + load.messages * OVERHEAD
            self.organisations[organisation] += load.size + load.messages * OVERHEAD
        return True


def _write(admitted: Sequence[Deposit]) -> None:
    parcels, receipts, messages, sizes = [], [], Counter[int](), Counter[int]()
    for each in admitted:
        sandbox = each.route.sandbox.pk
        for stream, count, size, sealed in each.loads:
            parcels.append((sandbox, stream, each.received_ms, count, size, sealed))
            messages[stream] += count
            sizes[stream] += size
        if each.stub:
            receipts.append((*each.stub, sandbox))
    # Rows are locked in one order, so that two processes cannot wait for each other.
    with connection.cursor() as cursor:
        for table, rows in ((_RECEIPTS, sorted(receipts)), (_PARCELS, parcels)):
            if rows:
                marks = ",".join([_marks(rows[0])] * len(rows))
                cursor.execute(f"INSERT INTO {table} VALUES {marks}", [v for r in rows for v in r])
        for stream in sorted(messages):
            cursor.execute(_GROW, (messages[stream], sizes[stream], stream))


def _among(sql: str, values: Collection[Any], *before: Any) -> list[Any]:
    return fetch((sql.format(_marks(values)), (*before, *values))) if values else []


def _marks(values: Collection[Any]) -> str:
    return f"({','.join(['%s'] * len(values))})"
