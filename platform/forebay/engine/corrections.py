"""Failed rows as a file that people correct, and that file applied to the quarantine."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
import polars as pl

from forebay.engine.convert.sql_corrections import respelled
from forebay.engine.errors import Code, DefinitionError, LoadError
from forebay.engine.export import as_spreadsheet_text, export_cells
from forebay.engine.formats.base import POSITION, Input
from forebay.engine.formats.columns import fold, match_names
from forebay.engine.formats.preview import preview
from forebay.engine.formats.propose import propose_format
from forebay.engine.json_text import json_text
from forebay.engine.plan import INPUT
from forebay.engine.quarantine import plain_json
from forebay.engine.sql_text import label_of, labelled, unlabelled
from forebay.engine.verdict import ERRORS, ORIGINAL, RAW

MASK = "********"
ROW_ID = "_row"
# What a download has beside the source's columns.
_OWN_COLUMNS = (ROW_ID, "_errors", "_filename", "_line", "_corrupt_record")
MAX_ROWS = 200_000
MAX_BYTES = 200 * 2**20

Row = dict[str, Any]
# By input and position. A value is a spreadsheet's cell, or JSON with its numbers as written.
Corrections = Mapping[tuple[int, int], Row]


class Cell(str):
    """Text from a spreadsheet, which may stand for a number, an array or null."""

    __slots__ = ()


def row_id(batch: str, input: int, position: int) -> str:
    return f"{batch}-{input}-{position}"


@lru_cache(maxsize=1024)
def download_name(column: str) -> str:
    return f"source{column}" if fold(column) in _OWN_COLUMNS else column


def as_csv(rows: Iterable[Row], columns: Sequence[str]) -> Iterator[bytes]:
    """Failed rows for a spreadsheet, where every cell stays text."""
    names = [ROW_ID, *map(download_name, columns), *_OWN_COLUMNS[1:]]
    # Without the mark, Excel reads UTF-8 as another encoding.
    yield b"\xef\xbb\xbf" + export_cells([pl.Series([name]) for name in names], spreadsheet=True)
    rows = iter(rows)
    while chunk := [_flat(row) for _, row in zip(range(2000), rows, strict=False)]:
        cells = [
            pl.Series([_cell(row.get(name)) for row in chunk], dtype=pl.String) for name in names
        ]
        yield export_cells(cells, spreadsheet=True)


def _flat(row: Row) -> Row:
    reasons = (f"{error.get('column', '')}: {error['message']}" for error in row["_errors"])
    return row | {"_errors": " ".join(reason.removeprefix(": ") for reason in reasons)}


def _cell(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return msgspec.json.encode(value).decode()


def read_corrections(source: Input) -> dict[str, Corrections]:
    """A corrected download, by the id of the batch that each row failed in."""
    if source.size > MAX_BYTES:
        raise DefinitionError(f"A file of corrections may have at most {MAX_BYTES >> 20} MB.")
    rows = _read_rows(source)
    if not 0 < len(rows) <= MAX_ROWS:
        raise DefinitionError(f"A file of corrections must have 1 to {MAX_ROWS:,} rows.")
    found: dict[str, dict[tuple[int, int], Row]] = {}
    for number, row in enumerate(rows, 1):
        named = re.fullmatch(r"([0-9a-f]{32})-([0-9]{1,9})-([0-9]{1,18})", str(row.get(ROW_ID)))
        if not named:
            raise DefinitionError(f"Row {number} needs the {ROW_ID} that it was downloaded with.")
        place = (int(named[2]), int(named[3]))
        if place in found.setdefault(named[1], {}):
            raise DefinitionError(f"Row {number} repeats the {ROW_ID} of an earlier row.")
        found[named[1]][place] = {k: v for k, v in row.items() if k not in _OWN_COLUMNS}
    return dict(found)


def _read_rows(source: Input) -> list[Row]:
    unreadable = DefinitionError(
        f'{source.path} is not CSV or JSON lines in UTF-8. In Excel, save it as "CSV UTF-8".'
    )
    try:
        format = propose_format(source)
        if format.kind == "json":
            return _json_lines(source, format.encoding)
        # A workbook's 1.234 would be read by the dataflow's decimal mark, perhaps as 1234.
        if format.kind != "delimited":
            raise unreadable
        table = preview(source, format, MAX_ROWS + 1)
    except LoadError as error:
        if error.code == Code.UNREADABLE_FILE:
            raise unreadable from error
        raise
    for bad in table.unreadable[:1]:
        raise DefinitionError(f"Line {bad.position} of {source.path}: {bad.reason}")
    return [{k: Cell("" if v is None else v) for k, v in row.items()} for row in table.rows]


def _json_lines(source: Input, encoding: str) -> list[Row]:
    with source.open() as file:
        data = file.read()
    rows: list[Row] = []
    try:
        for line in data.decode(encoding).removeprefix("\ufeff").split("\n"):
            if line.strip():
                rows.append(dict(_exact_json(line)))
    except (ValueError, TypeError, RecursionError):
        message = f"Row {len(rows) + 1} is not one JSON object on one line, in {encoding}."
        raise DefinitionError(message) from None
    return rows


def _exact_json(text: str) -> Any:
    """Numbers stay as written, and msgspec writes them back so."""
    return json.loads(
        text, parse_float=msgspec.Raw, parse_int=msgspec.Raw, parse_constant=msgspec.Raw
    )


def with_decimal_commas(text: str) -> str:
    """A corrected row is JSON. Where a point parts thousands, its 1.234 would be read as 1234."""
    row = json.loads(text, parse_float=lambda n: n.replace(".", ","), parse_int=msgspec.Raw)
    return msgspec.json.encode(row).decode()


def correct(
    kept: pl.DataFrame, corrections: Corrections, columns: Collection[str]
) -> tuple[pl.DataFrame, pl.Series]:
    """The kept rows with corrections applied, and which of them were named."""
    places = list(kept.select(INPUT, POSITION).iter_rows())
    named = pl.Series([place in corrections for place in places], dtype=pl.Boolean)
    originals, raws = kept[ORIGINAL].to_list(), kept[RAW].to_list()
    stored = kept.drop(INPUT, POSITION, ERRORS, RAW, ORIGINAL)
    texts = json_text(stored.to_struct()).to_list() if stored.width else ["{}"] * kept.height
    renamed = [(download_name(column), column) for column in columns]
    # A table's rows stay in their columns, which know their types.
    is_table = any(label_of(dtype) for dtype in stored.dtypes)
    cells: defaultdict[str, dict[int, Any]] = defaultdict(dict)
    for index in named.arg_true():
        text = originals[index] or ("{}" if raws[index] is not None else texts[index])
        record, shown, given = _exact_json(text), plain_json(text), corrections[places[index]]
        own = match_names(columns, record)
        changes = {
            own.get(column, column): _meant(given[name], shown.get(own.get(column)))
            for column, name in match_names(columns, given, renamed).items()
            if not _is_as_shown(given[name], shown.get(own.get(column)))
        }
        if is_table:
            for name, value in changes.items():
                cells[name][index] = value
        elif changes:
            originals[index], raws[index] = msgspec.json.encode(record | changes).decode(), None
    changed = [pl.Series(ORIGINAL, originals, pl.String), pl.Series(RAW, raws, pl.String)]
    changed += [_with_cells(stored[name], cells[name]) for name in cells if name in stored]
    return kept.with_columns(changed), named


def _with_cells(stored: pl.Series, cells: Mapping[int, Any]) -> pl.Series:
    column = label_of(stored.dtype)
    given = pl.Series([respelled(value, column) for value in cells.values()], dtype=pl.String)
    texts = unlabelled(stored).clone().scatter(list(cells), given)
    return (labelled(texts, column) if column else texts).alias(stored.name)


def _is_as_shown(given: Any, shown: Any) -> bool:
    """Such a value keeps what is stored, which a download may have masked or escaped."""
    if given == MASK:
        return True
    if not isinstance(given, Cell):
        return bool(plain_json(msgspec.json.encode(given).decode()) == shown)
    text = _cell(shown) or ""
    return given == text or (given.startswith("'") and given == _escaped(text))


def _escaped(text: str) -> str:
    return str(as_spreadsheet_text(pl.Series([text])).item())


def _meant(given: Any, shown: Any) -> Any:
    if not isinstance(given, Cell):
        return given
    text = str(given)
    if text.startswith("'") and _escaped(text[1:]) == text:
        text = text[1:]
    if not isinstance(shown, str | None):
        # The cell stood for a number, a boolean, an array or an object.
        with suppress(ValueError, RecursionError):
            return _exact_json(text)
    return text or None
