from abc import ABC, abstractmethod
from typing import ClassVar

from apps.alerts.models import Delivery


class Channel(ABC):
    kind: ClassVar[str]

    @abstractmethod
    def send(self, delivery: Delivery) -> None:
        """Raises Failure, marked as passing if another attempt may work."""
