"""Reads the file by the types of `shapes`, so that YAML's own guesses never change a value."""

import json
import math
import re
from argparse import ArgumentTypeError
from dataclasses import MISSING, fields, is_dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

import yaml

from forebay.cli.arguments import duration, moment
from forebay.cli.as_code.mistakes import Mistake, Place, choices
from forebay.cli.as_code.shapes import BY_SLUG, VERSION, Setup

MAX_BYTES, MAX_DEPTH = 20_000_000, 150

_TAG = "tag:yaml.org,2002:"
_COLLECTIONS: dict[type, str] = {yaml.SequenceNode: "seq", yaml.MappingNode: "map"}
_NOUNS = {
    **dict.fromkeys(("int", "float"), "a number"),
    "str": "text",
    "bool": "true or false",
    "null": "nothing",
    "timestamp": "a date",
    "seq": "a list",
    "map": "keys with values",
}
# YAML also reads 010 as 8 and 1:30 as 90.
_WHOLE = re.compile(r"-?(?:0|[1-9][0-9]{0,39})")
_NUMBER = re.compile(_WHOLE.pattern + r"(?:\.[0-9]{1,40})?(?:[eE][-+]?[0-9]{1,3})?")


class Reader:
    def __init__(self) -> None:
        self.lines: dict[Place, int] = {}

    def line_of(self, mistake: Mistake) -> int:
        """Of its place or, if the file leaves that key out, of the nearest one above."""
        above = (mistake.place[:size] for size in range(len(mistake.place), 0, -1))
        return mistake.line or next((self.lines[at] for at in above if at in self.lines), 1)

    def read(self, content: bytes) -> Setup:
        setup: Setup = self._value(_compose(content), Setup, ())
        if setup.version != VERSION:
            raise Mistake(("version",), f"This Forebay reads version {VERSION}.")
        for section in BY_SLUG:
            for slug in getattr(setup, section):
                if not re.fullmatch("[a-z0-9_]{1,100}", slug):
                    why = "A slug has up to 100 small letters, digits and underscores."
                    raise Mistake((section, slug), why)
        return setup

    def _value(self, node: yaml.Node, shape: Any, place: Place) -> Any:
        self.lines.setdefault(place, node.start_mark.line + 1)
        if shape is Any:
            return self._json(node, place)
        if isinstance(shape, UnionType):
            options = get_args(shape)
            if _tag(node) == "null" and NoneType in options:
                return None
            is_second = _tag(node) == ("int" if options[1] is int else "map")
            return self._value(node, options[is_second and options[1] is not NoneType], place)
        if get_origin(shape) is list:
            _expect(node, "seq", place)
            items = enumerate(node.value)
            return [self._value(item, get_args(shape)[0], (*place, n)) for n, item in items]
        if get_origin(shape) is dict:
            found, inner = self._entries(node, place), get_args(shape)[1]
            return {key: self._value(item, inner, (*place, key)) for key, item in found.items()}
        if is_dataclass(shape):
            return self._record(node, shape, place)
        try:
            return _scalar(node, shape, place)
        except ArgumentTypeError as error:
            raise Mistake(place, f"{str(error)[0].upper()}{str(error)[1:]}.") from None

    def _record(self, node: yaml.Node, shape: Any, place: Place) -> Any:
        found, known = self._entries(node, place), {each.name: each for each in fields(shape)}
        for key in found:
            if key not in known:
                raise Mistake((*place, key), f"This key is not known. {choices(key, known)}")
        for key, each in known.items():
            if key not in found and each.default is MISSING and each.default_factory is MISSING:
                raise Mistake(place, f"The key {key} is missing.")
        return shape(**{k: self._value(v, known[k].type, (*place, k)) for k, v in found.items()})

    def _entries(self, node: yaml.Node, place: Place) -> dict[str, yaml.Node]:
        _expect(node, "map", place)
        found = {}
        for key, value in node.value:
            here = (*place, key.value) if isinstance(key, yaml.ScalarNode) else place
            first, self.lines[here] = self.lines.get(here), key.start_mark.line + 1
            if _scalar(key, str, here) in found:
                raise Mistake(here, f"This key is already on line {first}.")
            found[key.value] = value
        return found

    def _json(self, node: yaml.Node, place: Place) -> Any:
        """Only JSON's spellings are numbers, truth values and null."""
        tag = _tag(node)
        if not isinstance(node, yaml.ScalarNode):
            return self._value(node, list[Any] if tag == "seq" else dict[str, Any], place)
        if tag in ("bool", "null") and node.value.lower() in ("true", "false", "null"):
            return json.loads(node.value.lower())
        is_number = tag in ("int", "float") and _NUMBER.fullmatch(node.value)
        if is_number and math.isfinite(number := json.loads(node.value)):
            return number
        return _scalar(node, str, place)


