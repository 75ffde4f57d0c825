"""What stands in the place of a value, and the way back from a reversible placeholder."""

import hmac
import json
from base64 import b32decode, b32encode
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Literal
from urllib.parse import unquote

import regex

from neuro_net.context import ANONYMOUS, Caller
from neuro_net.errors import Code, NeuroNetError, TurnError

from .detectors import DETECTORS, digits_of

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

Strategy = Literal["redact", "mask", "hash", "block"]

MAX_SEALED_BYTES = 2048
# Looser than what is written, since a model may drop the brackets or miscopy the code.
_SEALED = regex.compile(r"\[?\b([A-Z][A-Z0-9_]{0,63})_([a-z0-9]{16,4000})\b\]?")
_JSON_ESCAPE = regex.compile(r"\\{1,3}(?:u([0-9a-fA-F]{4})|/)")


class UnknownPlaceholderError(NeuroNetError):
    """It was miscopied, made up, or made for another caller or under another key."""


class Placeholders:
    def __init__(self, strategy: Strategy, reversible: bool, key: str | None, caller: Caller) -> None:
        self._strategy = strategy
        self._reversible = reversible
        self.key = key.encode() if key else b""
        self._caller = caller

    @property
    def lacks_key(self) -> bool:
        """While it does, values are redacted for good."""
        return not self.key and (self._reversible or self._strategy == "hash")

    def replace(self, name: str, value: str) -> str:
        if self._strategy == "block":
            raise TurnError(Code.BLOCKED, f"the text holds personal data of the type '{name}'")
        if self._strategy == "mask":
            return _masked(name, _unescaped(name, value))
        if self._strategy == "hash" and self.key:
            value = _unescaped(name, value)
            same = (
                digits_of(value) if name in ("card", "phone") else value.lower() if name == "email" else value
            )
            return _labelled(name, hmac.digest(self.key, _bytes(f"hash {name} {same}"), "sha256")[:10])
        if self._reversible and self.key and len(raw := _bytes(_unescaped(name, value))) <= MAX_SEALED_BYTES:
            return _labelled(name, self._cipher.encrypt(raw, [name.upper().encode()]))
        return f"[REDACTED_{name.upper()}]"

    def restore(self, text: str, names: Mapping[str, str]) -> tuple[str, set[tuple[str, str]]]:
        """Return the text with its values back, and each type and value. `names` are the types by label."""
        from cryptography.exceptions import InvalidTag

        values = set()

        def value_of(match: regex.Match[str]) -> str:
            label, code = match.groups()
            if label not in names:
                return match[0]
            try:
                sealed = b32decode(code + "=" * (-len(code) % 8), casefold=True)
                value = self._cipher.decrypt(sealed, [label.encode()]).decode(errors="surrogatepass")
            except (InvalidTag, ValueError):
                if match[0].startswith("["):
                    raise UnknownPlaceholderError(label) from None
                return match[0]
            values.add((names[label], value))
            return value

        return _SEALED.sub(value_of, text), values

    @cached_property
    def _cipher(self) -> "AESSIV":
        """Deterministic, so that a value keeps its placeholder. Each caller has a key of their own."""
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        caller = self._caller
        address = caller.address if caller.subject == ANONYMOUS.subject else ""
        owner = json.dumps(["seal", caller.tenant, caller.subject, address])
        return AESSIV(hmac.digest(self.key, owner.encode(), "sha256"))


def _labelled(name: str, code: bytes) -> str:
    return f"[{name.upper()}_{b32encode(code).decode().rstrip('=').lower()}]"


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _unescaped(name: str, value: str) -> str:
    if name not in DETECTORS:
        return value
    value = _JSON_ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match[1] else "/", value)
    if name == "email":
        return value.replace("\\", "") if "@" in value else unquote(value)
    return value


def _masked(name: str, value: str) -> str:
    if name == "email":
        return f"{value[0]}****@****.{value.rpartition('.')[2]}"
    if name in ("card", "phone"):
        return f"****{digits_of(value)[-4:]}"
    return f"****{value[-4:]}" if name not in DETECTORS and len(value) >= 10 else "****"
