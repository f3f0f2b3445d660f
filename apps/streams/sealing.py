"""Messages as the database keeps them: compressed, and encrypted for their sandbox."""

import hmac
import os

import pyarrow as pa
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from apps.orgs.keys import derive_key

_SALT, _LENGTH = 16, 4
# Each text has a key of its own. Under one key, random nonces would not last a busy month.
_NONCE = bytes(12)
_CODEC = pa.Codec("lz4_raw")
_WORTH_COMPRESSING = 2048


def spool_key(sandbox_id: int) -> bytes:
    return derive_key(f"spool {sandbox_id}")


def seal(key: bytes, lines: bytes) -> bytes:
    length, salt = 0, os.urandom(_SALT)
    if len(lines) > _WORTH_COMPRESSING:
        length, lines = len(lines), _CODEC.compress(lines, asbytes=True)
    return salt + _cipher(key, salt).encrypt(_NONCE, length.to_bytes(_LENGTH) + lines, None)


def unseal(key: bytes, sealed: bytes | memoryview) -> bytes:
    plain = _cipher(key, bytes(sealed[:_SALT])).decrypt(_NONCE, sealed[_SALT:], None)
    length, lines = int.from_bytes(plain[:_LENGTH]), plain[_LENGTH:]
    return bytes(_CODEC.decompress(lines, length, asbytes=True)) if length else lines


def _cipher(key: bytes, salt: bytes) -> AESGCM:
    return AESGCM(hmac.digest(key, salt, "sha256"))
