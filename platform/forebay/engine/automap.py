"""Proposes a mapping from names, types and sample values. No match beats a wrong, sure one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal

import polars as pl

from forebay.engine.automap_names import Words, meaning, slips, split, squash
from forebay.engine.convert.columns import convert_columns
from forebay.engine.formats.base import Format
from forebay.engine.prep.syntax import parse_path, quote_name
from forebay.engine.schema.fields import EACH, HIDDEN_PREFIX, Field, Kind, Path, show_path

Personal = Literal["email", "phone"]
Rows = Sequence[Mapping[str, Any]]

_SAMPLES = 100
_MOST = 0.8
# Alone, these say nothing: `personalEmail.address` is an email, and `mobilePhone.number` a phone.
_VAGUE = frozenset({"address", "number", "value", "id", "name", "code", "type", "date", "status"})
# These add nothing to a name that is clear without them.
_FILLER = frozenset({"personal", "person", "primary", "main", "contact", "customer", "user"})
_EMAIL = re.compile(r"[^@\s/:]+@[^@\s.]+(\.[^@\s.]+)+")
_PHONE = re.compile(r"\+?(?:[ ()./-]*\d){7,15}(?: ?(?:x|ext\.?) ?\d{1,6})?")
# With no name to go by, only these tell a phone number from an id, a date or an amount.
_SURELY_PHONE = re.compile(r"\+[\d ()-]{9,}|\(\d{2,5}\) ?\d[\d -]+|(1[ .-])?(\d{3}[ .-]){2}\d{4}")


@dataclass(frozen=True)
class Match:
    source: str
    destination: str
    doubtful: bool
    reason: str


class _Likeness(IntEnum):
    VALUES = 1
    SPELLING = 2
    PART = 3
    MEANING = 4
    NAME = 5
    EXACT = 6


_REASONS = {
    _Likeness.VALUES: "The names differ, but the values look right for this field.",
    _Likeness.SPELLING: "The names differ by one letter.",
    _Likeness.PART: "The names agree only in part.",
    _Likeness.MEANING: "The names mean the same.",
    _Likeness.NAME: "The names are the same.",
    _Likeness.EXACT: "The names are the same.",
}


class _Place:
    """A path in the source or in the schema, and what its names say."""

    def __init__(self, path: Path, is_object: bool) -> None:
        names = [step for step in path if step != EACH]
        self.path = path
        self.shape = (path.count(EACH), is_object)
        self.dotted = ".".join(names)
        self.name, self.leaf = squash(names), squash(names[-1:])
        self.words, self.own = meaning(names), meaning(names[-1:])
        self.parent = meaning(names[-2:-1])
        self.slips = slips(self.leaf)


class _Source(_Place):
    def __init__(self, path: Path, values: list[Any]) -> None:
        super().__init__(path, any(isinstance(value, dict) for value in values))
        self.texts = [_text(value) for value in values[:_SAMPLES] if not isinstance(value, dict)]
        self.holds = _personal(self.own | self.parent, self.texts)


class _Target(_Place):
    def __init__(self, path: Path, field: Field) -> None:
        super().__init__(path, field.kind is Kind.MAP)
        self.field = field
        self.holds: Personal | None = None
        # The words that a source's name must have.
        self.core = self.own
        if field.format == "email" or self._is("email", "address"):
            self.holds = "email"
        elif self._is("phone", "number"):
            self.holds = "phone"
        if self.holds and self.own <= _VAGUE:
            self.core = frozenset({self.holds})

    def _is(self, word: str, noun: str) -> bool:
        named = word in self.own and not self.own - _FILLER - {word, noun, "home", "work", "mobile"}
        is_text = self.field.kind is Kind.STRING
        return is_text and (named or (self.own == {noun} and word in self.parent))


@dataclass(frozen=True)
class _Pair:
    source: _Source
    target: _Target
    rank: tuple[_Likeness, int]


def suggest(root: Field, rows: Rows, columns: Sequence[str], *, nested: bool) -> list[Match]:
    """Pass-through rules in the schema's order. Each source and destination is in at most one."""
    targets = list(_targets(root, ()))
    pairs = sorted(_pairs(_sources(rows, columns, nested), targets), key=lambda p: p.rank)[::-1]
    rivals: defaultdict[tuple[_Place, object], list[_Pair]] = defaultdict(list)
    for pair in pairs:
        rivals[pair.source, pair.rank].append(pair)
        rivals[pair.target, pair.rank].append(pair)
    taken: set[_Place] = set()
    arrays: dict[Path, Path] = {}
    matches: dict[_Target, Match] = {}

    def is_open(pair: _Pair) -> bool:
        # Elements line up by position, so one array is not filled from two.
        feeder = _array_of(pair.source.path)
        is_free = pair.source not in taken and pair.target not in taken
        return is_free and arrays.get(_array_of(pair.target.path), feeder) == feeder

    for pair in filter(is_open, pairs):
        source, target, (likeness, _) = pair.source, pair.target, pair.rank
        doubt, misfit = _misfit(source, target)
        if misfit > (0.5 if likeness >= _Likeness.MEANING else 0) and likeness < _Likeness.NAME:
            continue
        tied = [*rivals[source, pair.rank], *rivals[target, pair.rank]]
        if any(other is not pair and is_open(other) for other in tied):
            if likeness < _Likeness.PART:
                continue
            doubt = doubt or "Another column or field fits as well."
        taken |= {source, target}
        arrays[_array_of(target.path)] = _array_of(source.path)
        doubtful = bool(doubt) or likeness < _Likeness.MEANING
        destination = show_path(_whole(target.path))
        matches[target] = Match(
            _spell(_whole(source.path)), destination, doubtful, doubt or _REASONS[likeness]
        )
    return [matches[target] for target in targets if target in matches]


