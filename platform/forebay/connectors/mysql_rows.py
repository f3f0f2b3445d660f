"""Takes a result from MySQL's text protocol in bulk, since pymysql spends Python on every cell.

A row is a packet: three bytes of length, one of sequence, and its cells. A cell is a length and
then that many bytes. So nothing is escaped, and the server joins nothing that it could cut short.
"""

import socket
import struct
import time
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pymysql.err import OperationalError, raise_mysql_exception

from forebay.connectors.base import SourceError
from forebay.connectors.sql import TOUCH_SECONDS

CHUNK_BYTES = 4 << 20
MAX_ROW_BYTES = 256 << 20
# A filter that no index serves can keep a healthy server silent for long.
SILENT_SECONDS = 3600
LOST, MALFORMED = 2013, 2027

_HEADER = struct.Struct("<HB")
_CONTINUED = 0xFFFFFF  # A packet of this length goes on in the next.
_NULL, _END, _ERROR = 0xFB, 0xFE, 0xFF
# By a cell's first byte: its length if that is all, else how many more bytes hold the length.
_SHORT = pa.array([*range(_NULL), 0, 0, 0, 0, 0], pa.int64())
_PREFIX = pa.array([1] * (_NULL + 1) + [3, 4, 9, 1], pa.int64())
_MASK = pa.array([0] * (_NULL + 1) + [0xFFFF, 0xFFFFFF, 0xFFFFFFFF, 0], pa.int64())
_NUMBERS = [pa.scalar(number, pa.int64()) for number in range(33)]


@dataclass(frozen=True)
class Rows:
    data: bytearray
    bounds: "array[int]"  # Where each row's packet starts, and then where the last ends.

    def cells(self, width: int) -> list[pa.Array]:
        """Each column's bytes. All rows step to their next cell together."""
        data, count = pa.py_buffer(self.data), len(self.bounds) - 1
        octets = pa.Array.from_buffers(pa.uint8(), len(data), [None, data])
        bounds = pa.Array.from_buffers(pa.int64(), count + 1, [None, pa.py_buffer(self.bounds)])
        evens = pa.arange(0, 2 * count, 2)
        columns, at = [], pc.add(bounds[:-1], _NUMBERS[4])
        try:
            for _ in range(width):
                first = octets.take(at)
                largest, size = pc.max(first).as_py(), _SHORT.take(first)
                if largest > _NULL:
                    size = pc.add(size, pc.bit_wise_and(_word(octets, at), _MASK.take(first)))
                start = pc.add(at, _PREFIX.take(first) if largest > _NULL else _NUMBERS[1])
                at = pc.add(start, size)
                # Read as 32-bit offsets, these pairs mark out each cell and the gap after it.
                pairs = pc.add(start, pc.shift_left(at, _NUMBERS[32])).buffers()[1]
                nulls = pc.not_equal(first, _NULL) if largest >= _NULL else None
                columns.append((pairs, evens if nulls is None else pc.if_else(nulls, evens, None)))
        except IndexError:
            raise OperationalError(MALFORMED) from None
        # Only now are the offsets known to lie within their rows.
        if not at.equals(bounds[1:]):
            raise OperationalError(MALFORMED)
        return [
            pa.Array.from_buffers(pa.binary(), 2 * count - 1, [None, pairs, data]).take(wanted)
            for pairs, wanted in columns
        ]


def _word(octets: pa.Array, at: pa.Array) -> pa.Array:
    """The four bytes after each position, as a number."""
    word, last = _NUMBERS[0], pa.scalar(len(octets) - 1, pa.int64())
    for index in range(4):
        octet = octets.take(pc.min_element_wise(pc.add(at, _NUMBERS[index + 1]), last))
        word = pc.add(word, pc.shift_left(octet, _NUMBERS[8 * index]))
    return word


class Result:
    """The answer to a SELECT that was just sent. The socket must time out every few seconds."""

    def __init__(self, source: socket.socket, touch: Callable[[], None]) -> None:
        self.warnings = 0
        self._source, self._touch = source, touch
        self._data, self._scratch = bytearray(), memoryview(bytearray(1 << 20))
        self._touched = time.monotonic()

    def rows(self, width: int) -> Iterator[Rows]:
        self._has_ended(self._packet())
        for _ in range(width):  # The columns' descriptions.
            self._has_ended(self._packet())
        if not self._has_ended(self._packet()):
            raise OperationalError(MALFORMED)
        is_over = False
        while not is_over:
            if self._is_continued(0):
                row = self._packet()
                yield Rows(row, array("q", (0, len(row))))
                continue
            bounds, is_over = self._gather()
            if len(bounds) > 1:
                # Arrow will point into these bytes, so later ones go to a new buffer.
                data, self._data = self._data, self._data[bounds[-1] :]
                yield Rows(data, bounds)

    def _gather(self) -> tuple["array[int]", bool]:
        """Receives a chunk's worth of whole rows, and says whether they are the last."""
        data, bounds, at = self._data, [0], 0
        add, header = bounds.append, _HEADER.unpack_from
        while not self._is_continued(at):
            filled = len(data)
            last_header = filled - 4
            # The only Python that runs for each row.
            while at <= last_header:
                low, high = header(data, at)
                at += low + 4 + (high << 16) if high else low + 4
                add(at)
            if at > filled:
                bounds.pop()
                at = bounds[-1]
            # The server sends nothing after an end or an error, so only the last can be one.
            if at and self._has_ended(data[bounds[-2] : min(at, bounds[-2] + 1024)]):
                return array("q", bounds[:-1]), True
            if at >= CHUNK_BYTES:
                break
            self._receive()
        return array("q", bounds), False

    def _is_continued(self, at: int) -> bool:
        return self._data[at : at + 3] == b"\xff\xff\xff"

    def _has_ended(self, packet: bytearray) -> bool:
        if len(packet) < 5:
            raise OperationalError(MALFORMED)
        if packet[4] == _ERROR:
            raise_mysql_exception(bytes(packet[4:]))
        if packet[4] != _END or len(packet) != 9:
            return False
        self.warnings = int.from_bytes(packet[5:7], "little")
        return True

    def _packet(self) -> bytearray:
        """The next packet, joined to those that continue it, behind four bytes for a header."""
        packet, size = bytearray(4), _CONTINUED
        while size == _CONTINUED:
            size = int.from_bytes(self._take(4)[:3], "little")
            if len(packet) + size > MAX_ROW_BYTES:
                raise SourceError(
                    f"A row is larger than {MAX_ROW_BYTES >> 20} MB. Leave out its largest column, "
                    "or filter the row out."
                )
            packet += self._take(size)
        return packet

    def _take(self, size: int) -> bytearray:
        while len(self._data) < size:
            self._receive()
        taken = self._data[:size]
        del self._data[:size]
        return taken

    def _receive(self) -> None:
        deadline = time.monotonic() + SILENT_SECONDS
        while (now := time.monotonic()) < deadline:
            if now - self._touched >= TOUCH_SECONDS:
                self._touch()
                self._touched = now
            try:
                size = self._source.recv_into(self._scratch)
            except OSError as error:
                if isinstance(error, TimeoutError) and error.errno is None:
                    continue
                break
            if not size:
                break
            self._data += self._scratch[:size]
            return
        raise OperationalError(LOST)
