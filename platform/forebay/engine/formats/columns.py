"""Names a file's columns, and matches them to the wanted ones."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import polars as pl

from forebay.engine.errors import Code, LoadError
from forebay.engine.formats.base import POSITION, Format, Input, Wanted, refusal
from forebay.engine.formats.header import Sample
from forebay.engine.nesting import nulls
from forebay.engine.schema.fields import EACH, HIDDEN_PREFIX, MAX_FIELDS

DELIMITERS = ",;\t|"


class MissingColumns(LoadError):
    """A file lacks columns that the mapping reads. `unread` are its other columns."""

    def __init__(self, input: Input, missing: list[str], unread: list[str], hint: str = "") -> None:
        advice = hint or "Restore it in the file, or remove it from the mapping."
        message = f"{input.path} has no column {listed(missing)}. {advice}"
        super().__init__(Code.MISSING_COLUMN, message, path=input.path)
        self.missing = missing
        self.unread = unread


def usable_name(name: str) -> str:
    """`name`, unless no field can have it."""
    if "\0" in name or not name.strip():
        name = name.replace("\0", "").strip() or "unnamed"
    return f"source{name}" if name.startswith(HIDDEN_PREFIX) or name == EACH else name


def distinct_names(headers: Sequence[str]) -> list[str]:
    """A blank header becomes `column_3`, and a repeated one `phone_2`."""
    given = [name and usable_name(name) for name in map(str.strip, headers)]
    taken, names = set(given), dict[str, None]()
    for number, name in enumerate(given, 1):
        if not name or name in names:
            stem, copy = name or f"column_{number}", 1
            name = stem
            while name in taken:
                copy += 1
                name = f"{stem}_{copy}"
            taken.add(name)
        names[name] = None
    return list(names)


def is_unnamed(name: str, place: int) -> bool:
    return name == f"column_{place + 1}"


def header_names(input: Input, format: Format, headers: Sequence[str]) -> list[str]:
    """The names of a table's columns, from the cells on its header's line."""
    if format.header_line and not any(map(str.strip, headers)):
        cause = (
            f'has no column names on line {format.header_line:,}. Add them, or set "header_line" '
            "(--header-line) to their line."
        )
        raise refusal(input, cause, Code.EMPTY_HEADER)
    check_width(input, len(headers))
    return distinct_names(headers)


def check_width(input: Input, width: int) -> None:
    if width > MAX_FIELDS:
        raise refusal(input, f"has over {MAX_FIELDS:,} columns. Split it into several files.")


def match_names(
    wanted: Collection[str], present: Collection[str], aliases: Iterable[tuple[str, str]] = ()
) -> dict[str, str]:
    """The present name for each wanted one that has any: itself, in another case, or an alias."""
    found = {name: name for name in wanted if name in present}
    if len(found) < len(wanted):
        loose: dict[str, str] = {}
        for name in present:
            if name not in found:
                loose.setdefault(fold(name), name)
        for name in wanted:
            if name not in found and fold(name) in loose:
                found[name] = loose[fold(name)]
        for alias, name in aliases:
            column = alias if alias in present else loose.get(fold(alias))
            if column is not None and name in wanted:
                found.setdefault(name, column)
    return found


def require_columns(
    input: Input,
    format: Format,
    wanted: Collection[str],
    present: Collection[str],
    hint: Callable[[], str] = str,
) -> dict[str, str]:
    """As `match_names`, where only the format's optional columns may be left out."""
    found = match_names(wanted, present, format.aliases)
    optional = set(map(fold, format.optional_columns))
    if len(wanted) > 1 and not found:
        # Such a file is laid out in another way, and would load as nothing but nulls.
        optional = set()
    missing = [name for name in wanted if name not in found and fold(name) not in optional]
    if missing:
        taken = set(found.values())
        # A header in which nothing matches may be a row of values.
        unread = [name for name in present if name not in taken] if found else []
        raise MissingColumns(input, missing, unread, hint())
    return found


def flat_columns(
    input: Input,
    format: Format,
    wanted: Wanted,
    present: Collection[str],
    sample: Callable[[], Sample],
) -> dict[str, str]:
    """`require_columns` for a table of text, whose first rows may show what is wrong."""
    found = require_columns(
        input, format, wanted, present, lambda: _hint(format, wanted, present, sample())
    )
    for name in found:
        if wanted[name] != pl.String:
            cause = (
                f'holds plain text in column "{name}", where the mapping expects an object '
                "or an array. Map the column to a single field, or send JSON or Parquet."
            )
            raise refusal(input, cause, Code.TYPE)
    return found


def _hint(format: Format, wanted: Wanted, present: Collection[str], sample: Sample) -> str:
    for line, cells in sample.items():
        if line != format.header_line and len(match_names(wanted, cells)) == len(wanted):
            return f'Its header seems to be on line {line:,}: set "header_line" to that.'
    for other in DELIMITERS.replace(format.delimiter, "") if format.kind == "delimited" else "":
        if sum(name.count(other) for name in present) >= len(present):
            shown = "tab" if other == "\t" else f'"{other}"'
            return f'Its header seems to be separated by {shown}: set "delimiter" to that.'
    if format.header_line and not match_names(wanted, present):
        return 'Its header has no mapped column at all: check "header_line" and "delimiter".'
    return ""


def in_shapes(rows: pl.DataFrame, places: Mapping[str, int], wanted: Wanted) -> pl.DataFrame:
    """A block's rows, from columns that are named by their place. One with no place is null."""
    columns = [
        (rows[str(places[name])] if name in places else nulls(shape, len(rows))).alias(name)
        for name, shape in wanted.items()
    ]
    return pl.DataFrame([rows[POSITION], *columns])


def fold(name: str) -> str:
    return usable_name(name.strip()).casefold()


def listed(names: Iterable[str], most: int = 10) -> str:
    quoted = [f'"{name}"' for name in names]
    rest = f" or {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
