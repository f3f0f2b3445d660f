import smtplib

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
    except smtplib.SMTPRecipientsRefused as error:
        status = next(iter(error.recipients.values()))[0]
        refusal = f"The mail server refused the address ({status})."
        raise Failure(refusal, passing=status < 500) from error
    except OSError as error:
        # Other refusals, such as of a wrong password, may be mended while the message waits.
        is_final = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500
        cause = getattr(error, "smtp_code", type(error).__name__)
        raise Failure(
            f"The mail server did not take the message ({cause}).", passing=not is_final
        ) from error
