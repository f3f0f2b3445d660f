"""Rows of users' data, laid out as a table of text."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from forebay.engine.schema.fields import Path

CELL_LENGTH = 200


@dataclass(frozen=True)
class Row:
    label: object
    values: Mapping[str, Any]
    problems: Sequence[str] = ()
    at_fault: Collection[str] = ()  # Top-level columns.
    warnings: Sequence[str] = ()
    is_skipped: bool = False


def leaves(record: Mapping[str, Any], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Objects are opened; an array is one value."""
    for name, value in record.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, (*path, name))
        else:
            yield (*path, name), value


def as_text(value: Any) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= CELL_LENGTH else f"{text[:CELL_LENGTH]}…"


def problem_text(error: Mapping[str, str]) -> str:
    return f"{error['field']}: {error['message']}" if error.get("field") else error["message"]


class Grid:
    def __init__(self, rows: Sequence[Row], columns: Sequence[str] = (), label: str = "#") -> None:
        self.rows, self.label = rows, label
        notes = {
            "Why it fails": any(row.problems for row in rows),
            "Warning": any(row.warnings for row in rows),
            "Outcome": any(row.is_skipped for row in rows),
        }
        needed = [heading for heading in notes if notes[heading]]
        self.notes_heading = "Outcome" if len(needed) > 1 else "".join(needed)
        self._values = [dict(leaves(row.values)) for row in rows]
        seen = dict.fromkeys(path for values in self._values for path in values)
        tops = dict.fromkeys([*columns, *(path[0] for path in seen)])
        self.columns, self.records = list(tops), [row.values for row in rows]
        rank = {name: number for number, name in enumerate(tops)}
        parents = {path[:length] for path in seen for length in range(1, len(path))}
        # An object that is null in some rows gets no column of its own beside its fields.
        filled = {path for row in self._values for path, value in row.items() if value is not None}
        paths = [
            path
            for path in dict.fromkeys([*seen, *((name,) for name in columns)])
            if path in filled or path not in parents
        ]
        self.paths = sorted(paths, key=lambda path: rank[path[0]])

    @classmethod
    def of(cls, records: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> "Grid":
        return cls([Row(number, record) for number, record in enumerate(records, 1)], columns)

    def samples(self, path: Path, count: int = 3) -> list[str]:
        texts = (as_text(values.get(path)) for values in self._values)
        return list(dict.fromkeys(filter(None, texts)))[:count]

    def lines(self) -> Iterator[tuple[Row, SafeString]]:
        # A template's loop is too slow for a hundred rows of hundreds of columns.
        for row, values in zip(self.rows, self._values, strict=True):
            cells = (
                ("at-fault" if path[0] in row.at_fault else "", as_text(values.get(path)))
                for path in self.paths
            )
            yield row, format_html_join("", '<td class="{}">{}</td>', cells)
