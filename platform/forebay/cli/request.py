"""What `forebay ingest` is asked to set up."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Request:
    """What is not given stays as an earlier call left it."""

    source: str
    dataset: str
    table: str | None
    schema: Any
    mapping: Any
    key: list[str] | None
    format: dict[str, Any]
    rows: dict[str, Any]  # A table's columns and condition.
    settings: dict[str, Any]
    loading: dict[str, Any]
    is_dry_run: bool

    def __repr__(self) -> str:
        return f"Request for {self.dataset}"  # The source may hold a password.
