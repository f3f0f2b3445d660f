"""Which sandbox the current request, job or command may touch. A new thread has none."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Literal

Scope = int | Literal["every"] | None

_current: ContextVar[Scope] = ContextVar("scope", default=None)


class ScopeError(Exception):
    """Code reached for rows of a sandbox that is not in scope. It is always a bug."""


@contextmanager
def scope(sandbox_id: Scope) -> Iterator[None]:
    token = _current.set(sandbox_id)
    try:
        yield
    finally:
        _current.reset(token)


def every_sandbox() -> AbstractContextManager[None]:
    """Lifts the boundary. Say why wherever it is used."""
    return scope("every")


def current_scope() -> int | Literal["every"]:
    if (found := _current.get()) is None:
        raise ScopeError("No sandbox is in scope.")
    return found
