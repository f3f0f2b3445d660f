"""Mappings as people write them: lists of `{sourceType, source, destination}`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from forebay.engine.convert.columns import convert_columns
from forebay.engine.convert.reasons import why_not
from forebay.engine.errors import DefinitionError
from forebay.engine.formats.base import Format, FormatKind
from forebay.engine.nesting import dtype_of
from forebay.engine.prep.compiler import Compiler
from forebay.engine.prep.registry import look_up
from forebay.engine.prep.rules import (
    Rule,
    blaming,
    check_required,
    parse_rules,
    parse_source,
    wanted_columns,
)
from forebay.engine.prep.sources import Readings, fold, readings, shape_name
from forebay.engine.prep.syntax import quote_name
from forebay.engine.prep.tree import (
    Call,
    Literal,
    Node,
    Reference,
    mistake,
    references,
    suggestion,
    walk,
)
from forebay.engine.schema.fields import EACH, MAX_FIELDS, Field, Kind, Path, show_path

__all__ = ["by_name", "check_mapping", "hashed", "masked_columns", "normalise", "quote_name"]

SOURCE_TYPES = ("ATTRIBUTE", "STATIC", "EXPRESSION")


def check_mapping(
    mapping: object, root: Field, columns: Sequence[str] | None = None, *, is_table: bool = False
) -> list[dict[str, str]]:
    """The rules in their stored form. Raises DefinitionError, naming the rule at fault."""
    normalised = normalise(mapping)
    rules = parse_rules(normalised, root)
    read = readings("table" if is_table else "json" if columns is None else "delimited", columns)
    if columns is not None:
        _check_columns(rules, read, columns)
    compiler = Compiler(wanted_columns(rules, read), read)
    for rule in rules:
        with blaming(rule.label):
            for node in (rule.source, *_branches(rule.source)):
                _check_shape(compiler.output(node, rule.target).dtype, rule.target)
            _check_constant(rule)
    check_required(rules, root)
    return normalised


def normalise(mapping: object) -> list[dict[str, str]]:
    if not isinstance(mapping, list) or not 0 < len(mapping) <= MAX_FIELDS:
        raise DefinitionError(
            f"A mapping must be a list of 1 to {MAX_FIELDS:,} rules, each with a"
            ' "sourceType", a "source" and a "destination".'
        )
    return [_normalise(rule, number) for number, rule in enumerate(mapping, 1)]


def by_name(root: Field, columns: Sequence[str] | None) -> list[dict[str, str]]:
    """Pass-through rules for the fields that have a column of their name, or for every field."""
    if columns is None:
        return [_pass_through(child.name, (child.name,)) for child in root.children]
    exact = set(columns)
    folded = {fold(column): column for column in reversed(columns)}
    rules: dict[Path, dict[str, str]] = {}
    for path, field in root.walk():
        name = ".".join(path)
        column = name if name in exact else folded.get(fold(name))
        is_leaf = not field.members and EACH not in path
        copied = path[:1] in rules
        if column is not None and (len(path) == 1 or (is_leaf and not copied)):
            rules[path] = _pass_through(column, path)
    return list(rules.values())


def hashed(source: str) -> str:
    """Normalises first, so that one address always gives one digest."""
    return f"sha256(lower(trim({source})))"


def masked_columns(mapping: Sequence[Mapping[str, str]]) -> set[str]:
    """Source columns with a value that is hashed, and that no rule passes through as it is."""
    sources = [parse_source(rule) for rule in mapping]
    secret = {
        reference
        for source in sources
        for node in walk(source)
        if isinstance(node, Call) and look_up(node).family == "hashes"
        for reference in references(node.arguments[0])
    }
    secret -= {source for source in sources if isinstance(source, Reference)}
    kinds: tuple[FormatKind, ...] = ("delimited", "json")

    def columns(found: Iterable[Reference]) -> set[str]:
        return {name for each in found for kind in kinds for name, _ in readings(kind)(each)}

    # Another rule may read the same column in another letter case.
    folded = set(map(fold, columns(secret)))
    read = columns(reference for source in sources for reference in references(source))
    return {name for name in read if fold(name) in folded}


def _pass_through(column: str, path: Path) -> dict[str, str]:
    destination = ".".join(map(quote_name, path))
    return {"sourceType": "ATTRIBUTE", "source": quote_name(column), "destination": destination}


def _normalise(rule: object, number: int) -> dict[str, str]:
    with blaming(f"Mapping {number}"):
        if not isinstance(rule, dict):
            raise DefinitionError('it must be an object with a "source" and a "destination".')
        kind = rule.get("sourceType", "ATTRIBUTE")
        if not isinstance(kind, str) or kind.upper() not in SOURCE_TYPES:
            raise DefinitionError(f'"sourceType" must be one of {", ".join(SOURCE_TYPES)}.')
        normalised = {"sourceType": kind.upper()}
        for key in ("source", "destination"):
            text, verbatim = rule.get(key), key == "source" and kind.upper() == "STATIC"
            if not isinstance(text, str) or not (verbatim or text.strip()):
                raise DefinitionError(f'"{key}" must be text, and not empty.')
            if "\0" in text or text != text.encode(errors="replace").decode():
                raise DefinitionError(f'"{key}" has a character that cannot be stored.')
            normalised[key] = text if verbatim else text.strip()
    return normalised


def _check_columns(rules: Sequence[Rule], read: Readings, columns: Sequence[str]) -> None:
    known = {fold(column) for column in columns}
    spellings: dict[str, str] = {}
    for rule in rules:
        with blaming(rule.label):
            for reference in references(rule.source):
                [(name, _)] = read(reference)
                if fold(name) not in known:
                    nearest = suggestion(name, map(quote_name, columns))
                    raise mistake(reference.at, f'the source has no column "{name}"{nearest}')
                other = spellings.setdefault(fold(name), name)
                if other != name and not {other, name} <= set(columns):
                    raise mistake(reference.at, f'write "{name}" as "{other}", as it is elsewhere.')


def _check_constant(rule: Rule) -> None:
    """Refuses a constant that would fail every row, whichever date order is set."""
    if isinstance(rule.source, Literal):
        value = [pl.Series([rule.source.value])]
        formats = (Format(date_order="dmy"), Format(date_order="mdy"))
        if all(convert_columns(value, [rule.target], format)[0].misses for format in formats):
            raise DefinitionError(why_not(rule.target))


def _branches(node: Node) -> Iterator[Node]:
    """What a choice may give. Each must fit the field, though they may differ in type."""
    if isinstance(node, Call) and len(node.arguments) > 1:
        for parameter, argument in look_up(node).bind(node):
            if parameter.kind == "alike":
                yield argument
                yield from _branches(argument)


def _check_shape(given: Any, field: Field, path: Path = ()) -> None:
    if given == pl.Null:
        return
    found, needed = shape_name(given), shape_name(dtype_of(field))
    if found != needed:
        where = f" at {show_path(path)}" if path else ""
        raise DefinitionError(f"the source gives {found}{where}, but the field takes {needed}.")
    if field.item and field.kind is Kind.ARRAY:
        _check_shape(given.inner, field.item, (*path, EACH))
    elif isinstance(given, pl.Struct):
        members = {child.name: child for child in field.children}
        for member in given.fields:
            if child := field.item or members.get(member.name):
                _check_shape(member.dtype, child, (*path, member.name))
