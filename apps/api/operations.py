"""What a method of an endpoint declares, for both its behaviour and the OpenAPI document."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import wraps
from typing import Any

from apps.api.fields import Shape
from apps.api.paging import Listing
from apps.orgs.permissions import Permission


class Body(Enum):
    """Bodies that no shape describes."""

    # JSON Patch, for `self.patched`.
    PATCH = "patch"
    # Any JSON, left in `self.json`.
    JSON = "json"
    # Left unread, for `body_chunks`.
    BYTES = "bytes"
    FORM = "form"


@dataclass(frozen=True)
class operation:
    """Decorates a method, which takes the path's arguments and is annotated with its reply:
    TypedDicts and other types that msgspec knows, `Download`, a union of those, or None.
    """

    summary: str
    # None leaves the check to the service, or lets any client in.
    needs: Permission | None
    body: type[Shape] | Body | None = None
    query: type[Shape] | None = None
    listing: Listing | None = None
    status: int = 200
    # The headers that it reads, such as If-Match.
    headers: tuple[str, ...] = ()
    # A write is one transaction. One that calls another server, or reads or writes files at
    # length, must not hold the database meanwhile, and opens its own around the change.
    atomic: bool = True

    def __call__(self, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def handler(view: Any, request: Any, **arguments: str) -> Any:
            return view.perform(self, lambda: method(view, **arguments))

        handler.operation = self  # type: ignore[attr-defined]
        return handler
