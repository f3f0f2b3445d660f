from collections.abc import Callable

from apps.alerts.channels.base import Channel
from apps.alerts.models import Delivery


class Bell(Channel):
    """The portal lists the stored messages, to those who may then see the sandbox's alerts."""

    kind, label = "bell", "Bell"
    is_personal = is_instant = True

    def prepare(self, delivery: Delivery) -> Callable[[], None]:
        return lambda: None
