"""A database's columns, in terms that every database shares."""

from dataclasses import dataclass
from enum import StrEnum


class SqlKind(StrEnum):
    """What a column holds, and so how a scan spells its values."""

    TEXT = "text"  # Also uuid, enum, set, bit string, network address, time of day and interval.
    INTEGER = "integer"
    DECIMAL = "decimal"  # Plain digits, or NaN, Infinity or -Infinity.
    FLOAT = "float"  # The shortest digits that give the stored value back, or those three words.
    BOOLEAN = "boolean"  # t or f.
    DATE = "date"  # 2031-04-09. This and the next two may hold what is no date, such as infinity.
    LOCAL_TIME = "local-time"  # 2031-04-09 10:15:00, with up to six decimals.
    INSTANT = "instant"  # The same in UTC, with or without +00.
    BINARY = "binary"  # Hexadecimal in lower case, with no prefix.
    JSON = "json"


@dataclass(frozen=True)
class SqlColumn:
    name: str
    declared: str  # As the database writes it, such as numeric(12,2).
    kind: SqlKind
    # An array of that kind, spelled as a JSON array of strings and nulls.
    is_array: bool = False
    # The digits of an integer or decimal, and how many follow the point. None if not declared.
    precision: int | None = None
    scale: int | None = None
    is_nullable: bool = True
    is_indexed: bool = False  # Whether an index starts with it.

    @property
    def can_be_delta(self) -> bool:
        rising = (SqlKind.INTEGER, SqlKind.DATE, SqlKind.LOCAL_TIME, SqlKind.INSTANT)
        return self.kind in rising and not self.is_array