def personal_columns(rows: Rows, columns: Sequence[str]) -> dict[str, Personal]:
    """The single values that look like email addresses or phone numbers, by their source path."""
    return {
        _spell(source.path): source.holds
        for source in _sources(rows, columns, nested=True)
        if source.holds and EACH not in source.path
    }


def _targets(parent: Field, above: Path) -> Iterator[_Target]:
    for field in parent.members:
        path = (*above, field.name)
        if field.kind in (Kind.OBJECT, Kind.ARRAY):
            yield from _targets(field, path)
        else:
            yield _Target(path, field)


def _sources(rows: Rows, columns: Sequence[str], nested: bool) -> list[_Source]:
    def below(path: Path, values: list[Any]) -> Iterator[_Source]:
        values = [value for value in values if value is not None and value != ""]
        arrays = [value for value in values if isinstance(value, list)]
        objects = [value for value in values if isinstance(value, dict)]
        # A path can be read in one shape only, so the commonest is taken.
        if nested and len(arrays) * 2 > len(values):
            yield from below((*path, EACH), [item for array in arrays for item in array])
        elif nested and len(objects) * 2 > len(values):
            yield _Source(path, objects)
            members = defaultdict(list)
            for each in objects:
                for key, value in each.items():
                    members[key].append(value)
            for key, found in members.items():
                if _is_usable(key):
                    yield from below((*path, key), found)
        else:
            yield _Source(path, [value for value in values if not isinstance(value, dict | list)])

    usable = filter(_is_usable, columns)
    return [found for name in usable for found in below((name,), [row.get(name) for row in rows])]


def _is_usable(name: object) -> bool:
    if not isinstance(name, str) or name.startswith(HIDDEN_PREFIX) or name == EACH:
        return False
    return name.isidentifier() or parse_path(quote_name(name)) == (name,)


def _pairs(sources: Sequence[_Source], targets: Sequence[_Target]) -> Iterator[_Pair]:
    """In reverse order, so that the first column and field win a tie once they are sorted."""
    index: defaultdict[object, list[int]] = defaultdict(list)
    for number, target in enumerate(targets):
        for key in {target.name, target.leaf, target.holds, *target.core, *target.slips}:
            index[key].append(number)
    index.pop(None, None)
    for source in reversed(sources):
        keys = {source.leaf, source.holds, *source.words, *source.slips}
        namesakes = [n for n in index.get(source.name, ()) if targets[n].name == source.name]
        near = namesakes or {number for key in keys for number in index.get(key, ())}
        for number in sorted(near, reverse=True):
            target = targets[number]
            if source.shape == target.shape and (likeness := _likeness(source, target)):
                shared = len(source.words & target.words) if likeness < _Likeness.NAME else 0
                yield _Pair(source, target, (likeness, shared))


