"""The ways to reach a person, one file each."""

from apps.alerts.channels.base import Channel
from apps.alerts.channels.email import Email

CHANNELS: dict[str, Channel] = {channel.kind: channel for channel in (Email(),)}
