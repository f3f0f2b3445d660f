"""Checks a format's settings, and proposes those that the user left open."""

import codecs
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, get_args

from forebay.engine.errors import DefinitionError
from forebay.engine.formats.base import Format, FormatKind, Input
from forebay.engine.formats.delimited import DELIMITERS, settle_line_breaks
from forebay.engine.formats.dialect import Dialect
from forebay.engine.formats.text import HEAD, open_text, unpacked

_JSON_NAME = re.compile(r"\.(json|jsonl|ndjson)(\.gz)?$", re.IGNORECASE)
_PARQUET_NAME = re.compile(r"\.(parquet|pq)(\.gz)?$", re.IGNORECASE)
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*("([^"\\]|\\.)*"\s*:|\})|\s*\[\s*\]\s*\Z')
# Python counts these as text encodings, but no file is saved in one.
_NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")
# An email address, or a number other than a year.
_VALUE = re.compile(rb"\s*(\S+@\S+|-?(?!(19|20)\d\d\s*$)\d[\d.,]*)\s*")
_SAMPLE_ROWS = 200


def parse_format(data: Mapping[str, Any]) -> Format:
    """A format from stored JSON or a user's input. An empty setting takes its default."""
    known = [field.name for field in fields(Format)]
    if not isinstance(data, Mapping) or not set(data) <= set(known):
        raise DefinitionError(f"A format's settings are {', '.join(known)}.")
    given = Format(**_set_values(data))
    if given.kind not in get_args(FormatKind):
        raise DefinitionError('"kind" must be delimited, excel, json or parquet.')
    if given.date_order not in ("", "dmy", "mdy"):
        raise DefinitionError('"date_order" must be dmy or mdy.')
    if given.decimal_mark not in ("", ".", ","):
        raise DefinitionError('"decimal_mark" must be "." or ",".')
    if not re.fullmatch(r"[0-9]{1,4}", str(given.header_line)):
        raise DefinitionError('"header_line" must be a line\'s number up to 9999, or 0 for none.')
    if not isinstance(given.sheet, str):
        raise DefinitionError('"sheet" must be the name of a sheet.')
    if not isinstance(given.pad_short_rows, bool):
        raise DefinitionError('"pad_short_rows" must be true or false.')
    return replace(
        given,
        encoding=_encoding(given.encoding),
        delimiter=_delimiter(given.delimiter),
        header_line=int(given.header_line),
        null_words=_texts(given.null_words, '"null_words" must be a list of words.'),
        aliases=_aliases(given.aliases),
        optional_columns=_texts(given.optional_columns, '"optional_columns" must list names.'),
    )


def _texts(value: Any, complaint: str) -> tuple[str, ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(text, str) for text in value):
        raise DefinitionError(complaint)
    return tuple(value)


def _aliases(value: Any) -> tuple[tuple[str, str], ...]:
    complaint = '"aliases" must list pairs: a name in the file, and the mapping\'s name for it.'
    if isinstance(value, list | tuple):
        pairs = [_texts(pair, complaint) for pair in value]
        if all(len(pair) == 2 for pair in pairs):
            return tuple((alias, name) for alias, name in pairs)
    raise DefinitionError(complaint)


def _set_values(data: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in data.items() if value not in (None, "")}


def _encoding(name: Any) -> str:
    try:
        "".encode(name)
        if codecs.lookup(name).name not in _NOT_FOR_FILES:
            return str(name).strip()
    except (LookupError, TypeError, ValueError):
        pass
    raise DefinitionError('"encoding" must be a text encoding, such as utf-8 or windows-1252.')


def _delimiter(value: Any) -> str:
    if str(value).lower() in ("\\t", "tab"):
        return "\t"
    if isinstance(value, str) and re.fullmatch(r'[^"\r\n\0A-Za-z0-9\x80-\U0010ffff]', value):
        return value
    raise DefinitionError(
        '"delimiter" must be "tab", or one ASCII character that is no letter, digit or quote.'
    )


def propose_format(input: Input, given: Mapping[str, Any] = {}) -> Format:
    """The format that the start of `input` suggests. Settings in `given` win."""
    format, settled = parse_format(given), _set_values(given)
    if "kind" not in settled:
        with unpacked(input) as (content, _):
            if re.match(rb"PAR1[\x00\x15]", content.read(5)) or _PARQUET_NAME.search(input.path):
                return replace(format, kind="parquet")
    elif format.kind != "delimited":
        return format
    with open_text(input, format.encoding) as text:
        settle_line_breaks(text)
        head, is_whole = text.window(4 * HEAD)
    if "kind" not in settled and (_JSON_NAME.search(input.path) or _JSON_START.match(head)):
        return replace(format, kind="json")

    head = head + b"\n" if is_whole or b"\n" not in head else head[: head.rfind(b"\n") + 1]
    first = format.header_line if "header_line" in settled else 1
    choices = [format.delimiter] if "delimiter" in settled else list(DELIMITERS)
    samples = {delimiter: _sample(head, delimiter, first) for delimiter in choices}
    delimiter = max(samples, key=lambda choice: _score(samples[choice]))
    header_line = first if "header_line" in settled else _header_line(samples[delimiter])
    return replace(format, delimiter=delimiter, header_line=header_line)


Sample = dict[int, list[bytes]]


def _sample(head: bytes, delimiter: str, first: int) -> Sample:
    """The cells of the first records that hold anything, by line."""
    dialect, at, line = Dialect(delimiter, 1000), 0, 1
    sample: Sample = {}
    while at < len(head) and len(sample) < _SAMPLE_ROWS:
        record = dialect.record_at(head, at)
        cells = dialect.cells(record) if record else [b'"']
        record = record or head[at : head.index(b"\n", at) + 1]
        if line >= first and any(cell.strip() for cell in cells):
            sample[line] = cells
        at, line = at + len(record), line + record.count(b"\n")
    return sample


def _usual_width(sample: Sample) -> int:
    widths = Counter(map(len, sample.values()))
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _score(sample: Sample) -> tuple[float, int]:
    """How much of the sample a delimiter splits evenly from a header down, then into how many."""
    width = len(sample.get(_header_line(sample)) or next(iter(sample.values()), []))
    even = sum(len(cells) == width for cells in sample.values())
    return (even / len(sample), width) if width > 1 else (0, 0)


def _header_line(sample: Sample) -> int:
    """The first row with at least two filled cells and half the usual width."""
    width = _usual_width(sample)
    for line, cells in sample.items():
        # A table's index is often saved as a first column with no name.
        filled = 1 + sum(bool(cell.strip()) for cell in cells[1:])
        if filled >= max(min(2, width), width / 2):
            # Lines are passed over only for one that looks like names, or a row would be lost.
            return 1 if any(map(_VALUE.fullmatch, cells)) else line
    return 1
