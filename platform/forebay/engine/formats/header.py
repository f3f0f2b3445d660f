"""Finds the header among the first rows of a table, or finds that it has none."""

import re
from collections import Counter
from itertools import pairwise

from forebay.engine.formats.base import Format

# The cells of the first rows that hold anything, by line.
Sample = dict[int, list[str]]
SAMPLE_ROWS = 200

_MOST_TITLES = 30
_YEAR = re.compile(r"(19|20)\d\d")
_KINDS = {
    "email": re.compile(r"[^\s@]+@[^\s@]+\.\w+"),
    "date": re.compile(r"(\d{1,4}[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{2,4})([T ]\d\d?:.*)?"),
    "number": re.compile(r"[-+]?\d[\d.,\s]*"),
    "boolean": re.compile(r"(?i)true|false"),
    "uuid": re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
}


def usual_width(sample: Sample) -> int:
    widths = Counter(map(len, sample.values()))
    return max(widths, key=lambda width: (widths[width], width), default=1)


def header_line(sample: Sample) -> int:
    """0 if the table starts with a row of data."""
    if not sample:
        return 1
    line = table_start(sample)
    # Lines are passed over only for one that looks like names, or a row would be lost.
    if line > min(sample):
        has_values = any(_kind(cell) and not _YEAR.fullmatch(cell) for cell in sample[line])
        is_data = _is_data(sample, line) or (has_values and line - 1 in sample)
        return min(sample) if is_data else _earlier_table(sample, line)
    return 0 if _is_data(sample, line) else line


def _earlier_table(sample: Sample, line: int) -> int:
    """The header of a narrower table above `line`, whose rows are no titles. Else `line`."""
    for number, cells in sample.items():
        below = sample.get(number + 1, [])
        is_header = len(_filled(cells)) > 1 and not any(map(_kind, cells))
        if number < line and is_header and _filled(below) == _filled(cells) and _kind(below[0]):
            return number
    return line


def table_start(sample: Sample) -> int:
    """The first row with two filled cells and half the width, unless a header plainly follows."""
    width = usual_width(sample)
    used = {place for cells in sample.values() for place in _filled(cells) if place < width}
    # A table's index is often saved as a first column with no name.
    counts = {line: len(_filled(cells) | {0} & used) for line, cells in sample.items()}
    enough = max(min(2, len(used)), len(used) / 2)
    first = next((line for line in counts if counts[line] >= enough), min(sample, default=1))
    full = next((line for line in counts if counts[line] >= len(used)), first)
    if first < full <= _MOST_TITLES and not any(map(_kind, sample[full])):
        is_apart = full - 1 not in sample
        is_sparse = all(counts[line] <= len(used) - 2 for line in sample if line < full)
        is_narrow = all(len(sample[line]) < width for line in sample if line < full)
        heads_values = any(_column_kind(_below(sample, full, place)) for place in used)
        if (is_apart and not _heads_values(sample, first, full)) or (
            heads_values and (is_sparse or is_narrow)
        ):
            return full
    return first


def _heads_values(sample: Sample, line: int, end: int) -> bool:
    """Whether rows of values follow `line` before `end`, as they would follow a header."""
    between = [cells for number, cells in sample.items() if line < number < end]
    return any(len(_filled(cells)) > 2 for cells in between)


def _is_data(sample: Sample, line: int) -> bool:
    """Whether the row is like those below it, in each column that holds a kind of value."""
    cells = [cell.strip() for cell in sample[line]]
    if line == max(sample):
        return any(_kind(cell) and not _YEAR.fullmatch(cell) for cell in cells)
    alike = unlike = 0
    for place, cell in enumerate(cells):
        below = _below(sample, line, place)
        if _kind(cell) == "email":
            return True
        if _is_null(cell) or not (kind := _column_kind(below)):
            continue
        if _kind(cell) != kind:
            unlike += 1
        elif not _YEAR.fullmatch(cell) or all(map(_YEAR.fullmatch, below)):
            alike += 1
    return alike > 2 * unlike and not _is_numbered(cells)


def _is_numbered(cells: list[str]) -> bool:
    """Names such as `region,1,2,3` or `0,1,2`."""
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 5]
    is_run = len(numbers) > 2 and all(b == a + 1 for a, b in pairwise(numbers))
    rest = cells[: len(cells) - len(numbers)]
    return is_run and not any(map(_kind, rest)) and bool(rest or numbers[0] == 0)


def _below(sample: Sample, line: int, place: int) -> list[str]:
    cells = (row[place].strip() for at, row in sample.items() if at > line and place < len(row))
    return [cell for cell in cells if not _is_null(cell)][:20]


def _column_kind(cells: list[str]) -> str:
    [(kind, count)] = Counter(map(_kind, cells)).most_common(1) or [("", 0)]
    return kind if 2 * count > len(cells) else ""


def _kind(cell: str) -> str:
    text = cell.strip()[:100]
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(text)), "")


def _is_null(cell: str) -> bool:
    return not cell or cell.upper() in Format.null_words


def _filled(cells: list[str]) -> set[int]:
    return {place for place, cell in enumerate(cells) if cell.strip()}
