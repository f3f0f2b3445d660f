"""Functions of URLs. Text that does not start with `scheme://host` has no parts."""

from contextlib import suppress
from string import ascii_letters, digits

import polars as pl

from forebay.engine.errors import DefinitionError
from forebay.engine.prep.registry import define, per_setting
from forebay.engine.prep.values import Result, Value

_SCHEME = "[A-Za-z][A-Za-z0-9+.-]*"
_USER = "(?:[^/?#]*@)?"
_HOST = r"\[[^\]/?#@]+\]|[^\s/?#:@\[\]]+"
_ORIGIN = rf"^\s*{_SCHEME}://{_USER}(?:{_HOST})(?::[^/?#@]*)?"
_END = r"[/?#]|\s*$"
_PORTS = {"http": 80, "https": 443, "ftp": 21, "sftp": 22}
_ANCHORS = ("retain", "remove", "append")
_ENTRY_BYTES = 16
_UNSAFE = [chr(code) for code in range(128) if chr(code) not in f"{ascii_letters}{digits}_.-"]
_TAIL = "%[89ab][0-9a-f]"
# The escapes of one character in UTF-8.
_ESCAPE = (
    f"(?i-u)%[0-7][0-9a-f]|%[cd][0-9a-f]{_TAIL}|%e[0-9a-f](?:{_TAIL}){{2}}|%f[0-4](?:{_TAIL}){{3}}"
)
_EXAMPLE = '"https://shop.example/boots/trail.html?ref=mail#top"'


def _url(u: Value) -> pl.Expr:
    return pl.when(u.expr.str.contains(f"{_ORIGIN}(?:{_END})")).then(u.expr)


def _scheme(u: Value) -> pl.Expr:
    return _url(u).str.extract(_SCHEME, 0).str.to_lowercase()


def _from_host(u: Value) -> pl.Expr:
    # Finding a whole match and then trimming it is several times quicker than capturing a group.
    return u.expr.str.extract(f"{_ORIGIN}(?:{_END})", 0).str.replace(f"^[^:]*://{_USER}", "")


def _cut(text: pl.Expr, separator: str) -> tuple[pl.Expr, pl.Expr]:
    """What is before the first separator, and what is after it or else null."""
    halves = text.str.splitn(separator, 2)
    return halves.struct[0], halves.struct[1]


@define(
    "get_url_protocol",
    "text u",
    "The scheme, in lower case.",
    (f"get_url_protocol({_EXAMPLE})", "https"),
)
def protocol(u: Value) -> pl.Expr:
    return _scheme(u)


@define(
    "get_url_host",
    "text u",
    "The host, without user or port.",
    (f"get_url_host({_EXAMPLE})", "shop.example"),
)
def host(u: Value) -> pl.Expr:
    return _from_host(u).str.extract(f"^(?:{_HOST})", 0)


@define(
    "get_url_port",
    "text u",
    "The port, or the usual one of http, https, ftp and sftp.",
    (f"get_url_port({_EXAMPLE})", 443),
)
def port(u: Value) -> Result:
    written = _from_host(u).str.extract(rf"^(?:{_HOST}):([^/?#\s]+)")
    number = pl.when(written.str.contains("^[0-9]+$")).then(written.cast(pl.UInt16, strict=False))
    usual = _scheme(u).replace_strict(_PORTS, default=None, return_dtype=pl.Int64)
    bad = written.is_not_null() & number.is_null()
    return Result(pl.coalesce(number, usual), {"the port is not a number up to 65535": bad})


@define(
    "get_url_path",
    "text u, boolean full",
    "The path as written or, if `full` is false, what follows its last `/`.",
    (f"get_url_path({_EXAMPLE}, false)", "trail.html"),
    full=True,
)
def path(u: Value, full: Value) -> pl.Expr:
    start = u.expr.str.extract(f"{_ORIGIN}(?:/[^?#]*|{_END})", 0)
    whole = start.str.replace("^[^:]*://[^/]*", "")
    if full.literal is True:
        return whole
    return pl.when(full.expr).then(whole).otherwise(whole.str.split("/").list.last())


@define(
    "get_url_query_str",
    "text u, text anchor",
    'A map of the parameters, not decoded. The fragment stays on the last value ("retain"), is'
    ' dropped ("remove") or goes under `_anchor_` ("append").',
    (f'get_url_query_str({_EXAMPLE}, "append")', {"ref": "mail", "_anchor_": "top"}),
)
def query(u: Value, anchor: Value) -> Result:
    texts = pl.Map(pl.String(), pl.String())
    found = per_setting(Value(_url(u), u.dtype), anchor, _parameters, texts)
    return Result(found.expr, found.fails, u.size * _ENTRY_BYTES)


def _parameters(url: pl.Expr, anchor: str) -> pl.Expr:
    if anchor not in _ANCHORS:
        raise DefinitionError(f"the anchor must be one of {', '.join(_ANCHORS)}.")
    # A fragment may hold & and =, so it is kept out of the split until the pairs are known.
    before, fragment = _cut(url, "#")
    pairs = _cut(before, "?")[1].fill_null("").str.extract_all("[^&]+")
    if anchor == "append":
        pairs = pl.concat_list(pairs, "_anchor_=" + fragment).list.drop_nulls()
    elif anchor == "retain":
        last = pairs.list.last()
        ending = pl.when(last.str.contains("=", literal=True)).then(pl.lit("#"))
        last += (ending.otherwise(pl.lit("=#")) + fragment).fill_null("")
        others = pairs.list.head((pairs.list.len().cast(pl.Int64) - 1).clip(0))
        pairs = pl.concat_list(others, last).list.drop_nulls()
    key, value = _cut(pl.element(), "=")
    entry = pl.struct(key=key, value=value.fill_null(""))
    first = pairs.list.eval(entry.filter(key.is_first_distinct()))
    return pl.when(url.is_not_null()).then(first).list.to_map()


@define(
    "get_url_encoded",
    "text s",
    "With all but letters, digits, `-`, `_` and `.` as `%XX`, in UTF-8.",
    ('get_url_encoded("a b&é")', "a%20b%26%C3%A9"),
)
def encoded(s: Value) -> Result:
    def encode(texts: pl.Series) -> pl.Series:
        unsafe = [*_UNSAFE, *_distinct_matches(texts, r"[^\x00-\x7f]")]
        escapes = ["%" + character.encode().hex("%").upper() for character in unsafe]
        return texts.str.replace_many(unsafe, escapes)

    return Result(s.expr.map_batches(encode, pl.String, is_elementwise=True), size=s.size * 3)


@define(
    "get_url_decoded",
    "text s",
    "With each `%XX` read as UTF-8. A `+` stays.",
    ('get_url_decoded("a%20b+%C3%A9")', "a b+é"),
)
def decoded(s: Value) -> Result:
    def decode(texts: pl.Series) -> pl.Series:
        characters = {"%25": "%"}
        for escape in _distinct_matches(texts, _ESCAPE):
            with suppress(UnicodeDecodeError):
                characters[escape] = bytes.fromhex(escape.replace("%", "")).decode()
        text = pl.lit(texts)
        is_whole = ~text.str.replace_many(list(characters), ["_"]).str.contains("%", literal=True)
        return pl.select(pl.when(is_whole).then(text.str.replace_many(characters))).to_series()

    value = s.expr.map_batches(decode, pl.String, is_elementwise=True)
    return Result(value, needed={"an escape is broken": s.expr.is_not_null()})


def _distinct_matches(texts: pl.Series, regex: str) -> list[str]:
    return texts.str.extract_all(regex).explode(empty_as_null=False).drop_nulls().unique().to_list()
