"""Pieces of SQL, and the little that differs between databases."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from forebay.connectors.tables import Delta
from forebay.engine.sql_types import SqlColumn


@dataclass(frozen=True)
class Sql:
    """Text with a %s for each value, and %% for a percent sign.

    Give a driver `values` even if there are none, or it leaves each %% doubled.
    """

    text: str
    values: tuple[object, ...] = ()


def bind(value: object) -> Sql:
    return Sql("%s", (value,))


def compose(template: str, *parts: Sql) -> Sql:
    """Puts the parts at each {} or {0}. A template is Forebay's own text, never a name or value."""
    first, *rest = template.format(*(f"\0{index}\0" for index in range(len(parts)))).split("\0")
    used = [parts[int(index)] for index in rest[::2]]
    text = "".join(part.text + after for part, after in zip(used, rest[1::2], strict=True))
    return Sql(first + text, tuple(value for part in used for value in part.values))


def join(separator: str, parts: Iterable[Sql]) -> Sql:
    listed = list(parts)
    values = tuple(value for part in listed for value in part.values)
    return Sql(separator.join(part.text for part in listed), values)


class Dialect(ABC):
    """Its session must be in UTC."""

    kind: ClassVar[str]  # The connector's.
    quote_mark: ClassVar[str]

    def quote(self, *names: str) -> Sql:
        """A column, or a schema and a table."""
        mark = self.quote_mark
        quoted = ".".join(mark + name.replace(mark, mark * 2) + mark for name in names)
        return Sql(quoted.replace("%", "%%"))

    @abstractmethod
    def is_blank(self, column: SqlColumn) -> Sql:
        """True where a delta is null or stands for no time at all. It is never null itself."""

    def is_usable(self, column: SqlColumn) -> Sql:
        """True where a delta can become a Python value."""
        return compose("NOT ({})", self.is_blank(column))

    def value(self, value: Delta) -> Sql:
        """Binds a number, a date, or a time with or without a zone."""
        return bind(value)
