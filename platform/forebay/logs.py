"""Log lines: JSON or text, with the run that they are about, and never a row's values."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

# What this thread is working on, for every line that it logs. A line adds its own as `facts`.
working_on: ContextVar[dict[str, Any] | None] = ContextVar("working_on", default=None)


def _facts(record: logging.LogRecord) -> dict[str, Any]:
    return (working_on.get() or {}) | dict(getattr(record, "facts", {}))


class ValueFreeFormatter(logging.Formatter):
    """Logs where an exception arose, but not its text, where libraries quote rows and secrets."""

    def __init__(self) -> None:
        super().__init__("{asctime} {levelname} {name}: {message}", style="{")

    def formatMessage(self, record: logging.LogRecord) -> str:
        pairs = (f"{name}={value}" for name, value in _facts(record).items())
        return " ".join([super().formatMessage(record), *pairs])

    def formatException(self, ei: Any) -> str:
        lines = []
        error = ei[1]
        while error:
            lines += [*traceback.format_tb(error.__traceback__), f"{type(error).__qualname__}\n"]
            error = error.__cause__
        return "".join(lines).rstrip()


class JsonFormatter(ValueFreeFormatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_facts(record),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)
