"""Adds a source's new columns to a schema and a mapping."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from forebay.engine.automap import personal_columns
from forebay.engine.formats.base import Format, Input
from forebay.engine.formats.columns import fold, match_names
from forebay.engine.formats.preview import preview, source_columns
from forebay.engine.nesting import dtype_of
from forebay.engine.pipeline import typed_columns
from forebay.engine.plan import Plan
from forebay.engine.prep.mapping import hashed, masked_columns, quote_name
from forebay.engine.prep.rules import Rule, parse_rules
from forebay.engine.prep.tree import Reference
from forebay.engine.schema.fields import EACH, NESTED, Path, show_path
from forebay.engine.schema.parse import parse_schema
from forebay.engine.shapes import beyond
from forebay.engine.transform import Transform

Node = dict[str, Any]


@dataclass(frozen=True)
class Extension:
    """New source columns, as additions to a schema, a mapping and a format."""

    columns: list[str]
    fields: Node  # A schema with only the new fields, and the objects and arrays above them.
    rules: list[dict[str, str]]
    optional: tuple[str, ...]

    def of_format(self, format: Format) -> Format:
        return replace(format, optional_columns=(*format.optional_columns, *self.optional))

    def of_plan(self, plan: Plan) -> Plan:
        schema, format = merged(plan.schema, self.fields), self.of_format(plan.format)
        return replace(plan, schema=schema, mapping=plan.mapping + self.rules, format=format)


def find_extension(
    plan: Plan,
    inputs: Sequence[Input],
    *,
    asked: Mapping[str, bool],
    others: Callable[[str], bool] | None,
    progress: Callable[[int], None],
) -> Extension | None:
    """Adds the columns in `asked`, hashed where it says so, and any more that `others` takes.

    Of those others, one that looks personal is left for a person to decide on.
    """
    from forebay.engine.schema.infer import infer  # Slow to import, and seldom needed.

    transform = Transform(plan, typed_columns(inputs, plan.format))
    taken = dict(transform.wanted)
    taken |= {name: taken[own] for name, own in plan.format.aliases if own in taken}

    def is_sought(path: Path) -> bool:
        return show_path(path) in asked or bool(others and others(show_path(path)))

    def may_have_any(source: Input) -> bool:
        if plan.format.kind in ("json", "parquet"):
            return True
        header = dict.fromkeys(source_columns(source, plan.format) or (), pl.String())
        return any(map(is_sought, beyond(header, taken)))

    inputs = list(filter(may_have_any, inputs))
    if not inputs:
        return None
    found = infer(inputs, plan.format, progress)
    shapes = {f.name: dtype_of(f, as_text=True) for f in parse_schema(found.schema).children}
    paths = list(filter(is_sought, beyond(shapes, taken)))
    secret = masked_columns(plan.mapping) & transform.wanted.keys()
    if len(match_names(secret, shapes, plan.format.aliases)) < len(secret):
        # Any new column may be the hashed one that is missing, under another name.
        paths = [path for path in paths if show_path(path) in asked]
    personal = _personal(inputs, plan.format) if others and paths else set()

    rules, existing = parse_rules(plan.mapping, transform.root), dict(transform.root.walk())
    filled = {rule.path for rule in rules}
    columns, added = [], []
    optional: list[str] = []
    fields: Node = {}
    for path in paths:
        name, spelt = show_path(path), _spell(path)
        if name not in asked and any(each.startswith(spelt) for each in personal):
            continue
        node = node_at(found.schema, path)
        if asked.get(name) or _needs_a_setting(node, found, plan.format):
            node = {"type": "string"}
        copier = _copier(rules, path)
        destination = (*copier[0].path, *copier[1]) if copier else path
        blocked = (existing[above].kind not in NESTED for above in _above(destination, existing))
        if destination in filled or any(blocked):
            continue
        if destination not in existing:
            fields = merged(fields, around(node, destination))
        if asked.get(name) or not copier:
            kind, source = (
                ("EXPRESSION", hashed(spelt)) if asked.get(name) else ("ATTRIBUTE", spelt)
            )
            added.append({"sourceType": kind, "source": source, "destination": _spell(destination)})
        columns.append(name)
        # Files that came before the column must still load.
        optional += path if len(path) == 1 else ()
    return Extension(columns, fields, added, tuple(optional)) if columns else None


def _needs_a_setting(node: Node, found: Any, format: Format) -> bool:
    """Such a column stays text, since the dataflow's settings were not chosen with it in mind."""
    unsettled = found.format != format or bool(found.questions)
    return unsettled and (node.get("type") in ("number", "integer") or "format" in node)


def _personal(inputs: Sequence[Input], format: Format) -> set[str]:
    samples = (preview(source, format) for source in inputs)
    return {name for sample in samples for name in personal_columns(sample.rows, sample.columns)}


def _above(path: Path, known: Collection[Path]) -> Iterator[Path]:
    return (path[:length] for length in range(1, len(path)) if path[:length] in known)


def _copier(rules: Iterable[Rule], path: Path) -> tuple[Rule, Path] | None:
    """The rule that copies an object above a source path, and the steps from there down."""
    for rule in rules:
        if isinstance(rule.source, Reference) and len(rule.source.steps) < len(path):
            steps = rule.source.steps
            if fold(str(steps[0])) == fold(path[0]) and steps[1:] == path[1 : len(steps)]:
                return rule, path[len(steps) :]
    return None


def _spell(path: Path) -> str:
    steps = (step if step == EACH else f".{quote_name(step)}" for step in path)
    return "".join(steps).removeprefix(".")


def node_at(node: Node, path: Path) -> Node:
    for step in path:
        node = (
            node.get("items") or node["additionalProperties"]
            if step == EACH
            else node["properties"][step]
        )
    return node


def around(node: Node, path: Path) -> Node:
    for step in reversed(path):
        if step == EACH:
            node = {"type": "array", "items": node}
        else:
            node = {"type": "object", "properties": {step: node}}
    return node


def merged(schema: Node, additions: Node) -> Node:
    if additions.get("type") == "array" and isinstance(schema.get("additionalProperties"), dict):
        additions = {"additionalProperties": additions["items"]}  # EACH was a map's values.
    result = dict(schema)
    for key, value in additions.items():
        both = isinstance(value, dict) and isinstance(schema.get(key), dict)
        result[key] = merged(schema[key], value) if both else schema.get(key, value)
    return result
