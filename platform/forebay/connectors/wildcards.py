"""Paths that stand for many files.

`*` is any part of one name, `?` one character, and `**` any folders. `[*]` and `[?]` are those
characters themselves. No other bracket means anything.
"""

import re
from functools import lru_cache

_TOKEN = re.compile(r"\[[*?]\]|.", re.DOTALL)
_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_TIME = r"(?:[T_ -]?\d\d(?:[:_.-]?\d\d){0,2}(?:\.?\d{3,6})?Z?)?"
_DATE = re.compile(
    rf"(?<!\d)(?:{_YEAR}([-_./]?){_MONTH}\1{_DAY}{_TIME}|\d\d([-_.])\d\d\2{_YEAR}"
    rf"|{_YEAR}[-_./]?{_MONTH})(?!\d)"
    r"|(?:(?<=\byear=)|(?<=\bmonth=)|(?<=\bday=)|(?<=\bhour=))\d+"
)
# The number of one of a writer's files, and the id that Spark puts after it.
_PART = re.compile(r"(?<=\bpart[-_])\d[^./]*(?=[^/]*$)")


class Pattern:
    """One that ends in a slash takes everything in the folders that it matches."""

    def __init__(self, text: str) -> None:
        self.prefix = unescape(_fixed_start(text))
        self.folder = self.prefix[: self.prefix.rfind("/") + 1]
        text = re.sub(r"(?<=/)\*\*(?!/)", "**/*", f"{text}**" if text.endswith("/") else text)
        stretches = re.split(r"(?<=/)(?:\*\*/)+", text)
        self.is_flat = len(stretches) == 1 and text.count("/") == self.folder.count("/")
        self._is_bounded = len(stretches) == 1
        self._folders = [re.compile(_name(name)) for name in stretches[0].split("/")[:-1]]
        parts = ["/".join(map(_name, stretch.split("/"))) for stretch in stretches]
        self._whole = re.compile(_joined(parts, "(?:[^/]*/)*"))

    def matches(self, path: str) -> bool:
        return self._whole.fullmatch(path) is not None

    def reaches(self, folder: str) -> bool:
        """Whether a match could lie in that folder."""
        names = folder.split("/")[:-1]
        if self._is_bounded and len(names) > len(self._folders):
            return False
        return all(map(re.Pattern.fullmatch, self._folders, names))


def escape(path: str) -> str:
    return re.sub(r"[*?]", r"[\g<0>]", path)


def unescape(path: str) -> str:
    return re.sub(r"\[([*?])\]", r"\1", path)


@lru_cache(maxsize=64)
def is_pattern(path: str) -> bool:
    return _fixed_start(path) != path


@lru_cache(maxsize=64)
def fixed_folder(pattern: str) -> str:
    """The deepest folder, with its slash, that holds everything a path stands for."""
    start = unescape(_fixed_start(pattern))
    return start[: start.rfind("/") + 1]


def propose_pattern(path: str, root: str = "/") -> str | None:
    """For a file with a date in its path below `root`, a pattern for those of other dates."""
    rest = escape(path.removeprefix(root))
    undated = _DATE.sub(lambda date: "/".join("*" * (date[0].count("/") + 1)), rest)
    if undated == rest:
        return None
    start = escape(root) if path.startswith(root) else ""
    return start + _PART.sub("*", undated)


def _fixed_start(text: str) -> str:
    ends = (token.start() for token in _TOKEN.finditer(text) if token[0] in ("*", "?"))
    return text[: next(ends, len(text))]


def _name(name: str) -> str:
    parts = [""]
    for token in _TOKEN.findall(name):
        if token == "*":
            parts.append("")
        else:
            parts[-1] += "[^/]" if token == "?" else re.escape(unescape(token))
    return _joined(parts, "[^/]*")


def _joined(parts: list[str], gap: str) -> str:
    """A middle part keeps its earliest place, or many stars would take exponential time."""
    if len(parts) == 1:
        return parts[0]
    return parts[0] + "".join(f"(?>{gap}?{part})" for part in parts[1:-1]) + gap + parts[-1]
