from django.conf import settings
from django.core.mail import EmailMessage

from forebay.engine.errors import Failure


def send(message: EmailMessage) -> None:
    """Fails in words that anyone may read, since a mail server's own may quote the message."""
    if not settings.FOREBAY_SENDS_EMAIL:
        raise Failure("No mail server is set up.")
    message.extra_headers["Auto-Submitted"] = "auto-generated"
    try:
        message.send()
    except OSError as error:
        cause = getattr(error, "smtp_code", type(error).__name__)
        raise Failure(
            f"The mail server did not take the message ({cause}).", passing=True
        ) from error
