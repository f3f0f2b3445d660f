"""A file that was sent as one JSON string."""

import codecs
from collections.abc import Iterable, Iterator

import msgspec

# An escaped surrogate pair.
_LONGEST_CHARACTER = 12


class NotWrapped(Exception):
    pass


def unwrapped(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """The string's text. It raises NotWrapped, perhaps only at the end, for any other content."""
    chunks, encode = iter(chunks), codecs.getincrementalencoder(encoding)().encode
    held = next(chunks, b"")
    if not held.startswith(b'"'):
        raise NotWrapped
    try:
        for chunk in chunks:
            text, rest = _start_of(held)
            yield encode(text)
            held = b'"' + rest + chunk
        yield encode(msgspec.json.decode(held, type=str), True)
    except ValueError:
        raise NotWrapped from None


def _start_of(opened: bytes) -> tuple[str, bytes]:
    """The whole characters of a string that goes on, and the bytes after them."""
    for cut in range(len(opened), max(len(opened) - _LONGEST_CHARACTER - 1, 0), -1):
        try:
            return msgspec.json.decode(opened[:cut] + b'"', type=str), opened[cut:]
        except ValueError:
            continue
    raise NotWrapped
