"""What an .xlsx sheet's XML says that fastexcel does not.

fastexcel lays out a sheet's whole rectangle in memory, so its size must be known beforehand. It
also reads every number as a double and ignores its format, which would change identifiers.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

import polars as pl

from forebay.engine.formats.base import Input, refusal
from forebay.engine.formats.packing import check_member, check_ratio
from forebay.engine.formats.text import MAX_RECORD, as_series

MAX_CELLS = 20_000_000
MAX_UNPACKED = 2**30

_TAG = r"(?:\w+:)?"
_CELL = rf"(?s)<{_TAG}c(?:\s[^>]*[^/>]|\s)?>.*?</{_TAG}c>"
_ROW_NUMBER = rf"""<{_TAG}row\s(?:[^>]*\s)?r\s*=\s*["'][0-9]+"""
# Such as 00000 for a postal code, or 000\-00\-0000.
_ZEROS = re.compile(r"0[0 -]*0")
_TOO_LARGE = "Remove stray cells far from the table, or save it as CSV."


class SheetXml:
    def __init__(self, input: Input, archive: zipfile.ZipFile) -> None:
        self._input, self._archive = input, archive
        for member in archive.infolist():
            check_member(input, member)
        size = sum(member.file_size for member in archive.infolist())
        check_ratio(input, size, sum(member.compress_size for member in archive.infolist()))
        self._check_size(size)
        self._members = {name.lower(): name for name in archive.namelist()}

    def exact_cells(self, sheet: str) -> pl.DataFrame:
        """The `row`, `place` and `text` of numbers that are identifiers. Checks the limits too."""
        masks, lengths = self._zero_masks(), self._string_lengths()
        found = [pl.DataFrame(schema={"row": pl.Int64, "place": pl.Int64, "text": pl.String})]
        height = width = size = 0
        for xml in self._texts(self._path(sheet), b"row>"):
            cells = _cells(xml)
            rows, places = _extent(xml, cells)
            # Rows without numbers of their own go on from those before.
            height = max(height, rows) + (rows if cells["row"].has_nulls() else 0)
            width = max(width, places)
            if height * width > MAX_CELLS:
                cause = f"has a sheet that spans over {MAX_CELLS:,} cells. {_TOO_LARGE}"
                raise refusal(self._input, cause)
            shared = cells.filter(type="s")["value"].cast(pl.UInt32, strict=False)
            size += int(lengths.gather(shared.filter(shared < len(lengths))).sum())
            self._check_size(size)
            if cells["uncalculated"].any():
                cause = "has formulas with no results. Open it in a spreadsheet, and save it again."
                raise refusal(self._input, cause)
            found.append(_identifiers(cells, masks))
        return pl.concat(found)

    def has_values(self, sheet: str) -> bool:
        texts = self._texts(self._path(sheet), b"row>")
        return any(xml.str.contains(r"[<:](?:v|is)>[^<]|[<:]is><")[0] for xml in texts)

    def _check_size(self, size: int) -> None:
        if size > MAX_UNPACKED:
            cause = f"is a workbook of over {MAX_UNPACKED // 2**30} GB unpacked. Save it as CSV."
            raise refusal(self._input, cause)

    def _path(self, sheet: str) -> str:
        sheets = self._tree("xl/workbook.xml").iterfind("{*}sheets/{*}sheet")
        own = next(each.attrib for each in sheets if each.get("name") == sheet)
        link = next(value for key, value in own.items() if key.endswith("}id"))
        links = self._tree("xl/_rels/workbook.xml.rels")
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")

    def _zero_masks(self) -> dict[str, str]:
        """The formats that pad a number with zeros, by the number of each style that has one."""
        if "xl/styles.xml" not in self._members:
            return {}
        styles = self._tree("xl/styles.xml")
        codes = {
            each.get("numFmtId"): re.sub(r'[\\"]|;.*', "", each.get("formatCode", ""))
            for each in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        used = (codes.get(each.get("numFmtId"), "") for each in styles.iterfind("{*}cellXfs/{*}xf"))
        return {str(style): code for style, code in enumerate(used) if _ZEROS.fullmatch(code[:256])}

    def _string_lengths(self) -> pl.Series:
        """Any number of cells may repeat one of these."""
        lengths = [pl.Series("text", dtype=pl.Int64)]
        if "xl/sharedstrings.xml" in self._members:
            for xml in self._texts("xl/sharedstrings.xml", b"si>"):
                strings = xml.str.extract_all(rf"(?s)<{_TAG}si\s*/>|<{_TAG}si[\s>].*?</{_TAG}si>")
                lengths.append(strings[0].str.len_bytes().cast(pl.Int64))
        return pl.concat(lengths, rechunk=True)

    def _tree(self, path: str) -> ElementTree.Element:
        with self._archive.open(self._members[path]) as file:
            return ElementTree.fromstring(file.read(MAX_RECORD))

    def _texts(self, path: str, closing: bytes) -> Iterator[pl.Series]:
        """A part in stretches, each of which ends with a closing tag."""
        last = re.compile(rb"(?s).*</(\w+:)?" + closing)
        with self._archive.open(self._members[path.lower()]) as file:
            rest = b""
            while chunk := file.read(4 * 2**20):
                rest += chunk
                if whole := last.match(rest):
                    yield as_series(whole[0])
                    rest = rest[whole.end() :]
                elif len(rest) > MAX_RECORD:
                    cause = f"has a row of over {MAX_RECORD // 2**20} MB. Split it."
                    raise refusal(self._input, cause)


def _cells(xml: pl.Series) -> pl.DataFrame:
    cell = pl.first()

    def attribute(name: str) -> pl.Expr:
        return cell.str.extract(rf"""^[^>]*\s{name}\s*=\s*["']([^"']*)""")

    cells = pl.DataFrame(xml.str.extract_all(_CELL)[0]).select(
        reference=attribute("r"),
        style=attribute("s"),
        type=attribute("t").fill_null("n"),
        value=cell.str.extract(r"[<:]v>([^<]+)"),
        is_formula=cell.str.contains(r"[<:]f[\s>]"),
    )
    letters = cells["reference"].str.strip_chars_end("0123456789").str.to_uppercase()
    places = {name: _place(name) for name in letters.drop_nulls().unique()}
    return cells.with_columns(
        row=pl.col("reference").str.extract("([0-9]+)").cast(pl.Int64),
        place=letters.replace_strict(places, default=None, return_dtype=pl.Int64),
        uncalculated=pl.col("is_formula") & pl.col("value").is_null() & (pl.col("type") == "n"),
    )


def _place(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters[:-8:-1])) - 1


def _extent(xml: pl.Series, cells: pl.DataFrame) -> tuple[int, int]:
    """At least the rows and the columns that these cells reach."""
    rows, places = [cells["row"]], [cells["place"] + 1]
    if cells["row"].has_nulls():
        lines = xml.str.split("row>")[0]
        numbers = xml.str.extract_all(_ROW_NUMBER)[0].str.extract("([0-9]+)$")
        rows += [numbers, xml.str.count_matches(rf"<{_TAG}row[\s/>]")]
        places.append(lines.str.count_matches(rf"<{_TAG}c[\s/>]"))
    height, width = (
        max(each.cast(pl.Int64).top_k(1).sum() for each in found) for found in (rows, places)
    )
    return int(height), int(width)


def _identifiers(cells: pl.DataFrame, masks: dict[str, str]) -> pl.DataFrame:
    value = pl.col("value")
    exact = cells.filter(
        pl.col("type") == "n",
        pl.col("row").is_not_null(),
        value.str.contains("^-?[0-9]{16,}$")
        | (pl.col("style").is_in(list(masks)) & value.str.contains("^[0-9]+$")),
    )
    texts = [
        _masked(digits, masks.get(style, ""))
        for digits, style in exact.select("value", "style").rows()
    ]
    return exact.select("row", "place").with_columns(text=pl.Series(texts, dtype=pl.String))


def _masked(digits: str, mask: str) -> str:
    places = mask.count("0")
    if len(digits) > places:
        return digits
    return mask.replace("0", "{}").format(*digits.zfill(places))
