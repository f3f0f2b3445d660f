"""The mapper for a given schema."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from django.core.exceptions import ValidationError

from apps.datasets.models import Schema
from apps.portal.exposure import hashed_columns
from apps.portal.grids import Grid
from apps.portal.schemas import TYPE_NAMES
from apps.portal.wizard.mappers import (
    Line,
    Mapper,
    Rule,
    key_of,
    label_of,
    outer_fields,
    rule_for,
    samples_of,
    spell,
    walk_value,
)
from forebay.engine.automap import suggest
from forebay.engine.prep.mapping import hashed, quote_name
from forebay.engine.prep.rules import parse_source, unfilled_required
from forebay.engine.prep.syntax import parse_path
from forebay.engine.schema.fields import EACH, NESTED, Field, Kind, Path, show_path

_DIGEST_LENGTH = 64
_DEEPEST = 3  # Indents that the page has room for.


def _hashed_source(rule: Rule) -> str:
    """What a rule hashes in the way that the Hash box does, or ""."""
    before, after = hashed("\0").split("\0")
    inner = rule["source"].removeprefix(before).removesuffix(after)
    return inner if rule["sourceType"] == "EXPRESSION" and hashed(inner) == rule["source"] else ""


def _fields(parent: Field, above: Path = ()) -> Iterator[tuple[Path, Field]]:
    """An array of objects can be filled whole, or field by field."""
    for path, field in outer_fields(parent, above):
        yield path, field
        if field.kind is Kind.ARRAY and field.item:
            yield from _fields(field.item, (*path, EACH))


def _in_tree(path: Path) -> Line:
    depth = min(_DEEPEST, sum(step != EACH for step in path) - 1)
    return {"label": label_of(path), "leaf": label_of(path[-1:]), "depth": depth}


def _in_schema(steps: Iterable[object], fields: Mapping[Path, Field]) -> Path:
    """A destination's place in the schema, where an index or a map's key is EACH."""
    path: Path = ()
    for step in steps:
        is_keyed = path in fields and fields[path].kind in (Kind.ARRAY, Kind.MAP)
        path = (*path, EACH if is_keyed else str(step))
    return path


def _holds_a_digest(field: Field) -> bool:
    is_free = field.kind is Kind.STRING and not field.format and field.enum is None
    return is_free and (field.max_length or _DIGEST_LENGTH) >= _DIGEST_LENGTH


def _as_posted(rule: Rule) -> tuple[str, str, str]:
    """What a browser sends back for a rule that was not touched."""
    source = re.sub(r"\r\n?", "\n", rule["source"])
    return rule["sourceType"], source, re.sub(r"[\r\n]", "", rule["destination"])


class FieldMapper(Mapper):
    """Each field takes a source column, which is suggested at first."""

    def __init__(self, schema: Schema, sample: Grid, state: dict[str, Any], nested: bool) -> None:
        super().__init__(sample, state)
        self.schema, self._nested = schema, nested
        self._root = schema.root
        self.fields = dict(_fields(self._root))
        self._values: dict[Path, list[Any]] = {(name,): [] for name in sample.columns}
        for record in sample.records:
            for path, value in walk_value(dict(record)):
                if path and path[-1] != EACH:
                    self._values.setdefault(path, []).append(value)
        self.sources = {label_of(path): path for path in self._values}
        self._labels: dict[object, str] = {path: label for label, path in self.sources.items()}
        self._paths = {show_path(path): path for path in self.fields}
        self._hashed: set[object] = set()
        # A saved mapping's rules in their order, by how the form gives each back untouched.
        self._saved: dict[tuple[str, str, str], Rule] = {}

    def hash_like(self, rules: list[Rule]) -> None:
        """Starts by hashing the fields that other mappings hash, so none gets plain values."""
        hashing = (rule for rule in rules if any(hashed_columns(parse_source(rule))))
        self._hashed = {parse_path(rule["destination"]) for rule in hashing}
        self._hashed -= {path for path in self.fields if self._is_nested(path)}

    def adopt(self, rules: list[Rule]) -> None:
        """Starts from a saved mapping. A rule that no row can show becomes an extra field."""
        self.choices = {key_of(path): {"name": ""} for path in self.fields}
        self.extras, self._suggested = [], {}
        for rule in rules:
            inner = _hashed_source(rule)
            source = rule["source"] if rule["sourceType"] == "ATTRIBUTE" else inner
            origin = source and parse_path(source)
            path: Any = self._paths.get(rule["destination"]) or parse_path(rule["destination"])
            name = self._labels.get(origin, source)
            fits = origin and path in self.fields and name.isprintable()
            if fits and not (inner and self._is_nested(path)) and self._source(name) == origin:
                self.choices[key_of(path)] = {"name": name, "hash": bool(inner)}
                self._saved[_as_posted(self._rule(self._row(path)))] = rule
            else:
                self.extras.append(rule)
                self._saved[_as_posted(rule)] = rule

    @cached_property
    def _suggested(self) -> dict[Path, Line]:
        found: dict[Path, Line] = {}
        sample = self.sample
        for match in suggest(self._root, sample.records, sample.columns, nested=self._nested):
            if path := self._paths.get(match.destination):
                name = self._labels.get(parse_path(match.source), match.source)
                found[path] = {"name": name, "doubt": match.reason * match.doubtful}
        for path in self.fields:
            # An array that is empty in the sample gives nothing to go by but its name.
            is_open = not any(path[: len(each)] == each[: len(path)] for each in found)
            if self.fields[path].kind in NESTED and path in self._values and is_open:
                found[path] = {"name": label_of(path), "doubt": ""}
        return found

    def rows(self) -> list[Line]:
        rows = [self._row(path) for path in self.fields]
        filled = {row["path"] for row in rows if row["name"]}
        parents = {path[:end] for path in filled for end in range(len(path))}
        calculated, missing = self._calculated(), set(self._unfilled())
        opened: set[Path] = set(self.fields)
        for row in rows:
            path = row["path"]
            ancestors = [path[:end] for end in range(1, len(path))]
            groups = (each for each in ancestors if each not in opened and each[-1] != EACH)
            row |= _in_tree(path) | {"opens": list(map(_in_tree, groups))}
            opened.update(ancestors)
            row["is_missing"] = row["required"] and not missing.isdisjoint([*ancestors, path])
            if path in calculated:
                row["placeholder"] = "Calculated, below"
            elif path in parents:
                row["placeholder"] = "Field by field, below"
            elif any(path[:end] in filled for end in range(len(path))):
                row["placeholder"] = "From the whole list"
        return rows

    def _calculated(self) -> set[Path]:
        paths = (parse_path(extra["destination"].strip()) for extra in self.extras)
        return {_in_schema(steps, self.fields) for steps in paths if steps}

    def _unfilled(self) -> list[Path]:
        filled = {path for path in self.fields if self._choice(path)["name"].strip()}
        return unfilled_required(filled | self._calculated(), self._root)

    def missing(self) -> list[Line]:
        def first_row(path: Path) -> Path:
            return next((each for each in self.fields if each[: len(path)] == path), path)

        return [{"label": label_of(p), "key": key_of(first_row(p))} for p in self._unfilled()]

    def open_json(self) -> None:
        super().open_json()
        self._values |= self.members
        self.sources |= {label_of(path): path for path in self.members}

    def source_rows(self) -> list[Line]:
        return [
            {"label": label, "spelled": spell(path), "samples": samples_of(self._values[path])}
            for label, path in self.sources.items()
        ]

    def _choice(self, path: Path) -> Line:
        name = self._suggested.get(path, {}).get("name", "")
        return {"name": name, "hash": path in self._hashed} | self.choices.get(key_of(path), {})

    def _row(self, path: Path) -> Line:
        field, suggested = self.fields[path], self._suggested.get(path, {"name": "", "doubt": ""})
        row = self._choice(path)
        return row | {
            "key": key_of(path),
            "path": path,
            "label": label_of(path),
            "destination": spell(path),
            "type": TYPE_NAMES[field.kind],
            "required": field.required,
            "samples": samples_of(self._values.get(self.sources.get(row["name"], ()), ())),
            "is_nested": self._is_nested(path),
            "doubt": suggested["doubt"] * (row["name"] == suggested["name"]),
        }

    def _is_nested(self, path: Path) -> bool:
        return self.fields[path].kind in NESTED or EACH in path

    def _source(self, name: str) -> Any:
        return self.sources.get(name) or parse_path(name) or (name,)

    def _rule(self, row: Line) -> Rule:
        name = row["name"]
        path = self.sources.get(name)
        source = spell(path) if path else name if parse_path(name) else quote_name(name)
        return rule_for(source, row["path"], row.get("hash", False))

    def build(self) -> tuple[Schema, list[Rule]]:
        made: dict[str | int, Rule] = {
            row["key"]: self._rule(row) for row in self.rows() if row["name"].strip()
        }
        for number, extra in enumerate(self.extras):
            made[number] = {part: text for part, text in extra.items() if part != "type"}
        if not made:
            raise ValidationError("No column is named like a field. Choose a source for one.")
        rank = {posted: number for number, posted in enumerate(self._saved)}
        self.origins = sorted(made, key=lambda at: rank.get(_as_posted(made[at]), len(rank)))
        return self.schema, [self._saved.get(_as_posted(made[at]), made[at]) for at in self.origins]

    def _hashing(self, column: Path) -> dict[str, dict[str, Any]]:
        """The digest goes to a field named for it or, failing that, where the value went."""
        rows, name = self.rows(), self._labels.get(column, "")
        taking = [row for row in rows if row["name"] and self._source(row["name"]) == column]
        clear = [row for row in taking if not row.get("hash")]
        filled = {parse_path(extra["destination"]) for extra in self.extras}
        named = [
            row
            for row in rows
            if re.search("hash|sha|digest", label := row["label"].lower())
            if self.personal[column] in label and row["path"] not in filled
            if row in taking or not row["name"]
        ]
        homes = [
            row
            for row in (*named, *taking)
            if not row["is_nested"] and _holds_a_digest(self.fields[row["path"]])
        ]
        if not homes or (taking and not clear):
            return {}
        cleared = {row["key"]: {"name": ""} for row in clear}
        return cleared | {homes[0]["key"]: {"name": name, "hash": True}}
