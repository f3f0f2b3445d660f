from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from apps.alerts.models import Delivery, Destination


class Channel(ABC):
    kind: ClassVar[str]
    label: ClassVar[str]
    # Whether a person can choose it for themselves.
    is_personal: ClassVar[bool] = False
    # Whether a message has arrived as soon as it is stored.
    is_instant: ClassVar[bool] = False
    # What is asked for to add a destination. Blank: there can be none.
    asks_for: ClassVar[str] = ""
    hint: ClassVar[str] = ""

    def configure(self, destination: Destination, given: str) -> str:
        """Sets a destination's address and secrets. Returns a secret to show once, if any."""
        raise NotImplementedError

    @abstractmethod
    def prepare(self, delivery: Delivery) -> Callable[[], None]:
        """What sends it, with no use of the database. Either may raise Failure."""
