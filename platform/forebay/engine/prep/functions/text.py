"""Functions of text. Positions and lengths count code points from 0."""

import re

import polars as pl

from forebay.engine.errors import DefinitionError
from forebay.engine.prep.registry import define, per_distinct, per_setting
from forebay.engine.prep.values import Result, Value

_TEXTS = pl.List(pl.String)
# What polars spends on each element of an array of texts.
_ELEMENT_BYTES = 16


@define("concat", "text values…", "Joins as text; null counts as empty.", ('concat("#", 7)', "#7"))
def concat(*values: Value) -> Result:
    joined = pl.concat_str((value.expr for value in values), ignore_nulls=True)
    return Result(joined, size=pl.sum_horizontal(value.size for value in values))


@define(
    "explode",
    "text s, text regex",
    "Splits at each match, by default of a comma, and keeps empty parts.",
    ('explode("a,,b")', ["a", "", "b"]),
    regex=",",
)
def explode(s: Value, regex: Value) -> Result:
    def at_matches(text: pl.Expr, pattern: str) -> pl.Expr:
        return text.str.split(_checked(pattern), literal=False)

    parts = per_setting(s, regex, at_matches, _TEXTS)
    return Result(parts.expr, parts.fails, s.size * _ELEMENT_BYTES)


@define(
    "split",
    "text s, text chars",
    "Splits at any one of the characters, and drops empty parts.",
    ('split("a;b/;c", ";/")', ["a", "b", "c"]),
)
def split(s: Value, chars: Value) -> Result:
    def between(text: pl.Expr, separators: str) -> pl.Expr:
        listed = "".join(f"\\x{{{ord(separator):x}}}" for separator in separators)
        return text.str.extract_all(f"[^{listed}]+" if listed else "(?s).+")

    return Result(per_setting(s, chars, between, _TEXTS).expr, size=s.size * _ELEMENT_BYTES)


@define(
    "join",
    "text separator, texts items",
    "Joins the elements that are not null.",
    ('join("+", ["x", null, "z"])', "x+z"),
)
def join(separator: Value, items: Value) -> Result:
    size = separator.size * items.expr.list.len()
    return Result(items.expr.list.join(separator.expr, ignore_nulls=True), size=size)


@define(
    "instr",
    "text s, text sub, count start, count nth",
    "The position of the nth match from `start`, or -1.",
    ('instr("banana", "a", 2, 2)', 5),
    start=0,
    nth=1,
)
def instr(s: Value, sub: Value, start: Value, nth: Value) -> Result:
    if nth.literal != 1:
        found = per_distinct(_find, pl.Int64(), s.expr, sub.expr, start.expr, nth.expr)
        return Result(found, {"matches are counted from 1": nth.expr == 0})
    rest = s.expr.str.slice(start.expr)
    before = rest.str.splitn(sub.expr, 2).struct[0].str.len_chars()
    offset = pl.when(sub.expr == "").then(0).otherwise(before)
    matches = rest.str.contains(sub.expr, literal=True) & (start.expr <= s.expr.str.len_chars())
    return Result(pl.when(matches).then(start.expr + offset).when(~matches).then(-1))


def _find(text: str, sub: str, start: int, nth: int) -> int:
    for count, match in enumerate(re.finditer(re.escape(sub), text[start:]), 1):
        if count == nth and start <= len(text):
            return start + match.start()
    return -1


@define(
    "replacestr",
    "text s, text old, text new",
    "Replaces every occurrence of `old`, taken literally.",
    ('replacestr("1.2.3", ".", "-")', "1-2-3"),
)
def replacestr(s: Value, old: Value, new: Value) -> Result:
    if isinstance(old.literal, str) and isinstance(new.literal, str):
        replaced = s.expr.str.replace_all(old.literal, new.literal, literal=True)
        if len(new.literal) <= len(old.literal):
            return Result(replaced)
    else:
        replaced = per_distinct(str.replace, pl.String(), s.expr, old.expr, new.expr)
    matches = s.expr.str.count_matches(old.expr, literal=True)
    return Result(replaced, size=s.size + matches * new.size)


@define(
    "substr",
    "text s, count start, count length",
    "Up to `length` characters from `start`.",
    ('substr("lighthouse", 5, 3)', "hou"),
)
def substr(s: Value, start: Value, length: Value) -> pl.Expr:
    return pl.when(length.expr.is_not_null()).then(s.expr.str.slice(start.expr, length.expr))


@define("left", "text s, count n", "The first n characters.", ('left("kelp", 2)', "ke"))
def left(s: Value, n: Value) -> pl.Expr:
    return s.expr.str.head(n.expr)


