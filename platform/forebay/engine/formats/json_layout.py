"""Proves, without Python seeing them, that JSON records are laid out like a few that it has seen.

polars' JSON reader drops unknown keys, turns objects into text and respells numbers. A regular
expression that is built from sample records picks out those to which none of that can happen.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import polars as pl

from forebay.engine.formats.json_values import BadRecord, Number, parse_record

_ROUNDS = 4
_SAMPLE = 32
_MAX_PATTERN = 300_000

_SPACE = r"[ \t\r\n]*"
_ESCAPE = (
    r'\\(?:["\\/bfnrt]|u(?:[0-9a-cA-CefEF]HHH|[dD][0-7]HH|[dD][89abAB]HH\\u[dD][c-fC-F]HH))'
).replace("H", "[0-9a-fA-F]")
_STRING = rf'"(?:[^"\\\x00-\x1f]|{_ESCAPE})*"'
# polars spells these as they were written.
_WHOLE = r"(?:0|-?[1-9][0-9]{0,17})"
_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
_is_whole = re.compile(_WHOLE).fullmatch


class Layout:
    """What has been seen at one place in some records."""

    def __init__(self) -> None:
        self.scalars: set[type] = set()
        self.has_fractions = False  # Or any other number that polars would respell.
        self.item: Layout | None = None
        self.members: dict[str, Layout] | None = None
        self.optional = False

    def learn(self, value: Any) -> None:
        if type(value) is dict:
            self._learn_object(value)
        elif type(value) is list:
            self.item = self.item or Layout()
            for member in value:
                self.item.learn(member)
        elif value is not None:
            self.scalars.add(type(value))
            self.has_fractions |= type(value) is Number and not _is_whole(value)

    def _learn_object(self, value: dict[str, Any]) -> None:
        if self.members is None:
            self.members = {key: Layout() for key in value}
        elif value.keys() != self.members.keys():
            order, place = list(self.members), 0
            for key in value:
                if key not in self.members:
                    order.insert(place, key)
                place = order.index(key) + 1
            shared = self.members.keys() & value.keys()
            self.members = {key: self.members.get(key) or Layout() for key in order}
            for key in self.members.keys() - shared:
                self.members[key].optional = True
        for key, member in value.items():
            self.members[key].learn(member)

    def pattern(self) -> str:
        """Keys must come in order, which rules out repeats. Commas are left for polars to check."""
        choices = ["null"]
        if str in self.scalars:
            choices.append(_STRING)
        if Number in self.scalars:
            choices.append(_NUMBER if self.has_fractions else _WHOLE)
        if bool in self.scalars:
            choices.append("true|false")
        if self.item:
            choices.append(rf"\[{_SPACE}(?:{self.item.pattern()}{_SPACE},?{_SPACE})*\]")
        if self.members is not None:
            choices.append(self.object_pattern())
        return f"(?:{'|'.join(choices)})"

    def object_pattern(self) -> str:
        members = (
            f"(?:{_key(key)}{_SPACE}:{_SPACE}{member.pattern()}{_SPACE},?{_SPACE})"
            + "?" * member.optional
            for key, member in (self.members or {}).items()
        )
        return rf"\{{{_SPACE}{''.join(members)}\}}"

    def fraction_keys(self, key: str | None = None) -> set[str | None]:
        """The keys whose numbers polars would respell. None stands for an array's elements."""
        keys = {key} if self.has_fractions else set()
        for name, member in (self.members or {}).items():
            keys |= member.fraction_keys(name)
        return keys | self.item.fraction_keys() if self.item else keys


def _key(key: str) -> str:
    spellings = {json.dumps(key), json.dumps(key, ensure_ascii=False)}
    return f"(?:{'|'.join(sorted(map(pl.escape_regex, spellings)))})"


def sort_by_layout(
    rows: pl.DataFrame, accept: Callable[[dict[str, Any]], bool]
) -> tuple[list[tuple[Layout, pl.DataFrame]], pl.DataFrame]:
    """Groups of rows that are laid out like samples which `accept` took, and the other rows."""
    groups = []
    for _ in range(_ROUNDS):
        if len(rows) <= _SAMPLE:
            break
        layout = Layout()
        for text in rows["text"].gather_every(len(rows) // _SAMPLE | 1):
            with suppress(BadRecord):
                if accept(record := parse_record(text)):
                    layout.learn(record)
        pattern = rf"\A{layout.object_pattern()}\z"
        if layout.members is None or len(pattern) > _MAX_PATTERN:
            break
        try:
            fits = rows["text"].str.contains(pattern)
        except pl.exceptions.ComputeError:  # Too large or too deep to compile.
            break
        groups.append((layout, rows.filter(fits)))
        rows = rows.filter(~fits)
        if fits.sum() < len(rows) / 10:
            break
    return groups, rows


def quote_numbers(texts: pl.Series, layout: Layout) -> pl.Series:
    """`texts` with quotes around every number that polars would respell."""
    keys = layout.fraction_keys()
    if not keys:
        return texts
    if all(key and re.search(r"\w", key) for key in keys):
        # A quote after such a key can only be a closing one, so what follows is outside a string.
        before = "|".join(sorted(_key(key) for key in keys if key))
        return texts.str.replace_all(rf"((?:{before}){_SPACE}:{_SPACE})({_NUMBER})", '${1}"${2}"')
    # The added 0 ends the last match, so that no search starts inside a string.
    pattern = rf'((?:"(?:[^"\\]|\\.)*"|[^"0-9-])*)({_NUMBER})'
    return (texts + "0").str.replace_all(pattern, '${1}"${2}"').str.strip_suffix('"0"')
