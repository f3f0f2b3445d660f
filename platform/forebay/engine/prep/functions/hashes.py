"""Digests of text, as lower-case hexadecimal."""

import hashlib
import zlib
from collections.abc import Callable

import polars as pl
from polars_hash import CryptographicHashingNameSpace as Secure
from polars_hash import NonCryptographicHashingNameSpace as Legacy

from forebay.engine.errors import DefinitionError
from forebay.engine.prep.registry import define, per_distinct, per_setting
from forebay.engine.prep.values import Result, Value

_ENCODERS: dict[str, Callable[[str], bytes]] = {
    "UTF-8": str.encode,
    "UTF-16": lambda text: f"\ufeff{text}".encode("utf-16-be") if text else b"",
    "ISO-8859-1": lambda text: text.encode("latin-1", "replace"),
    "US-ASCII": lambda text: text.encode("ascii", "replace"),
}
_NATIVE: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "md5": lambda text: Legacy(text).md5(),
    "sha1": lambda text: Legacy(text).sha1(),
    "sha256": lambda text: Secure(text).sha2_256(),
    "sha512": lambda text: Secure(text).sha2_512(),
}


def _digest(name: str, content: bytes) -> str:
    if name == "crc32":
        return zlib.crc32(content).to_bytes(4, "little").hex()
    return hashlib.new(name, content, usedforsecurity=False).hexdigest()


def _define(name: str, description: str) -> None:
    def in_charset(text: pl.Expr, charset: str) -> pl.Expr:
        encode = _ENCODERS.get(charset.upper())
        if encode is None:
            raise DefinitionError(f"the charset must be one of {', '.join(_ENCODERS)}.")
        if encode is str.encode and name in _NATIVE:
            return _NATIVE[name](text)
        return per_distinct(lambda value: _digest(name, encode(value)), pl.String(), text)

    example = (f'{name}("kelp")', _digest(name, b"kelp"))

    @define(name, "text s, text charset", description, example, charset="UTF-8")
    def digest(s: Value, charset: Value) -> Result:
        return per_setting(s, charset, in_charset, pl.String())


_define("md5", "The MD5 digest. The charset is UTF-8, UTF-16, ISO-8859-1 or US-ASCII.")
_define("sha1", "The SHA-1 digest.")
_define("sha256", "The SHA-256 digest. Nothing is trimmed or lower-cased first.")
_define("sha512", "The SHA-512 digest.")
_define("crc32", "The CRC-32 checksum, least significant byte first.")
