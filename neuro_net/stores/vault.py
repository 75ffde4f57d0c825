"""Encrypts what must not be readable in a store or its backups."""

import asyncio
import hashlib
import hmac
import logging
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from neuro_net.errors import Code, ConfigError, TurnError
from neuro_net.stores.base import Key
from neuro_net.stores.layout import digest
from neuro_net.stores.location import create_private, locate

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

logger = logging.getLogger(__name__)

KEY_FILE = "neuro-net.key"
_SCHEME = b"\x01"
_NONCE = 12
_HEADER = len(_SCHEME) + _NONCE


class _Secret(NamedTuple):
    master: bytes
    cipher: "AESGCM"


class Vault:
    """The first of the comma-separated keys seals, and any of them opens."""

    def __init__(self, secret_key: str | None, store_url: str | None, root: Path) -> None:
        self._given = _split(secret_key or "")
        if secret_key and not self._given:
            raise ConfigError("The setting secret_key holds no key.")
        location = locate(store_url, root)
        if location.system == "memory" and not self._given:
            self._given = [secrets.token_urlsafe(32)]
        self._file = location.file.with_name(KEY_FILE)
        self._secrets: list[_Secret] = []
        self._loading = asyncio.Lock()
        self._from_file: list[str] = []
        self._file_stamp: tuple[int, int] | None = None

    async def seal(self, data: bytes, key: Key) -> bytes:
        """Encrypt `data` so that it opens only as part of the record at `key`."""
        current, *_ = await self._load(create=True)
        nonce = secrets.token_bytes(_NONCE)
        return _SCHEME + nonce + current.cipher.encrypt(nonce, data, digest(*key))

    async def open(self, sealed: bytes, key: Key) -> bytes:
        known = await self._load(create=False)
        if not known:
            raise TurnError(
                Code.INTERNAL,
                f"Stored data is encrypted, and its key is lost: restore {KEY_FILE}, or set secret_key.",
            )
        from cryptography.exceptions import InvalidTag

        if sealed.startswith(_SCHEME) and len(sealed) > _HEADER:
            for secret in known:
                try:
                    return secret.cipher.decrypt(sealed[1:_HEADER], sealed[_HEADER:], digest(*key))
                except InvalidTag:
                    continue
        raise TurnError(
            Code.INTERNAL,
            "Stored data cannot be decrypted: it was encrypted with another key, or is damaged. "
            "Add the key that wrote it to secret_key.",
        )

    async def derive(self, purpose: str) -> bytes:
        """32 bytes that depend on the current key and the purpose, and reveal neither."""
        current, *_ = await self._load(create=True)
        return hmac.digest(current.master, b"derive:" + purpose.encode(), "sha256")

    async def _load(self, create: bool) -> list[_Secret]:
        if self._is_stale():
            async with self._loading:
                if self._is_stale():
                    self._secrets, self._file_stamp = await asyncio.to_thread(self._read, create)
        return self._secrets

    def _is_stale(self) -> bool:
        """What is sealed with a key that is no longer on disk would be lost at the next start."""
        return not self._secrets or (not self._given and _stamp(self._file) != self._file_stamp)

    def _read(self, create: bool) -> tuple[list[_Secret], tuple[int, int] | None]:
        if self._given:
            return [_stretch(text) for text in self._given], None
        self._from_file = list(dict.fromkeys([*self._generated(create), *self._from_file]))
        stamp = _stamp(self._file)
        return [_stretch(text) for text in self._from_file], stamp

    def _generated(self, create: bool) -> list[str]:
        try:
            if self._from_file and not self._file.exists():
                logger.warning("%s was deleted while in use, and is being written again", self._file)
                create_private(self._file, f"{','.join(self._from_file)}\n".encode())
            elif create:
                create_private(self._file, f"{secrets.token_urlsafe(32)}\n".encode())
            elif not self._file.exists():
                return []
            if keys := _split(self._file.read_text(encoding="utf-8-sig", errors="replace")):
                return keys
            reason = "it is empty"
        except OSError as error:
            reason = str(error.strerror)
        failure = TurnError(
            Code.UNAVAILABLE,
            f"The key file {KEY_FILE} cannot be used ({reason}). Mend it, or set secret_key.",
        )
        logger.error("%s: %s (error %s)", self._file, reason, failure.error_id)
        raise failure


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _split(keys: str) -> list[str]:
    return [key.strip() for key in keys.split(",") if key.strip()]


def _stretch(text: str) -> _Secret:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    # The setting may be a passphrase, so guessing has to be slow.
    password = text.encode("utf-8", "surrogatepass")
    master = hashlib.scrypt(password, salt=b"neuro_net vault", n=2**14, r=8, p=1, dklen=32)
    return _Secret(master, AESGCM(hmac.digest(master, b"seal", "sha256")))