@define("right", "text s, count n", "The last n characters.", ('right("kelp", 2)', "lp"))
def right(s: Value, n: Value) -> pl.Expr:
    return s.expr.str.tail(n.expr)


@define("lower lcase", "text s", "In lower case.", ('lower("ÄB")', "äb"))
def lower(s: Value) -> pl.Expr:
    return s.expr.str.to_lowercase()


@define("upper ucase", "text s", "In upper case.", ('upper("øl")', "ØL"))
def upper(s: Value) -> pl.Expr:
    return s.expr.str.to_uppercase()


@define(
    "lpad",
    "text s, count n, text pad",
    "Repeats `pad` on the left, up to n characters. It never shortens.",
    ('lpad(731, 6, "0")', "000731"),
)
def lpad(s: Value, n: Value, pad: Value) -> Result:
    padding, size = _padding(s, n, pad)
    return Result(padding + s.expr, size=size)


@define(
    "rpad",
    "text s, count n, text pad",
    "Repeats `pad` on the right, up to n characters. It never shortens.",
    ('rpad("ox", 5, "-=")', "ox-=-"),
)
def rpad(s: Value, n: Value, pad: Value) -> Result:
    padding, size = _padding(s, n, pad)
    return Result(s.expr + padding, size=size)


def _padding(s: Value, n: Value, pad: Value) -> tuple[pl.Expr, pl.Expr]:
    def repeat(length: int, filler: str) -> str:
        return ((filler or " ") * (length // len(filler or " ") + 1))[:length]

    missing = (n.expr - s.expr.str.len_chars()).clip(lower_bound=0)
    if isinstance(pad.literal, str) and len(pad.literal) == 1:
        padding = s.expr.str.head(0).str.pad_end(missing, pad.literal)
    else:
        padding = per_distinct(repeat, pl.String(), missing, pad.expr.fill_null(""))
    return padding, s.size + missing * pad.size.clip(1, 4)


@define("trim", "text s", "Without white space at either end.", ('trim(" a b ")', "a b"))
def trim(s: Value) -> pl.Expr:
    return s.expr.str.strip_chars()


@define("ltrim", "text s", "Without white space at the start.", ('ltrim(" a ")', "a "))
def ltrim(s: Value) -> pl.Expr:
    return s.expr.str.strip_chars_start()


@define("rtrim", "text s", "Without white space at the end.", ('rtrim(" a ")', " a"))
def rtrim(s: Value) -> pl.Expr:
    return s.expr.str.strip_chars_end()


@define(
    "equals",
    "text a, text b",
    "Whether the texts are the same; false if either is null.",
    ('"oak".equals("Oak")', False),
    method=True,
)
def equals(a: Value, b: Value) -> pl.Expr:
    return (a.expr == b.expr).fill_null(False)


@define(
    "equalsIgnoreCase",
    "text a, text b",
    "The same, in any letter case.",
    ('"oak".equalsIgnoreCase("Oak")', True),
    method=True,
)
def equals_ignore_case(a: Value, b: Value) -> pl.Expr:
    return (a.expr.str.to_uppercase() == b.expr.str.to_uppercase()).fill_null(False)


def _listed(groups: pl.Series) -> pl.Series:
    # Unnested as an expression, the regex would run once for each group.
    return groups.struct.unnest().select(pl.concat_list(pl.all())).to_series()


@define(
    "extract_regex",
    "text s, text regex",
    "The first match and then each of its groups, or null.",
    ('extract_regex("see INV-204", "[A-Z]+-(\\d+)")', ["INV-204", "204"]),
)
def extract_regex(s: Value, regex: Value) -> Result:
    def first_match(text: pl.Expr, pattern: str) -> pl.Expr:
        groups = text.str.extract_groups(_checked(f"({_checked(pattern)})"))
        parts = groups.map_batches(_listed, _TEXTS, is_elementwise=True)
        return pl.when(text.str.contains(pattern)).then(parts)

    found = per_setting(s, regex, first_match, _TEXTS)
    groups = regex.expr.str.count_matches("(", literal=True) + 1
    return Result(found.expr, found.fails, (s.size + _ELEMENT_BYTES) * groups)


@define(
    "matches_regex",
    "text s, text regex",
    "Whether the whole text matches.",
    ('matches_regex("5100", "[0-9]{4}")', True),
)
def matches_regex(s: Value, regex: Value) -> Result:
    def whole(text: pl.Expr, pattern: str) -> pl.Expr:
        return text.str.contains(_checked(rf"\A(?:{_checked(pattern)})\z"))

    return per_setting(s, regex, whole, pl.Boolean())


def _checked(pattern: str) -> str:
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.ComputeError:
        raise DefinitionError(
            "the regular expression is not valid. Look-around and back-references are not allowed."
        ) from None
    return pattern
