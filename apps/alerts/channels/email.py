import smtplib
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail import EmailMultiAlternatives
from django.template.loader import render_to_string

from apps.alerts.channels.base import Channel
from apps.alerts.models import Delivery
from forebay.engine.errors import Failure


class Email(Channel):
    kind = "email"

    def send(self, delivery: Delivery) -> None:
        if not settings.FOREBAY_SENDS_EMAIL:
            raise Failure("No mail server is set up.")
        if not delivery.user.email:
            raise Failure("You had no email address at the time.")
        try:
            _compose(delivery).send()
        except smtplib.SMTPRecipientsRefused as error:
            status = next(iter(error.recipients.values()))[0]
            message = f"The mail server refused the address ({status})."
            raise Failure(message, passing=status < 500) from error
        except smtplib.SMTPResponseException as error:
            # Even a lasting refusal, such as a wrong password, may be mended before the last try.
            message = f"The mail server refused the message ({error.smtp_code})."
            raise Failure(message, passing=True) from error
        except OSError as error:
            message = f"The mail server could not be used ({type(error).__name__})."
            raise Failure(message, passing=True) from error


def _compose(delivery: Delivery) -> EmailMultiAlternatives:
    run, base = delivery.run, settings.FOREBAY_URL
    context = {
        "delivery": delivery,
        "run": run,
        "errors": [error for error in run.errors if error["description"] != run.cause][:5],
        "run_url": base + run.portal_path,
        "alerts_url": f"{base}{run.sandbox.portal_path}alerts/",
    }
    # The same on every attempt, so that a mailbox drops a copy sent just before a crash.
    message_id = f"<{delivery.incident.public_id}.{delivery.pk}@{urlsplit(base).hostname}>"
    message = EmailMultiAlternatives(
        subject=" ".join(f"[Forebay {run.sandbox.name}] {delivery}".split()),
        body=render_to_string("alerts/email.txt", context),
        to=[delivery.user.email],
        headers={"Message-ID": message_id, "Auto-Submitted": "auto-generated"},
    )
    message.attach_alternative(render_to_string("alerts/email.html", context), "text/html")
    return message
