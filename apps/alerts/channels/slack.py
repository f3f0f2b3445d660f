import json
import re
from collections.abc import Callable
from functools import partial

from django.conf import settings
from django.utils.text import Truncator

from apps.alerts.channels.base import Channel
from apps.alerts.channels.posting import check_url, networks_of, post
from apps.alerts.models import Delivery, Destination

_SYMBOLS = {"good": ":white_check_mark:", "bad": ":red_circle:", "neutral": ":information_source:"}
# What Slack, Mattermost or Discord would make a mention or a link of: @here, ~town, a.example, ](.
_TRIGGERS = re.compile(r"[@#~\]]|:(?=\S)|\.(?=[^\W\d])|\.(?=\d+\.\d)")


class Slack(Channel):
    """Plain `text`, which every service that copies Slack's incoming webhooks takes."""

    kind, label = "slack", "Slack"
    asks_for = "Incoming webhook URL"
    hint = "Slack, or a service that takes its incoming webhooks."

    def configure(self, destination: Destination, given: str) -> str:
        destination.address = check_url(given, destination.sandbox)
        destination.seal_secrets({"url": given})
        return ""

    def prepare(self, delivery: Delivery) -> Callable[[], None]:
        assert delivery.destination
        facts = delivery.facts
        counts = (f"{count:,} {name}" for name, count in delivery.counts.items() if count)
        lines = [
            f"{_SYMBOLS[delivery.tone]} *{_inert(delivery.title)}* ({delivery.sandbox})",
            _inert(delivery.summary),
            ", ".join(counts),
            *(f"• {_inert(each['description'])}" for each in facts.get("errors", [])[:3]),
            f"<{settings.FOREBAY_URL}{delivery.path}|Open in Forebay>",
        ]
        message = {"text": "\n".join(filter(None, lines)), "unfurl_links": False}
        url = delivery.destination.open_secrets()["url"]
        return partial(post, url, json.dumps(message).encode(), {}, networks_of(delivery.sandbox))


def _inert(text: str) -> str:
    """Escapes Slack's three control characters, and parts other triggers by a zero-width space."""
    text = _TRIGGERS.sub("\\g<0>\u200b", Truncator(" ".join(text.split())).chars(600))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
