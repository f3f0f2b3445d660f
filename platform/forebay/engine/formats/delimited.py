"""Reads delimited text. polars parses every piece; Python first mends what it would misread."""

import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from forebay.engine.errors import Code
from forebay.engine.formats.base import POSITION, Block, Format, Input, Piece, Unreadable, Wanted
from forebay.engine.formats.columns import distinct_names, require_columns
from forebay.engine.formats.dialect import Dialect
from forebay.engine.formats.text import (
    HEAD,
    MAX_RECORD,
    Part,
    Text,
    as_series,
    open_text,
    refusal,
    split_lines,
)
from forebay.engine.nesting import nulls
from forebay.engine.schema.fields import MAX_FIELDS, Path

DELIMITERS = ",;\t|"
_ENDS_IN_CR = re.compile(rb'(?:[^"\r\n]++|"[^"]*+")*+\r++(?!\n)')
_BROKEN_QUOTE = "A quoted cell is not closed, or has more text after its closing quote."


def delimited_columns(input: Input, format: Format) -> list[str]:
    with open_text(input, format.encoding) as text:
        return _read_header(text, format)


def delimited_pieces(input: Input, format: Format, wanted: Wanted, size: int) -> Iterator[Piece]:
    with open_text(input, format.encoding) as text:
        names = _read_header(text, format)
        found = require_columns(input, format, wanted, dict.fromkeys(names), _hint(names, format))
        for name, shape in wanted.items():
            if shape != pl.String and name in found:
                cause = (
                    f'holds plain text in column "{name}", where the mapping expects an object '
                    "or an array. Map the column to a single field, or send JSON or Parquet."
                )
                raise refusal(input, cause, Code.TYPE)
        dialect = Dialect(format.delimiter, len(names))
        places = {name: place for place, name in enumerate(names)}
        parser = _Parser(
            dialect,
            {name: places[found[name]] for name in found},
            wanted,
            frozenset((name,) for name in places.keys() - found.values()),
            text.breaks_swapped,
        )
        while True:
            yield partial(parser.parse, text.take(_next_cut(text, dialect, size)))
            if text.exhausted:
                return


def settle_line_breaks(text: Text) -> None:
    """The first line's ending is the file's."""
    if _ENDS_IN_CR.match(text.buffer):
        text.swap_breaks()


def _next_cut(text: Text, dialect: Dialect, size: int) -> int:
    while True:
        data, is_last = text.window(size)
        if is_last:
            return len(data)
        if cut := dialect.cut(data):
            return cut
        if size >= MAX_RECORD and b"\n" in data:
            # A quote that stays open for this long was never closed.
            return data.index(b"\n") + 1
        size = text.widen(size)


def _read_header(text: Text, format: Format) -> list[str]:
    settle_line_breaks(text)
    while text.line < format.header_line and not text.exhausted:
        size = HEAD
        while not (end := text.window(size)[0].find(b"\n") + 1) and not text.ended:
            size = text.widen(size)
        text.skip(end or len(text.buffer))

    dialect, size = Dialect(format.delimiter, MAX_FIELDS), HEAD
    while True:
        data, is_last = text.window(size)
        record = dialect.record_at(data + b"\n" if is_last else data)
        if record or is_last or dialect.cut(data):
            break
        size = text.widen(size)
    where = f"on line {format.header_line:,}"
    if record is None:
        cause = f'has a broken quote in its header, {where}. Correct it, or set "delimiter".'
        raise refusal(text.input, cause)
    headers = [cell.decode() for cell in dialect.cells(record)]
    if not any(header.strip() for header in headers):
        cause = f'has no column names {where}. Add them, or set "header_line" to their line.'
        raise refusal(text.input, cause, Code.EMPTY_HEADER)
    if len(headers) > MAX_FIELDS:
        raise refusal(text.input, f"has over {MAX_FIELDS:,} columns. Split it into several files.")
    text.skip(len(record))
    return distinct_names(headers)


def _hint(names: list[str], format: Format) -> str:
    for other in DELIMITERS.replace(format.delimiter, ""):
        if sum(name.count(other) for name in names) >= len(names):
            shown = "tab" if other == "\t" else f'"{other}"'
            return f'Its header seems to be separated by {shown}: set "delimiter" to that.'
    return ""


