"""The values in a row filter: how each database writes them, and how text takes another's type."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from zoneinfo import ZoneInfo

from forebay.connectors.dialect import Dialect, Sql, bind, compose
from forebay.engine.convert.scalars import FALSE_WORDS, TRUE_WORDS
from forebay.engine.errors import DefinitionError
from forebay.engine.sql_types import SqlColumn, SqlKind

_SPACES = (*range(9, 14), 32, 0x85, 0xA0, 0x1680, *range(0x2000, 0x200B))
_SPACES += (0x2028, 0x2029, 0x202F, 0x205F, 0x3000)
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")
_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d(:?\d\d)?)?)?")

# PostgreSQL's, then MySQL's.
_SPELLINGS = {
    "text": ("{}::text", "CONVERT({} USING utf8mb4) COLLATE utf8mb4_bin"),
    # By code point, whatever the column's collation says of case, accents and trailing spaces.
    "exact": ('({}) COLLATE "C"', "CAST({} AS BINARY)"),
    "indexed": ('{}::text COLLATE "default"', "{}"),
    "boolean": ("{}", "({} <> 0)"),
    "decimal": ("{}::numeric", "{}"),
    # A 32-bit 0.1 is loaded as 0.1, although it is not the double of that name.
    "single": ("{}::text::float8", "{}"),
    "beside single": ("{}", "CAST({} AS FLOAT)"),
    # So that it neither overflows nor truncates.
    "operand": ("({})::numeric", "({} + 0.0)"),
    "dividend": ("({})::numeric", "({} + 0.000000000000000000)"),
    "same": ("{} IS NOT DISTINCT FROM {}", "{} <=> {}"),
    # The database's own locale may know only ASCII.
    "lower": ('lower(({}) COLLATE "und-x-icu") COLLATE "C"', "LOWER({})"),
    "upper": ('upper(({}) COLLATE "und-x-icu") COLLATE "C"', "UPPER({})"),
    "remove": ("regexp_replace(({}) COLLATE \"C\", {}, '', 'g')", "REGEXP_REPLACE({}, {}, '')"),
    "position": ('strpos(({}) COLLATE "C", {})', "INSTR({}, {})"),
    "literal": ("{}", "CONVERT({} USING utf8mb4) COLLATE utf8mb4_bin"),
    "code point": (r"\u{:04x}", r"\x{{{:04x}}}"),
}


class Type(StrEnum):
    TEXT = "text"
    NUMBER = "a number"
    BOOLEAN = "true or false"
    WALL = "a date or a time with no zone"
    INSTANT = "a time with a zone"
    NULL = "null"
    OTHER = "an array, JSON or binary value"


@dataclass(frozen=True)
class Term:
    sql: Sql
    type: Type
    literal: object = None
    column: SqlColumn | None = None
    # SQL's null stands for false here, as it does in WHERE. That leaves indexes usable.
    is_test: bool = False


NULL = Term(Sql("NULL"), Type.NULL)


class Terms:
    def __init__(self, dialect: Dialect, time_zone: str) -> None:
        self.dialect, self._zone = dialect, ZoneInfo(time_zone)

    def spell(self, name: str, *parts: Sql) -> Sql:
        return compose(self._spelling(name), *parts)

    def _spelling(self, name: str) -> str:
        return _SPELLINGS[name][self.dialect.kind == "mysql"]

    @property
    def spaces(self) -> str:
        """A regular expression for what `trim` removes."""
        return f"[{''.join(map(self._spelling('code point').format, _SPACES))}]+"

    def column(self, column: SqlColumn) -> Term:
        name = self.dialect.quote(column.name)
        is_bits = self.dialect.kind == "mysql" and column.declared.startswith("bit")
        match None if column.is_array else column.kind:
            case SqlKind.TEXT if column.declared == "inet":
                sql, of = compose("abbrev({})", name), Type.TEXT  # A cast would add /32.
            case SqlKind.TEXT if not is_bits:
                sql, of = self.spell("text", name), Type.TEXT
            case SqlKind.FLOAT if is_single(column):
                sql, of = self.spell("single", name), Type.NUMBER
            case SqlKind.INTEGER | SqlKind.FLOAT:
                sql, of = name, Type.NUMBER
            case SqlKind.DECIMAL:
                sql, of = self.spell("decimal", name), Type.NUMBER
            case SqlKind.BOOLEAN:
                sql, of = self.spell("boolean", name), Type.BOOLEAN
            case SqlKind.DATE | SqlKind.LOCAL_TIME:
                sql, of = name, Type.WALL
            case SqlKind.INSTANT:
                sql, of = name, Type.INSTANT
            case _:
                sql, of = name, Type.OTHER
        return Term(sql, of, column=column)

    def literal(self, value: object) -> Term:
        if value is None:
            return NULL
        if isinstance(value, str):
            if "\0" in value:
                raise DefinitionError("text cannot hold the character \\u0000.")
            return Term(self.spell("literal", bind(value)), Type.TEXT, value)
        if isinstance(value, bool):
            return Term(bind(value), Type.BOOLEAN, value)
        number = Decimal(str(value))
        # As a decimal, a whole number would keep PostgreSQL from an integer's index.
        is_whole = abs(number) < 2**63 and number == int(number)
        return Term(compose("({})", bind(int(number) if is_whole else number)), Type.NUMBER, number)

    def time(self, text: str, of: Type) -> Term:
        with suppress(ValueError, OverflowError):
            if _TIME.fullmatch(text):
                moment = datetime.fromisoformat(text)
                if of == Type.INSTANT:
                    moment = moment.replace(tzinfo=moment.tzinfo or self._zone)
                elif moment.tzinfo:
                    moment = moment.astimezone(self._zone).replace(tzinfo=None)
                return Term(self.dialect.value(moment), of, text)
        raise DefinitionError('write a time as "2031-04-09" or "2031-04-09 10:15:00+02:00".')

    def convert(self, term: Term, of: Type) -> Term:
        """Only what is written in the filter can change its type."""
        if term.is_test and of == Type.BOOLEAN:
            return Term(compose("(({}) IS TRUE)", term.sql), of)
        if term.type in (of, Type.NULL):
            return term
        if isinstance(term.literal, str):
            word = term.literal.strip()
            if of in (Type.WALL, Type.INSTANT):
                return self.time(word, of)
            if of == Type.NUMBER and _NUMBER.fullmatch(word):
                return self.literal(Decimal(word))
            if of == Type.BOOLEAN and word.lower() in (*TRUE_WORDS, *FALSE_WORDS):
                return self.literal(word.lower() in TRUE_WORDS)
        subject = term.column.name if term.column else "a value"
        raise DefinitionError(f"{subject} is {term.type}, but {of} is needed.")

    def alike(self, *terms: Term) -> list[Term]:
        """In the type of the first that is not written as a constant."""
        typed = [term for term in terms if term.type != Type.NULL] or [NULL]
        leader = min(typed, key=lambda term: (term.literal is not None, type(term.literal) is str))
        if leader.type == Type.OTHER:
            raise DefinitionError(f"{Type.OTHER} can only be compared with null.")
        return [self.convert(term, leader.type) for term in terms]


def is_single(column: SqlColumn | None) -> bool:
    return bool(column and column.kind == SqlKind.FLOAT and "double" not in column.declared)
