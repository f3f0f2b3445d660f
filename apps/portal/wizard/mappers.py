"""Turns the mapping form's choices into a schema and rules, and back again."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from django.core.exceptions import ValidationError
from django.http import QueryDict

from apps.datasets.models import Schema
from apps.datasets.schemas import build_schema
from apps.portal.grids import Grid
from apps.portal.schemas import TYPE_NAMES
from apps.sources.models import Survey
from forebay.engine.prep.mapping import hashed, quote_name
from forebay.engine.prep.rules import parse_source
from forebay.engine.prep.sources import fold
from forebay.engine.prep.syntax import parse_path
from forebay.engine.prep.tree import references
from forebay.engine.schema.fields import NESTED, Field, Kind, Path, show_path
from forebay.engine.schema.parse import parse_schema

Node = dict[str, Any]
Rule = dict[str, str]

_NODES: dict[str, Node] = {
    Kind.STRING: {"type": "string"},
    Kind.LONG: {"type": "integer"},
    Kind.DOUBLE: {"type": "number"},
    Kind.BOOLEAN: {"type": "boolean"},
    Kind.DATE: {"type": "string", "format": "date"},
    Kind.DATETIME: {"type": "string", "format": "date-time"},
}
_PLURALS: dict[str, str] = {
    Kind.LONG: "whole numbers",
    Kind.DOUBLE: "numbers",
    Kind.BOOLEAN: "true or false",
    Kind.DATE: "dates",
    Kind.DATETIME: "dates and times",
}
TYPE_CHOICES = [(str(kind), TYPE_NAMES[Kind(kind)]) for kind in _NODES]


def _spell(path: Path) -> str:
    return ".".join(map(quote_name, path))


def _key(path: Path) -> str:
    """Names a row's inputs, so that a choice can never slip onto another column."""
    return hashlib.sha256(repr(path).encode()).hexdigest()[:12]


def _outer_fields(root: Field, path: Path = ()) -> Iterator[tuple[Path, Field]]:
    """Objects are opened; an array or a map is mapped whole."""
    for child in root.children:
        if child.children:
            yield from _outer_fields(child, (*path, child.name))
        else:
            yield (*path, child.name), child


def _rule(source: str, path: Path, is_hashed: bool) -> Rule:
    return {
        "sourceType": "EXPRESSION" if is_hashed else "ATTRIBUTE",
        "source": hashed(source) if is_hashed else source,
        "destination": _spell(path),
    }


def _hashed_source(rule: Rule) -> str:
    """What a rule hashes in the way that the Hash box does, or ""."""
    before, after = hashed("\0").split("\0")
    inner = rule["source"].removeprefix(before).removesuffix(after)
    return inner if rule["sourceType"] == "EXPRESSION" and hashed(inner) == rule["source"] else ""


class Mapper(ABC):
    """`state` is plain data with no row values, which a draft keeps between visits."""

    def __init__(self, sample: Grid, state: dict[str, Any]) -> None:
        self.sample = sample
        self.choices: dict[str, dict[str, Any]] = dict(state.get("choices", {}))
        self.extras: list[dict[str, str]] = state.get("extras", [])

    @property
    def state(self) -> dict[str, Any]:
        return {"choices": self.choices, "extras": self.extras}

    @abstractmethod
    def rows(self) -> list[dict[str, Any]]:
        """What the form shows, each with a `key` and its current choices."""

    @abstractmethod
    def build(self) -> tuple[Schema, list[Rule]]: ...

    def read(self, posted: QueryDict) -> None:
        def texts(name: str) -> list[str]:
            return [text.replace("\0", "") for text in posted.getlist(name)]

        for key in (row["key"] for row in self.rows()):
            if names := texts(f"name-{key}"):
                ticks = {tick: f"{tick}-{key}" in posted for tick in ("keep", "required", "hash")}
                kind = "".join(texts(f"type-{key}"))
                self.choices[key] = {"name": names[0], "type": kind, **ticks}
        parts = ("sourceType", "source", "destination", "type")
        lines = zip(*(texts(f"extra-{part}") for part in parts), strict=False)
        self.extras = [dict(zip(parts, line, strict=True)) for line in lines if any(line[1:3])]

    def columns(self) -> list[str]:
        """The source's, as a run reports those that it does not read."""
        return _with_parents(self.sample.paths)

    def unread(self, rules: list[Rule]) -> list[str]:
        """The sample's columns that checked rules leave out."""
        found = (each for rule in rules for each in references(parse_source(rule)))
        read = {tuple(fold(".".join(map(str, each.steps))).split(".")) for each in found}
        reached = {steps[:end] for steps in read for end in range(1, len(steps) + 1)}

        def is_read(steps: Path) -> bool:
            return steps in reached or any(steps[:end] in read for end in range(len(steps)))

        labels = (".".join(path) for path in self.sample.paths)
        return [label for label in labels if not is_read(tuple(fold(label).split(".")))]


def _with_parents(paths: list[Path]) -> list[str]:
    every = dict.fromkeys(path[: end + 1] for path in paths for end in range(len(path)))
    return list(dict.fromkeys(name for path in every for name in (".".join(path), show_path(path))))


