import base64
import hmac
import json
import secrets
from collections.abc import Callable
from functools import partial
from typing import Any

from django.conf import settings
from django.utils import timezone

from apps.alerts.channels.base import Channel
from apps.alerts.channels.posting import check_url, networks_of, post
from apps.alerts.models import Delivery, Destination

_PREFIX = "whsec_"


class Webhook(Channel):
    """JSON, signed as Standard Webhooks lays down."""

    kind, label = "webhook", "Webhook"
    asks_for = "URL"
    hint = "Gets JSON, signed with a secret that is shown once."

    def configure(self, destination: Destination, given: str) -> str:
        destination.address = check_url(given, destination.sandbox)
        secret = _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
        destination.seal_secrets({"url": given, "secret": secret})
        return secret

    def prepare(self, delivery: Delivery) -> Callable[[], None]:
        assert delivery.destination
        sealed, body = delivery.destination.open_secrets(), json.dumps(_payload(delivery))
        timestamp = str(int(timezone.now().timestamp()))
        key = base64.b64decode(sealed["secret"].removeprefix(_PREFIX))
        digest = hmac.digest(key, f"{delivery.public_id}.{timestamp}.{body}".encode(), "sha256")
        headers = {
            "webhook-id": delivery.public_id,
            "webhook-timestamp": timestamp,
            "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
        }
        return partial(post, sealed["url"], body.encode(), headers, networks_of(delivery.sandbox))


def _payload(delivery: Delivery) -> dict[str, Any]:
    incident = delivery.incident
    dataflow = incident and incident.dataflow
    return {
        "id": delivery.public_id,
        "type": f"alert.{delivery.kind}",
        "timestamp": delivery.created_at.isoformat(),
        "data": {
            "incident": incident and incident.public_id,
            "rule": incident and incident.rule,
            "title": delivery.title,
            "summary": delivery.summary,
            "url": settings.FOREBAY_URL + delivery.path,
            "organisation": delivery.sandbox.organisation.slug,
            "sandbox": delivery.sandbox.name,
            "dataflow": dataflow and {"id": dataflow.public_id, "name": dataflow.name},
            "run": delivery.facts or None,
        },
    }
