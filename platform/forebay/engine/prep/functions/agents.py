"""Functions of a browser's user-agent text. A part that is not recognised is null."""

import re
from functools import cache, lru_cache
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from forebay.engine.prep.registry import define, per_distinct
from forebay.engine.prep.values import Value

if TYPE_CHECKING:
    from ua_parser import Parser

# Real ones are a few hundred characters long. The cut bounds the cache's size, and a parse's time.
_LONGEST = 1024
# The parser names a browser's editions apart, as in "Mobile Safari" and "Chrome Mobile iOS".
_EDITION = re.compile(r"^Mobile | (Mobile|iOS|UI/WKWebView)\b")
_DESKTOP = re.compile(r"Windows NT|Macintosh|X11|CrOS")
_TABLET = re.compile(r"iPad|Tablet(?! PC)|Kindle|Silk/|PlayBook")
_PHONE = re.compile(r"iPhone|iPod|Windows Phone|BlackBerry|BB10|Android.*Mobile")
_TELEVISION = re.compile(r"TV\b|\bAFT[A-Z]|CrKey|BRAVIA|Xbox|PlayStation")
_EXAMPLE = "Mozilla/5.0 (iPhone; CPU iPhone OS 16_4_1 like Mac OS X) Version/16.4 Safari/604.1"


class _Agent(NamedTuple):
    os_name: str | None
    os_version: str | None
    os_name_version: str | None
    os_version_major: str | None
    agent_name: str | None
    agent_version: str | None
    agent_version_major: str | None
    device_class: str


@cache
def _parser() -> "Parser":
    from ua_parser import Parser, load_lazy_builtins
    from ua_parser.regex import Resolver

    return Parser(Resolver(load_lazy_builtins()))


@lru_cache(maxsize=20_000)
def _parse(text: str) -> _Agent:
    found = _parser().parse(text)
    os, browser = found.os, found.user_agent
    os_name = os.family if os and os.family != "Other" else None
    os_version = _version(os.major, os.minor, os.patch, os.patch_minor) if os else None
    name = _EDITION.sub("", browser.family) if browser else None
    return _Agent(
        os_name,
        os_version,
        _named(os_name, os_version),
        _named(os_name, os.major if os else None),
        name,
        _version(browser.major, browser.minor, browser.patch, browser.patch_minor)
        if browser
        else None,
        _named(name, browser.major if browser else None),
        "Robot" if found.device and found.device.family == "Spider" else _device_class(text),
    )


def _version(*numbers: str | None) -> str | None:
    return ".".join(map(str, takewhile(bool, numbers))) or None


def _named(name: str | None, version: str | None) -> str | None:
    return f"{name} {version}" if name and version else name


def _device_class(text: str) -> str:
    if _TELEVISION.search(text):
        return "Unknown"
    if _TABLET.search(text):
        return "Tablet"
    if _PHONE.search(text):
        return "Phone"
    # Android's browsers say "Mobile" on a phone only. Its apps say nothing either way.
    if "Android" in text and "Safari/" in text:
        return "Tablet"
    if re.search("Android|Mobi|iOS", text):
        return "Mobile"
    return "Desktop" if _DESKTOP.search(text) else "Unknown"


def _define(part: str, description: str, example: str) -> None:
    @define(f"ua_{part}", "text ua", description, (f'ua_{part}("{_EXAMPLE}")', example))
    def read(ua: Value) -> pl.Expr:
        return per_distinct(
            lambda text: getattr(_parse(text[:_LONGEST]), part), pl.String(), ua.expr
        )


_define("os_name", "The operating system.", "iOS")
_define("os_version", "The operating system's version.", "16.4.1")
_define("os_name_version", "The operating system and its version.", "iOS 16.4.1")
_define("os_version_major", "The operating system and its major version.", "iOS 16")
_define("agent_name", "The browser.", "Safari")
_define("agent_version", "The browser's version.", "16.4")
_define("agent_version_major", "The browser and its major version.", "Safari 16")
_define("device_class", "Desktop, Phone, Tablet, Mobile (kind unclear), Robot or Unknown.", "Phone")
