"""What both mappers share. Each turns the mapping form's choices into a schema and rules."""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from django.http import QueryDict

from apps.datasets.models import Schema
from apps.portal.grids import Grid, as_text
from forebay.engine.automap import personal_columns
from forebay.engine.prep.mapping import hashed, quote_name
from forebay.engine.prep.rules import parse_source
from forebay.engine.prep.sources import fold
from forebay.engine.prep.syntax import parse_path
from forebay.engine.prep.tree import references
from forebay.engine.schema.fields import EACH, Field, Path, show_path

Rule = dict[str, str]
Line = dict[str, Any]

_LOOKS = {"email": "email addresses", "phone": "phone numbers"}


def spell(path: Path) -> str:
    return "".join(step if step == EACH else f".{quote_name(step)}" for step in path)[1:]


def label_of(path: Path) -> str:
    """On one line, since a browser drops the line breaks from an input."""
    label = "".join(step if step == EACH else f".{step}" for step in path)[1:]
    return re.sub(r"[\r\n]", "↵", label)


@lru_cache(4096)
def key_of(path: Path) -> str:
    """Names a row's inputs, so that a choice can never slip onto another column."""
    return hashlib.sha256(repr(path).encode()).hexdigest()[:12]


def outer_fields(root: Field, path: Path = ()) -> Iterator[tuple[Path, Field]]:
    """Objects are opened; an array or a map is mapped whole."""
    for child in root.children:
        if child.children:
            yield from outer_fields(child, (*path, child.name))
        else:
            yield (*path, child.name), child


def samples_of(values: Iterable[Any]) -> list[str]:
    found: dict[str, None] = {}
    for text in filter(None, map(as_text, values)):
        found[text] = None
        if len(found) == 3:
            break
    return list(found)


def walk_value(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    yield path, value
    if isinstance(value, dict):
        for name, member in value.items():
            yield from walk_value(member, (*path, name))
    elif isinstance(value, list):
        for element in value[:10]:
            yield from walk_value(element, (*path, EACH))


def rule_for(source: str, path: Path, is_hashed: bool) -> Rule:
    return {
        "sourceType": "EXPRESSION" if is_hashed else "ATTRIBUTE",
        "source": hashed(source) if is_hashed else source,
        "destination": spell(path),
    }


def with_parents(paths: list[Path]) -> list[str]:
    every = dict.fromkeys(path[: end + 1] for path in paths for end in range(len(path)))
    return list(dict.fromkeys(name for path in every for name in (".".join(path), show_path(path))))


class Mapper(ABC):
    """`state` is plain data with no row values, which a draft keeps between visits."""

    def __init__(self, sample: Grid, state: dict[str, Any]) -> None:
        self.sample = sample
        self.members: dict[Path, list[Any]] = {}
        self.choices: dict[str, dict[str, Any]] = dict(state.get("choices", {}))
        self.extras: list[dict[str, str]] = state.get("extras", [])
        # Where each extra stood among the posted lines, blank ones included.
        self.places = list(range(len(self.extras)))
        # For each rule that `build` last gave: its row's key, or its place among the extras.
        self.origins: list[str | int] = []

    @property
    def state(self) -> dict[str, Any]:
        return {"choices": self.choices, "extras": self.extras}

    @abstractmethod
    def rows(self) -> list[Line]:
        """What the form shows, each with a `key` and its current choices."""

    @abstractmethod
    def build(self) -> tuple[Schema, list[Rule]]: ...

    @abstractmethod
    def _hashing(self, column: Path) -> dict[str, dict[str, Any]]:
        """The choices that would store only a column's digest. None if none would help."""

    def read(self, posted: QueryDict) -> None:
        def texts(name: str) -> list[str]:
            return [text.replace("\0", "").replace("\r\n", "\n") for text in posted.getlist(name)]

        for key in (row["key"] for row in self.rows()):
            if names := texts(f"name-{key}"):
                ticks = {tick: f"{tick}-{key}" in posted for tick in ("keep", "required", "hash")}
                kind = "".join(texts(f"type-{key}"))
                self.choices[key] = {"name": names[0], "type": kind, **ticks}
        parts = ("sourceType", "source", "destination", "type")
        lines = enumerate(zip(*(texts(f"extra-{part}") for part in parts), strict=False))
        extras = {at: dict(zip(parts, line, strict=True)) for at, line in lines if any(line[1:3])}
        self.places, self.extras = list(extras), list(extras.values())
        for column in self.personal:
            if key_of(column) == posted.get("hash"):
                self.choices |= self._hashing(column)
                self.places = [at for at in extras if not _copies(extras[at], column)]
                self.extras = [extras[at] for at in self.places]

    def missing(self) -> list[Line]:
        """The required fields that nothing fills, each with its `label` and a row's `key`."""
        return []

    def open_json(self) -> None:
        """Offers the members of a table's JSON columns, which its sample holds as text."""
        for record in self.sample.records:
            for name, text in record.items():
                if isinstance(text, str) and text.startswith(("{", "[")):
                    with suppress(ValueError, RecursionError):
                        self._add_members(json.loads(text), name)

    def _add_members(self, value: Any, column: str) -> None:
        for path, member in walk_value(value, (column,)):
            if len(path) > 1 and path[-1] != EACH:
                self.members.setdefault(path, []).append(member)

    def pickable(self) -> list[Path]:
        """What a calculated field can be given."""
        return [*self.sample.paths, *self.members]

    @cached_property
    def personal(self) -> dict[Path, str]:
        found = personal_columns(self.sample.records, self.sample.columns)
        return {tuple(map(str, parse_path(name) or ())): kind for name, kind in found.items()}

    def hints(self) -> list[Line]:
        """The personal columns that one click can hash."""
        return [
            {"key": key_of(column), "label": label_of(column), "looks": _LOOKS[kind]}
            for column, kind in self.personal.items()
            if self._hashing(column)
        ]

    def columns(self) -> list[str]:
        """The source's, as a run reports those that it does not read."""
        return with_parents(self.sample.paths)

    def unread(self, rules: list[Rule]) -> list[str]:
        """The sample's columns that checked rules leave out."""
        found = (each for rule in rules for each in references(parse_source(rule)))
        read = {tuple(fold(".".join(map(str, each.steps))).split(".")) for each in found}
        reached = {steps[:end] for steps in read for end in range(1, len(steps) + 1)}

        def is_read(steps: Path) -> bool:
            return steps in reached or any(steps[:end] in read for end in range(len(steps)))

        labels = (".".join(path) for path in self.sample.paths)
        return [label for label in labels if not is_read(tuple(fold(label).split(".")))]


def _copies(rule: Rule, column: Path) -> bool:
    return rule["sourceType"] != "STATIC" and parse_path(rule["source"]) == column
