"""How an app hears of what happens in an app before it."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Event(Generic[T]):
    """Listeners run inside the publisher's transaction, and leave slow work to a job."""

    def __init__(self) -> None:
        self._listeners: list[Callable[[T], None]] = []

    def listen(self, listener: Callable[[T], None]) -> Callable[[T], None]:
        self._listeners.append(listener)
        return listener

    def publish(self, subject: T) -> None:
        for listener in self._listeners:
            listener(subject)
