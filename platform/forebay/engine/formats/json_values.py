"""One JSON record in Python: parsed with its numbers as written, and cut to a wanted shape."""

import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec
import polars as pl

from forebay.engine.dynamic import DYNAMIC, TAG, TEXT, Tag
from forebay.engine.formats.columns import match_names, usable_name
from forebay.engine.formats.json_split import MAX_NESTING
from forebay.engine.schema.fields import EACH, Path

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_TOO_DEEP = f"The record nests over {MAX_NESTING} levels."


class Number(str):
    """A JSON number, as it was spelled."""


class BadRecord(Exception):
    """Its message holds nothing from the record."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise BadRecord("An object has the same key twice.")
    return members


_DECODER = json.JSONDecoder(
    parse_int=Number, parse_float=Number, parse_constant=Number, object_pairs_hook=_object
)


def parse_value(text: str) -> Any:
    """Of JSON that is known to be good."""
    return _DECODER.decode(text)


def parse_record(text: str) -> dict[str, Any]:
    try:
        record = _DECODER.decode(text)
        if _SURROGATE.search(text):
            json.dumps(record, ensure_ascii=False).encode()
    except json.JSONDecodeError:
        raise BadRecord("The record is not valid JSON.") from None
    except UnicodeEncodeError:
        raise BadRecord("A \\u escape stands for half a character.") from None
    except RecursionError:
        raise BadRecord(_TOO_DEEP) from None
    if not isinstance(record, dict):
        raise BadRecord("The record is not a JSON object.")
    if text.count("{") + text.count("[") > MAX_NESTING and nests_over(record, MAX_NESTING):
        raise BadRecord(_TOO_DEEP)
    return record


def nests_over(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    members = value.values() if isinstance(value, dict) else value
    return not levels or any(nests_over(member, levels - 1) for member in members)


def _as_written(value: "Number | Whole") -> Any:
    return msgspec.Raw(value.encode()) if isinstance(value, Number) else value.value


_AS_WRITTEN = msgspec.json.Encoder(enc_hook=_as_written)


def to_json(value: Any) -> str:
    return _AS_WRITTEN.encode(value).decode()


_TAGS = {bool: Tag.BOOLEAN, list: Tag.ARRAY, dict: Tag.OBJECT, str: Tag.TEXT}


def tag_of(kind: type) -> Tag:
    return _TAGS.get(kind, Tag.NUMBER)


def tag_and_text(value: Any) -> tuple[Tag, str] | None:
    if value is None:
        return None
    return tag_of(type(value)), str.__str__(value) if isinstance(value, str) else to_json(value)


class Whole:
    """A value that is wanted as DYNAMIC."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _for_polars(value: Number | Whole) -> Any:
    if isinstance(value, Number):
        return str.__str__(value)
    pair = tag_and_text(value.value)
    return pair and {TAG: pair[0], TEXT: pair[1]}


FOR_POLARS = msgspec.json.Encoder(enc_hook=_for_polars)


class Shape:
    """A wanted type, in a form that is quick to walk."""

    def __init__(self, dtype: Any, path: Path) -> None:
        self.path = path
        self.holds: type | None = None  # None for a scalar.
        self.item: Shape | None = None
        self.members: dict[str, Shape] = {}
        self.is_whole = dtype == DYNAMIC
        if isinstance(dtype, pl.Struct) and not self.is_whole:
            self.holds = dict
            self.members = {f.name: Shape(f.dtype, (*path, f.name)) for f in dtype.fields}
        elif isinstance(dtype, pl.List):
            self.holds, self.item = list, Shape(dtype.inner, (*path, EACH))
        elif isinstance(dtype, pl.Map):
            self.holds, self.item = dict, Shape(dtype.value, (*path, EACH))


class Trimmer:
    """Cuts records down to what is wanted, and remembers the paths that it cut off."""

    def __init__(
        self, wanted: Mapping[str, pl.DataType], aliases: tuple[tuple[str, str], ...] = ()
    ) -> None:
        self.aliases = aliases
        self.shapes = {name: Shape(dtype, (name,)) for name, dtype in wanted.items()}
        self.unread: set[Path] = set()
        self._matches: dict[tuple[str, ...], dict[str, str]] = {}
        self._misfit: tuple[Shape, Any] | None = None

    def keys_for(self, record: Mapping[str, Any]) -> dict[str, str]:
        """The record's key for each wanted name that has one."""
        keys = tuple(record)
        if (found := self._matches.get(keys)) is None:
            found = self._matches[keys] = match_names(self.shapes, record, self.aliases)
            self.unread.update((usable_name(key),) for key in record.keys() - found.values())
        return found

    def trim(self, record: dict[str, Any]) -> tuple[dict[str, Any], tuple[Shape, Any] | None]:
        """The wanted part of a record, and the first value in it that has another shape."""
        self._misfit = None
        keys = self.keys_for(record)
        row = {name: self._trim(record[key], self.shapes[name]) for name, key in keys.items()}
        return row, self._misfit

    def unknown_in(self, record: dict[str, Any]) -> Path | None:
        """The first field that has a value and that `trim` would cut off."""
        shapes = {key: self.shapes[name] for name, key in self.keys_for(record).items()}
        return _unknown_member(record, shapes, ())

    def _trim(self, value: Any, shape: Shape) -> Any:
        if shape.is_whole:
            return Whole(value)
        holds = type(value) if type(value) in (dict, list) else None
        if holds is not shape.holds and value is not None:
            self._misfit = self._misfit or (shape, value)
            return value
        if holds is None:
            return value
        if shape.item is None:
            members = shape.members
            self.unread.update((*shape.path, key) for key in value if key not in members)
            return {k: self._trim(v, members[k]) for k, v in value.items() if k in members}
        if holds is list:
            return [self._trim(member, shape.item) for member in value]
        return {key: self._trim(member, shape.item) for key, member in value.items()}


def _unknown_member(value: dict[str, Any], shapes: Mapping[str, Shape], path: Path) -> Path | None:
    for key, member in value.items():
        if key not in shapes:
            if member is not None:
                return (*path, usable_name(key))
        elif found := _unknown(member, shapes[key]):
            return found
    return None


def _unknown(value: Any, shape: Shape) -> Path | None:
    holds = type(value)
    if holds is not shape.holds:
        return None
    if (item := shape.item) is None:
        return _unknown_member(value, shape.members, shape.path)
    members = value.values() if holds is dict else value
    return next(filter(None, (_unknown(member, item) for member in members)), None)
