"""Keys derived from the installation's one secret."""

import base64
import hmac

from cryptography.fernet import Fernet
from django.conf import settings


def derive_key(purpose: str) -> bytes:
    return hmac.digest(settings.FOREBAY_KEY.encode(), purpose.encode(), "sha256")


def key_fingerprint() -> str:
    return derive_key("fingerprint").hex()


def cipher(purpose: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(derive_key(purpose)))


def credentials_cipher() -> Fernet:
    return cipher("credentials")
