"""The ways to send an alert, one file each."""

from apps.alerts.channels.base import Channel
from apps.alerts.channels.bell import Bell
from apps.alerts.channels.email import Email
from apps.alerts.channels.slack import Slack
from apps.alerts.channels.webhook import Webhook

CHANNELS: dict[str, Channel] = {each.kind: each for each in (Email(), Bell(), Webhook(), Slack())}
# Those by which a person can have their own alerts.
PERSONAL = tuple(kind for kind, channel in CHANNELS.items() if channel.is_personal)
