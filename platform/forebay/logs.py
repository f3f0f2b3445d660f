import logging
import traceback
from typing import Any


class ValueFreeFormatter(logging.Formatter):
    """Logs where an exception arose, but not its text, where libraries quote rows and secrets."""

    def __init__(self) -> None:
        super().__init__("{asctime} {levelname} {name}: {message}", style="{")

    def formatException(self, ei: Any) -> str:
        lines = []
        error = ei[1]
        while error:
            lines += [*traceback.format_tb(error.__traceback__), f"{type(error).__qualname__}\n"]
            error = error.__cause__
        return "".join(lines).rstrip()
