from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail import EmailMultiAlternatives
from django.core.validators import validate_email
from django.template.loader import render_to_string

from apps.alerts.channels.base import Channel
from apps.alerts.models import Delivery, Destination
from apps.alerts.unsubscribing import link_for
from apps.orgs import mail
from forebay.engine.errors import Failure


class Email(Channel):
    kind, label = "email", "Email"
    is_personal = True
    asks_for = "Email address"
    hint = "For a list, a pager or someone with no account here."

    def configure(self, destination: Destination, given: str) -> str:
        validate_email(given)
        destination.address = given.lower()
        return ""

    def prepare(self, delivery: Delivery) -> Callable[[], None]:
        if settings.FOREBAY_SENDS_EMAIL and not delivery.address:
            raise Failure("The recipient has no email address.")
        return partial(mail.send, compose(delivery))


def compose(delivery: Delivery) -> EmailMultiAlternatives:
    base, sandbox, unsubscribe = settings.FOREBAY_URL, delivery.sandbox, link_for(delivery)
    incident = delivery.incident
    context = {
        "delivery": delivery,
        "url": base + delivery.path,
        "action": "See the run" if delivery.facts else "Open in Forebay",
        "alerts_url": f"{base}{sandbox.portal_path}alerts/subscriptions/" if delivery.user else "",
        "unsubscribe_url": unsubscribe,
        "will_resolve": incident and incident.announces_its_end and delivery.kind == "opened",
    }
    headers = {"Message-ID": f"<{delivery.public_id}@{urlsplit(base).hostname}>"}
    if unsubscribe:
        headers["List-Unsubscribe"] = f"<{unsubscribe}>"
        headers["List-Unsubscribe-Post"] = "List-Unsubscribe=One-Click"
    message = EmailMultiAlternatives(
        subject=f"[Forebay {sandbox.name}] {delivery.title}",
        body=render_to_string("alerts/email.txt", context),
        to=[delivery.address],
        headers=headers,
    )
    message.attach_alternative(render_to_string("alerts/email.html", context), "text/html")
    return message