class ColumnMapper(Mapper):
    """For an inferred schema: each source column is kept as a field, or dropped."""

    def __init__(self, survey: Survey, sample: Grid, state: dict[str, Any]) -> None:
        super().__init__(sample, state)
        self.survey = survey
        self.fields = dict(_outer_fields(parse_schema(survey.schema)))

    def columns(self) -> list[str]:
        return _with_parents(list(self.fields))

    def rows(self) -> list[dict[str, Any]]:
        return [self._row(path, field) for path, field in self.fields.items()]

    def _row(self, path: Path, field: Field) -> dict[str, Any]:
        is_nested = field.kind in NESTED
        types = {str(field.kind): TYPE_NAMES[field.kind]} | (
            {} if is_nested else dict(TYPE_CHOICES)
        )
        row: dict[str, Any] = {"keep": True, "name": path[-1], **self.choices.get(_key(path), {})}
        if row.get("type") not in types:
            row["type"] = str(field.kind)
        if len(path) == 1 and (miss := self.survey.near_misses.get(path[0])):
            kind, rows = miss[0], self.survey.rows
            row["hint"] = f"{rows - miss[1]:,} of {rows:,} are {_PLURALS[kind]} or blank"
            row["hinted_type"] = kind
        return row | {
            "key": _key(path),
            "path": path,
            "label": ".".join(path),
            "samples": self.sample.samples(path),
            "types": types.items(),
            "is_nested": is_nested,
        }

    def build(self) -> tuple[Schema, list[Rule]]:
        root: Node = {"type": "object", "properties": {}}
        rules = []
        for row in self.rows():
            if row["keep"]:
                path = (*row["path"][:-1], row["name"].strip())
                _place(root, path, self._node(row), row.get("required", False))
                rules.append(_rule(_spell(row["path"]), path, row.get("hash", False)))
        for extra in self.extras:
            name = extra["destination"].strip()
            _place(root, (name,), _NODES.get(extra["type"], _NODES[Kind.STRING]), False)
            rules.append(extra | {"destination": quote_name(name)})
        if not rules:
            raise ValidationError("Keep at least one column.")
        return build_schema(self.survey.sandbox, "", root), rules

    def _node(self, row: dict[str, Any]) -> Node:
        if row.get("hash"):
            return _NODES[Kind.STRING]
        if row["type"] != self.fields[row["path"]].kind:
            return _NODES[row["type"]]
        node: Node = self.survey.schema
        for name in row["path"]:
            node = node["properties"][name]
        return node


def _place(root: Node, path: Path, node: Node, required: bool) -> None:
    if not path[-1]:
        raise ValidationError("Every field needs a name.")
    parent = root
    for depth, name in enumerate(path, 1):
        is_last = depth == len(path)
        siblings = parent["properties"]
        if name in siblings and (is_last or "properties" not in siblings[name]):
            raise ValidationError(f"Two fields are named {name}. Rename one.")
        # A required field matters only where its parent is present, so the parent must be too.
        if required and name not in parent.setdefault("required", []):
            parent["required"].append(name)
        new = dict(node) if is_last else {"type": "object", "properties": {}}
        parent = siblings.setdefault(name, new)


def _loosely(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold()) or name


class FieldMapper(Mapper):
    """For a given schema: each field takes a source column, matched by name at first."""

    def __init__(self, schema: Schema, sample: Grid, state: dict[str, Any]) -> None:
        super().__init__(sample, state)
        self.schema = schema
        self.fields = dict(_outer_fields(schema.root))
        parents = [path[:end] for path in sample.paths for end in range(1, len(path))]
        self.sources = {".".join(path): path for path in (*parents, *sample.paths)}
        self._alike = {_loosely(label): label for label in reversed(self.sources)}
        self._hashed: set[object] = set()

    def hash_like(self, rules: list[Rule]) -> None:
        """Starts by hashing the fields that other mappings hash, so none gets plain values."""
        self._hashed = {parse_path(rule["destination"]) for rule in rules if _hashed_source(rule)}

    def adopt(self, rules: list[Rule]) -> None:
        """Starts from a saved mapping. A rule that no row can show becomes an extra field."""
        self.choices = {_key(path): {"name": ""} for path in self.fields}
        self.extras = []
        labels = {path: label for label, path in self.sources.items()}
        for rule in rules:
            inner = _hashed_source(rule)
            source = rule["source"] if rule["sourceType"] == "ATTRIBUTE" else inner
            origin: Any = source and parse_path(source)
            path: Any = parse_path(rule["destination"])
            if origin and path in self.fields:
                self.choices[_key(path)] = {"name": labels.get(origin, source), "hash": bool(inner)}
            else:
                self.extras.append(rule)

    def rows(self) -> list[dict[str, Any]]:
        return [self._row(path, field) for path, field in self.fields.items()]

    def _row(self, path: Path, field: Field) -> dict[str, Any]:
        label = ".".join(path)
        match = label if label in self.sources else self._alike.get(_loosely(label), "")
        row: dict[str, Any] = {"name": match, "hash": path in self._hashed}
        row |= self.choices.get(_key(path), {})
        return row | {
            "key": _key(path),
            "path": path,
            "label": label,
            "type": TYPE_NAMES[field.kind],
            "required": field.required,
            "samples": self.sample.samples(self.sources.get(row["name"], ())),
            "is_nested": field.kind in NESTED,
        }

    def build(self) -> tuple[Schema, list[Rule]]:
        rules = []
        for row in self.rows():
            if (name := row["name"]).strip():
                path = self.sources.get(name)
                source = _spell(path) if path else name if parse_path(name) else quote_name(name)
                rules.append(_rule(source, row["path"], row.get("hash", False)))
        if not rules and not self.extras:
            raise ValidationError("No column is named like a field. Choose a source for one.")
        return self.schema, rules + self.extras