@dataclass(frozen=True)
class _Parser:
    dialect: Dialect
    places: dict[str, int]  # Of each wanted column, in a record.
    wanted: Wanted
    unread: frozenset[Path]
    breaks_swapped: bool

    def parse(self, part: Part) -> Block:
        data = part.data if part.data.endswith(b"\n") else part.data + b"\n"
        has_quotes = b'"' in data
        mended, unreadable = data, list[Unreadable]()
        may_be_odd = has_quotes or b"\r" in data
        if may_be_odd and not as_series(data).str.contains(self.dialect.strict_text)[0]:
            mended, unreadable = self._mend(data, part.line)
            has_quotes = True
        rows, fits = self._read(mended, part.line)
        if not fits.all():
            unreadable += self._misfits(data, part.line, rows[POSITION].filter(~fits), unreadable)
            unreadable.sort(key=lambda row: row.position)
            rows = rows.filter(fits)
        cells = pl.col(pl.String)
        if has_quotes:
            rows = rows.with_columns(pl.when(cells != "").then(cells))
        if self.breaks_swapped:
            rows = rows.with_columns(cells.str.replace_many(["\r", "\n"], ["\n", "\r"]))
            swap = str.maketrans("\r\n", "\n\r")
            unreadable = [replace(row, raw=row.raw.translate(swap)) for row in unreadable]
        columns = [
            rows[str(self.places[name])].alias(name)
            if name in self.places
            else nulls(shape, len(rows)).alias(name)
            for name, shape in self.wanted.items()
        ]
        return Block(pl.DataFrame([rows[POSITION], *columns]), unreadable, self.unread, part.size)

    def _read(self, data: bytes, line: int) -> tuple[pl.DataFrame, pl.Series]:
        """Every record of strict text, empty lines too, and whether each has the header's width.

        polars pads short rows and cuts long ones without a word. So each line gains a last cell
        that the data cannot hold, and a row fits if that cell lands in the column after the last.
        """
        delimiter, width = self.dialect.delimiter, self.dialect.width
        mark = b"\0" if b"\0" not in data else secrets.token_hex().encode()
        marked = data.replace(b"\n", delimiter + mark + b"\n")
        lines = (len(marked) - len(data)) // (len(mark) + 1)
        # A header of our own also keeps polars from taking the first bytes for a compressed file's.
        header = delimiter.join(b"%d" % place for place in range(width + 1))
        rows = pl.read_csv(
            header + b"\n" + marked,
            separator=delimiter.decode(),
            columns=sorted({*self.places.values(), width} | ({0} if width == 1 else set())),
            infer_schema=False,
            truncate_ragged_lines=True,
        )
        fits = rows.drop_in_place(str(width)).eq_missing(mark.decode())
        if width == 1:
            fits &= rows["0"].is_not_null()
        if len(fits) == lines:
            starts = pl.int_range(lines, eager=True)
        else:
            quotes = split_lines(data).str.count_matches('"', literal=True)
            starts = (quotes.cum_sum().shift(fill_value=0) % 2 == 0).arg_true().cast(pl.Int64)
            if len(starts) != len(fits):
                raise RuntimeError("The CSV parser lost count of the rows.")
            added = (delimiter + mark).decode()
            rows = rows.select(pl.all().str.replace_all(added + "\n", "\n", literal=True))
        return pl.DataFrame([(starts + line).alias(POSITION), *rows]), fits

    def _mend(self, data: bytes, line: int) -> tuple[bytes, list[Unreadable]]:
        """`data` with stray quotes escaped and broken lines emptied, each line in its place."""
        lines = split_lines(data)
        odd = (~lines.str.contains(self.dialect.strict_line)).arg_true()
        parts, unreadable, done = [], [], 0
        for index, start in zip(odd, _offsets(lines).gather(odd), strict=True):
            if start < done:
                continue
            parts.append(data[done:start])
            if record := self.dialect.record_at(data, start):
                cells = (cell.replace(b'"', b'""') for cell in self.dialect.cells(record))
                quoted = self.dialect.delimiter.join(b'"%s"' % cell for cell in cells)
                parts.append(quoted + b"\n" if record.strip(b"\r\n") else b"\n")
                done = start + len(record)
            else:
                done = data.index(b"\n", start)
                unreadable.append(_unparsable(line + index, _BROKEN_QUOTE, data[start:done]))
        return b"".join([*parts, data[done:]]), unreadable

    def _misfits(
        self, data: bytes, line: int, positions: pl.Series, known: list[Unreadable]
    ) -> list[Unreadable]:
        """The rows at `positions`, but for blank lines and those that have failed already."""
        lines = split_lines(data)
        filled = lines.gather(positions - line).str.strip_chars(" \r") != ""
        positions = positions.filter(filled & ~positions.is_in([row.position for row in known]))
        misfits = []
        for position, start in zip(
            positions, _offsets(lines).gather(positions - line), strict=True
        ):
            record = self.dialect.record_at(data, start) or b""
            found = len(self.dialect.cells(record))
            reason = f"Expected {self.dialect.width} fields but found {found}."
            misfits.append(_unparsable(position, reason, record))
        return misfits


def _offsets(lines: pl.Series) -> pl.Series:
    return (lines.str.len_bytes().cast(pl.Int64) + 1).cum_sum().shift(fill_value=0)


def _unparsable(position: int, reason: str, raw: bytes) -> Unreadable:
    return Unreadable(position, Code.UNPARSABLE, reason, raw.rstrip(b"\r\n").decode())