def _compose(content: bytes) -> yaml.Node:
    if len(content) > MAX_BYTES:
        raise Mistake((), f"The file is larger than {MAX_BYTES // 10**6} MB.")
    try:
        # Before any tree is built, which a small file could make huge or too deep for the stack.
        depth = 0
        for event in yaml.parse(content, yaml.CSafeLoader):
            line = event.start_mark.line + 1 if event.start_mark else 1
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent):
                why = "Aliases are not allowed. Write the value out, or quote text that has a *."
                raise Mistake((), why, line)
            if depth > MAX_DEPTH:
                raise Mistake((), f"This nests more than {MAX_DEPTH} levels deep.", line)
        root: yaml.Node | None = yaml.compose(content, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        start = f" on line {error.context_mark.line + 1}" if error.context_mark else ""
        context = f", {error.context}{start}" if error.context else ""
        why = f"This is not valid YAML: {error.problem}{context}."
        # A no-break space after a key shows only on the next line.
        if re.search(rb"(?m)^ *\t|:\xc2\xa0", b"\n".join(content.split(b"\n")[:line][-2:])):
            why += " Use plain spaces, not tabs or no-break spaces."
        raise Mistake((), why, line) from None
    except yaml.reader.ReaderError as error:
        why = f"This is not UTF-8 text: {error.reason}."
        raise Mistake((), why, content.count(b"\n", 0, error.position) + 1) from None
    if root is None:
        raise Mistake((), "The file is empty.")
    return root


def _tag(node: yaml.Node) -> str:
    """An explicit tag cannot make a node of one kind pass for another."""
    tag = str(node.tag).removeprefix(_TAG)
    kind = _COLLECTIONS.get(type(node), "")
    return tag if kind == (tag if tag in ("seq", "map") else "") else ""


def _expect(node: yaml.Node, tag: str, place: Place) -> None:
    """It never repeats the value, which may be a secret that was put here by mistake."""
    if (found := _tag(node)) != tag:
        noun = _NOUNS.get(found, "a tag or a special key")
        is_text = tag == "str" and isinstance(node, yaml.ScalarNode) and node.value
        advice = " Put it in quotes." if is_text else ""
        raise Mistake(place, f"This must be {_NOUNS[tag]}, but YAML reads it as {noun}.{advice}")


def _scalar(node: yaml.Node, shape: type, place: Place) -> Any:
    tag = _tag(node)
    if shape is bool:
        _expect(node, "bool", place)
        return node.value.lower() in ("true", "yes", "on")
    if shape in (int, Decimal):
        _expect(node, "float" if tag == "float" else "int", place)
        if not (_WHOLE if shape is int else _NUMBER).fullmatch(node.value):
            example = "a whole number such as 15" if shape is int else "a number such as 2.5"
            raise Mistake(place, f"Write {example}, with no leading zero.")
        return shape(node.value)
    if shape is datetime and tag in ("timestamp", "str"):
        return moment(node.value)
    if shape is timedelta and tag in ("int", "str"):
        return duration(node.value)
    _expect(node, "str", place)
    if "\0" in node.value:
        raise Mistake(place, "Text cannot hold the NUL character.")
    return node.value
