"""Checks a format's settings, and proposes those that the user left open."""

import codecs
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, fields, replace
from typing import Any, get_args
from zoneinfo import ZoneInfo

from forebay.engine.convert.zones import is_zone
from forebay.engine.errors import DefinitionError
from forebay.engine.formats.base import Format, FormatKind, Input
from forebay.engine.formats.columns import DELIMITERS
from forebay.engine.formats.delimited_head import first_lines, start_text
from forebay.engine.formats.dialect import Dialect
from forebay.engine.formats.excel import excel_sample
from forebay.engine.formats.header import SAMPLE_ROWS, Sample, header_line, table_start
from forebay.engine.formats.packing import peek, unpacked
from forebay.engine.formats.tables import TableInput
from forebay.engine.formats.text import PARQUET_START, WORKBOOK_START, open_text
from forebay.engine.formats.workbook import NoSheet

_PACKED = r"(\.(gz|bz2|zst|zip|tar|tgz))*$"
_JSON_NAME = re.compile(rf"\.(json|jsonl|ndjson){_PACKED}", re.IGNORECASE)
_PARQUET_NAME = re.compile(rf"\.(parquet|pq){_PACKED}", re.IGNORECASE)
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*("([^"\\]|\\.)*"\s*:|\})|\s*\[\s*\]\s*\Z')
# Python counts these as text encodings, but no file is saved in one.
_NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")


def parse_format(data: Mapping[str, Any]) -> Format:
    """A format from stored JSON or a user's input. An empty setting takes its default."""
    known = [field.name for field in fields(Format)]
    if not isinstance(data, Mapping) or not set(data) <= set(known):
        raise DefinitionError(f"A format's settings are {', '.join(known)}.")
    given = Format(**_set_values(data))
    if given.kind not in get_args(FormatKind):
        raise DefinitionError(
            '"kind" must be delimited, excel, json or parquet, or table for a table.'
        )
    if given.date_order not in ("", "dmy", "mdy"):
        raise DefinitionError('"date_order" must be dmy or mdy.')
    if given.time_zone != "UTC" and not _is_zone(given.time_zone):
        raise DefinitionError('"time_zone" must be UTC or an IANA name, such as Europe/Oslo.')
    if given.decimal_mark not in ("", ".", ","):
        raise DefinitionError('"decimal_mark" must be "." or ",".')
    if given.decimal_mark == "," and given.kind == "json":
        raise DefinitionError('"decimal_mark" cannot be "," for JSON, whose numbers have a point.')
    if not re.fullmatch(r"[0-9]{1,4}", str(given.header_line)):
        raise DefinitionError('"header_line" must be a line\'s number up to 9999, or 0 for none.')
    if not isinstance(given.sheet, str):
        raise DefinitionError('"sheet" must be the name of a sheet.')
    for name in ("pad_short_rows", "rejects_unknown"):
        if not isinstance(getattr(given, name), bool):
            raise DefinitionError(f'"{name}" must be true or false.')
    return replace(
        given,
        encoding=_encoding(given.encoding),
        delimiter=_delimiter(given.delimiter),
        header_line=int(given.header_line),
        null_words=_texts(given.null_words, '"null_words" must be a list of words.'),
        aliases=_aliases(given.aliases),
        optional_columns=_texts(given.optional_columns, '"optional_columns" must list names.'),
    )


def _is_zone(name: Any) -> bool:
    """Known to Python, which binds a condition's times, as well as to polars."""
    try:
        return is_zone(ZoneInfo(name).key)
    except (KeyError, OSError, TypeError, ValueError):
        return False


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
    if isinstance(input, TableInput):
        format = replace(format, kind="table")
    elif settled.get("kind", "table") == "table":
        format = replace(format, kind=_kind(input, format.encoding))
    if format.kind == "delimited":
        return _propose_text(input, format, settled)
    if format.kind == "excel" and "header_line" not in settled:
        # With the sheet still open, the kind is enough to go on and ask for it.
        with suppress(NoSheet):
            return replace(format, header_line=header_line(excel_sample(input, format)))
    return parse_format(asdict(format))


def _kind(input: Input, encoding: str) -> FormatKind:
    with unpacked(input) as (content, _):
        start = peek(content)
    if WORKBOOK_START.match(start):
        return "excel"
    if PARQUET_START.match(start) or _PARQUET_NAME.search(input.path):
        return "parquet"
    with open_text(input, encoding) as text:
        is_json = _JSON_NAME.search(input.path) or _JSON_START.match(first_lines(text))
    return "json" if is_json else "delimited"


def _propose_text(input: Input, format: Format, settled: Collection[str]) -> Format:
    with open_text(input, format.encoding) as text:
        declared = start_text(text)
        head, top = first_lines(text), text.line
    first = format.header_line if "header_line" in settled else 1
    samples = {}
    for choice in format.delimiter if "delimiter" in settled else declared or DELIMITERS:
        sample = Dialect(choice, 1000).sample(head, SAMPLE_ROWS + first, top)
        samples[choice] = {line: cells for line, cells in sample.items() if line >= first}
    delimiter = max(samples, key=lambda choice: _score(samples[choice]))
    line = first if "header_line" in settled else header_line(samples[delimiter])
    # A `sep=` line is always passed over, so line 1 serves files with one and without.
    return replace(format, delimiter=delimiter, header_line=1 if line == top else line)


def _score(sample: Sample) -> tuple[float, int]:
    """How much of the sample a delimiter splits evenly from a header down, then into how many."""
    width = len(sample.get(table_start(sample), []))
    even = sum(len(cells) == width for cells in sample.values())
    return (even / len(sample), width) if width > 1 else (0, 0)
