"""Opens an Excel workbook, and gives a sheet's cells as the text that a CSV of it would hold."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree.ElementTree import ParseError

import polars as pl

from forebay.engine.errors import LoadError
from forebay.engine.formats.base import POSITION, Format, Input, empty_file, refusal
from forebay.engine.formats.columns import fold, listed
from forebay.engine.formats.packing import unpacked
from forebay.engine.formats.sheet_xml import SheetXml
from forebay.engine.formats.text import WORKBOOK_START

MAX_WORKBOOK = 256 * 2**20

_DAY = 86_400_000
_ERRORS = {
    "Div0": "#DIV/0!",
    "NA": "#N/A",
    "Name": "#NAME?",
    "Null": "#NULL!",
    "Num": "#NUM!",
    "Ref": "#REF!",
}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ParseError, KeyError, StopIteration)


class NoSheet(LoadError):
    """The format does not say which sheet to read, or names one that is not there."""

    def __init__(self, input: Input, cause: str, sheets: list[str]) -> None:
        error = refusal(input, f'{cause}. Set "sheet" (--sheet) to {listed(sheets)}.')
        super().__init__(error.code, error.message, path=input.path)


class Workbook:
    def __init__(self, input: Input) -> None:
        import fastexcel

        self._input = input
        with unpacked(input) as (content, _):
            data = content.read(MAX_WORKBOOK + 1)
        if not data:
            raise empty_file(input)
        if len(data) > MAX_WORKBOOK:
            raise refusal(input, f"is a workbook of over {MAX_WORKBOOK >> 20} MB. Save it as CSV.")
        if not WORKBOOK_START.match(data):
            raise refusal(input, 'is not an Excel workbook. Correct the format\'s "kind".')
        with self._blaming():
            is_xlsx = data.startswith(b"PK")
            self._xml = SheetXml(input, zipfile.ZipFile(io.BytesIO(data))) if is_xlsx else None
            self._reader = fastexcel.read_excel(data)
        self.sheets = self._reader.sheet_names

    def cells(self, format: Format, limit: int | None = None) -> pl.DataFrame:
        """POSITION, and a column for each of the sheet's from A, in the rows that hold anything."""
        with self._blaming():
            name = self._choose(format.sheet)
            exact = self._xml.exact_cells(name) if self._xml else None
            sheet = self._load(name, "string", limit)
            if not sheet.width:
                raise empty_file(self._input)
            first = sheet.selected_columns[0].absolute_index
            texts = _with_errors(sheet)
            # fastexcel's own text rounds numbers, and does not tell them or dates from text.
            kinds = ("float", "boolean", "duration")
            others = [pl.DataFrame(self._load(name, kind, limit).to_arrow()) for kind in kinds]
        columns = [pl.repeat(None, len(texts[0]), dtype=pl.String, eager=True)] * first
        for text, number, truth, span in zip(texts, *others, strict=True):
            column = _spell(text, number, truth, span, format.decimal_mark or ".")
            if exact is not None:
                own = exact.filter(pl.col("place") == len(columns), pl.col("row") <= len(column))
                column = column.scatter(own["row"] - 1, own["text"])
            columns.append(column)
        rows = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
        filled = pl.any_horizontal(pl.col(pl.String).is_not_null())
        return rows.with_row_index(POSITION, 1).cast({POSITION: pl.Int64}).filter(filled)

    def _choose(self, given: str) -> str:
        if given:
            named = [name for name in self.sheets if fold(name) == fold(given)]
            if not named:
                raise NoSheet(self._input, f'has no sheet "{given}"', self.sheets)
            return given if given in named else named[0]
        filled = self.sheets if len(self.sheets) == 1 else list(filter(self._has_data, self.sheets))
        if len(filled) > 1:
            raise NoSheet(self._input, "has several sheets with data", filled)
        if not filled:
            raise empty_file(self._input)
        return filled[0]

    def _has_data(self, name: str) -> bool:
        if self._xml:
            return self._xml.has_values(name)
        return bool(self._load(name, "string", 1).width)

    def _load(self, name: str, dtype: Any, limit: int | None) -> Any:
        return self._reader.load_sheet(
            name, header_row=None, skip_rows=0, n_rows=limit, dtypes=dtype
        )

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        import fastexcel

        try:
            yield
        except (fastexcel.FastExcelError, pl.exceptions.PolarsError, *_DAMAGE):
            cause = "is a workbook that is damaged or has a password. Save it again without one."
            raise refusal(self._input, cause) from None


def _with_errors(sheet: Any) -> list[pl.Series]:
    """A cell that holds an error reads as the error's name, and not as empty."""
    batch, failures = sheet.to_arrow_with_errors()
    columns = pl.DataFrame(batch).get_columns()
    marks: dict[int, dict[int, str]] = {}
    for error in failures.errors if failures else ():
        row, place = error.offset_position
        kind = re.search(r"Error\((\w+)\)", error.detail)
        marks.setdefault(place, {})[row] = _ERRORS.get(kind[1] if kind else "", "#VALUE!")
    for place, own in marks.items():
        columns[place] = columns[place].scatter(list(own), list(own.values()))
    return columns


def _spell(
    text: pl.Series, number: pl.Series, truth: pl.Series, span: pl.Series, mark: str
) -> pl.Series:
    """One column, from its readings as each type. Only numbers and booleans have a truth."""
    spelled = text
    is_number = truth.is_not_null() & ~text.is_in(["true", "false"])
    if is_number.any():
        spelled = _numbers(number).str.replace(".", mark, literal=True).zip_with(is_number, spelled)
    is_moment = span.is_not_null() & truth.is_null() & text.str.contains("^[0-9]{4}-")
    if is_moment.any():
        lengths = span.dt.total_milliseconds()
        spelled = _moments(text, lengths, is_moment).zip_with(is_moment, spelled)
    return spelled.replace("", None)


def _numbers(number: pl.Series) -> pl.Series:
    """Every digit, but for the last-bit noise of a sum such as 0.1 + 0.2, which Excel hides."""
    short = number.round_sig_figs(12)
    is_noise = ((number - short).abs() <= number.abs() * 4e-16) & number.abs().is_between(
        1e-9, 1e11
    )
    return short.zip_with(is_noise, number).cast(pl.String).str.strip_suffix(".0")


def _moments(text: pl.Series, lengths: pl.Series, is_moment: pl.Series) -> pl.Series:
    """Excel keeps dates, times of day and durations alike, so the whole column must tell."""
    own = lengths.filter(is_moment)
    if (own % _DAY == 0).all() and (own > 0).any():
        dates = text.str.head(len("2024-01-31"))
    else:
        dates = text.str.replace(" ", "T", literal=True)
    length = pl.lit(lengths).abs()
    parts = (length // 3_600_000, length // 60_000 % 60, length // 1000 % 60)
    clock = pl.concat_str(
        pl.when(pl.lit(lengths) < 0).then(pl.lit("-")).otherwise(pl.lit("")),
        pl.concat_str([part.cast(pl.String).str.zfill(2) for part in parts], separator=":"),
        ("." + (length % 1000).cast(pl.String).str.zfill(3)).replace(".000", ""),
    )
    are_durations = (own < 366 * _DAY).all() and (own % _DAY != 0).any()
    is_clock = (lengths < _DAY) | are_durations
    return pl.select(clock).to_series().zip_with(is_clock, dates)