def _likeness(source: _Source, target: _Target) -> _Likeness | None:
    if source.dotted == target.dotted:
        return _Likeness.EXACT
    if source.name == target.name != "":
        # Signs such as % and # can be all that tells two names apart.
        signs = (re.sub(r"[\w\s.-]", "", place.dotted) for place in (source, target))
        return _Likeness.NAME if len(set(signs)) == 1 else _Likeness.PART
    if target.core and target.core <= source.words and source.own & target.words:
        extra = source.words - target.words
        if target.core <= _VAGUE:
            is_placed = bool(target.parent & source.words) or source.words == target.words
            if is_placed and not extra:
                return _Likeness.MEANING
            if source.own == target.own and (is_placed or not extra):
                return _Likeness.PART
        elif extra <= _FILLER:
            return _Likeness.MEANING
        # `email_opt_in` and `country_id` are about the field, and do not hold its value.
        elif not extra & source.own or _ends_with(source, target.core):
            return _Likeness.PART
    if source.leaf == target.leaf != "" and not target.own <= _VAGUE:
        return _Likeness.PART
    if source.words - _FILLER == {"name"} and target.own == {"full", "name"}:
        return _Likeness.PART
    if source.holds and source.holds == target.holds:
        return _Likeness.VALUES
    is_close = source.leaf[:1] == target.leaf[:1] and source.leaf[-1:] == target.leaf[-1:]
    if is_close and source.leaf != target.leaf and source.slips & target.slips:
        return _Likeness.SPELLING
    return None


def _ends_with(source: _Source, core: Words) -> bool:
    last = split(source.dotted)[-1]
    return not last.isdigit() and bool(meaning([last]) & core)


def _misfit(source: _Source, target: _Target) -> tuple[str, float]:
    """Why the samples do not suit the field, and the share of them that do not."""
    field, texts = target.field, source.texts
    if not texts:
        return "", 0
    if field.kind is not Kind.STRING:
        failed = len(texts)
        for format in (Format(date_order="dmy", decimal_mark=","), Format(date_order="mdy")):
            if failed:
                [column] = convert_columns([pl.Series(texts)], [field], format)
                failed = min(failed, sum(len(miss.rows) for miss in column.misses))
        what = f"do not convert to {field.kind}"
    elif field.enum is not None:
        failed, what = sum(text not in field.enum for text in texts), "are not allowed there"
    elif target.holds and target.holds != source.holds:
        pattern = _EMAIL if target.holds == "email" else _PHONE
        failed = sum(not pattern.fullmatch(text.strip()) for text in texts)
        what = "are not email addresses" if target.holds == "email" else "are not phone numbers"
    else:
        return "", 0
    return f"{failed} of {len(texts)} sample values {what}." * bool(failed), failed / len(texts)


def _personal(words: Words, texts: Sequence[str]) -> Personal | None:
    blanks = {"", *Format().null_words}
    filled = [text for text in map(str.strip, texts) if text.upper() not in blanks]
    kinds: dict[Personal, re.Pattern[str]] = {
        "email": _EMAIL,
        "phone": _PHONE if words & {"phone", "fax"} else _SURELY_PHONE,
    }
    for kind, pattern in kinds.items():
        enough = len(filled) * (0.5 if kind in words else _MOST)
        if filled and sum(bool(pattern.fullmatch(text[:320])) for text in filled) >= enough:
            return kind
    return None


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _array_of(path: Path) -> Path:
    """The innermost array that a path lies in."""
    return path[: len(path) - path[::-1].index(EACH)] if EACH in path else ()


def _whole(path: Path) -> Path:
    """An array of single values is passed through whole."""
    return _whole(path[:-1]) if path[-1] == EACH else path


def _spell(path: Path) -> str:
    return "".join(step if step == EACH else "." + quote_name(step) for step in path)[1:]
