"""Names a file's columns, and matches them to the wanted ones."""

from collections.abc import Collection, Iterable, Sequence

from forebay.engine.errors import Code, LoadError
from forebay.engine.formats.base import Format, Input
from forebay.engine.schema.fields import EACH, HIDDEN_PREFIX


class MissingColumns(LoadError):
    """A file lacks columns that the mapping reads. `unread` are its other columns."""

    def __init__(self, input: Input, missing: list[str], unread: list[str], hint: str = "") -> None:
        advice = hint or "Restore it in the file, or remove it from the mapping."
        message = f"{input.path} has no column {_listed(missing)}. {advice}"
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
    input: Input, format: Format, wanted: Collection[str], present: Collection[str], hint: str = ""
) -> dict[str, str]:
    """As `match_names`, where only the format's optional columns may be left out."""
    found = match_names(wanted, present, format.aliases)
    optional = set(map(fold, format.optional_columns))
    missing = [name for name in wanted if name not in found and fold(name) not in optional]
    if missing:
        taken = set(found.values())
        # A header in which nothing matches may be a row of values.
        unread = [name for name in present if name not in taken] if found else []
        raise MissingColumns(input, missing, unread, hint)
    return found


def fold(name: str) -> str:
    return usable_name(name.strip()).casefold()


def _listed(names: Iterable[str], most: int = 10) -> str:
    quoted = [f'"{name}"' for name in names]
    rest = f" or {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
