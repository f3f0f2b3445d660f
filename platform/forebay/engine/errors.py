"""Error codes, and the errors that end a load. No message holds a row's values."""

from enum import StrEnum


class Code(StrEnum):
    EMPTY_FILE = "106"
    EMPTY_HEADER = "118"
    NO_DIAGNOSTICS = "INGEST-1211-400"
    OVER_THRESHOLD = "INGEST-1212-400"
    UNPARSABLE = "INGEST-1401-400"
    REQUIRED = "INGEST-1555-400"
    TYPE = "INGEST-1901-400"
    ENUM = "INGEST-1902-400"
    PATTERN = "INGEST-1903-400"
    RANGE = "INGEST-1904-400"
    FORMAT = "INGEST-1905-400"
    UNKNOWN_FIELD = "INGEST-1906-400"
    UNREADABLE_FILE = "INGEST-1907-400"
    MISSING_COLUMN = "INGEST-1908-400"
    MAPPING = "MAPPER-3700-400"
    WARNING = "MAPPER-3700-199"
    SOURCE = "CONNECTOR-1001-400"
    CHANGED_FILE = "CONNECTOR-1002-400"
    EMPTY_RELOAD = "CONNECTOR-1003-400"
    STORAGE = "INGEST-1950-500"
    INTERRUPTED = "INGEST-1951-500"


class Failure(Exception):
    """Work that could not be done. The message names the cause and what to do about it."""

    def __init__(self, message: str, *, passing: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.passing = passing  # Whether the same work may succeed a little later.


class LoadError(Failure):
    """Ends a whole load."""

    def __init__(self, code: Code, message: str, *, passing: bool = False, path: str = "") -> None:
        super().__init__(message, passing=passing)
        self.code = code
        self.path = path  # The input at fault, if there is one.


class DefinitionError(ValueError):
    """A schema, mapping or format that is refused before any row is read."""
