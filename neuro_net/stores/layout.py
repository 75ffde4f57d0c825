"""What all stores share: limits, versions, order, and how any text becomes a safe name."""

import math
import re
import secrets
import string
import threading
import time
from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import quote, unquote

from neuro_net.errors import Code, ConfigError, TurnError
from neuro_net.stores.base import Conflict, Delete, Key, Put, Record

FORMAT = 1
MAX_NAME = 4096
"""Characters in a tenant, kind, id or owner."""
MAX_WRITE = 64 * 1024 * 1024
"""Bytes of values and log entries in one write."""

_SAFE = string.punctuation.replace("%", " ")
_PLAIN = re.compile(r"[ -$&-~]*")
_CURSOR = re.compile(r"[0-7][0-9a-f]{55}")


class Position(NamedTuple):
    """A record's place in a listing."""

    stamp: int
    """When it was written, in microseconds."""
    address: bytes

    def __str__(self) -> str:
        return f"{self.stamp:016x}{self.address.hex()}"

    @classmethod
    def parse(cls, text: str) -> "Position":
        return cls(int(text[:16], 16), bytes.fromhex(text[16:]))


class Step(NamedTuple):
    change: Put | Delete
    position: Position


Page = tuple[Sequence[Record], str | None]


class _Clock:
    """Never repeats or runs backwards, so one process's writes are listed in the order it made them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last = 0

    def stamp(self) -> int:
        with self._lock:
            self._last = max(self._last + 1, time.time_ns() // 1000)
            return self._last


_clock = _Clock()


def digest(*names: str) -> bytes:
    """A short stand-in for a sequence of names, whatever they hold."""
    _check_names(*names)
    joined = "".join([f"{len(name)}:{name}" for name in names])
    return blake2b(joined.encode("utf-8", "surrogatepass"), digest_size=20).digest()


def shelf(tenant: str, kind: str, owner: str | None = None) -> bytes:
    """What the records of one listing have in common."""
    return digest(tenant, kind) if owner is None else digest(tenant, kind, "", owner)


def escape(name: str) -> str:
    """Printable ASCII, which a database of any encoding can hold."""
    return name if _PLAIN.fullmatch(name) else quote(name, _SAFE, errors="surrogatepass")


def unescape(text: str) -> str:
    return unquote(text, errors="surrogatepass")


def plan(changes: Sequence[Put | Delete]) -> tuple[list[Step], int]:
    """Check a write, and return its steps and version."""
    if len({change.key.tenant for change in changes}) > 1:
        raise ValueError("The changes of one write must share a tenant.")
    if len({change.key for change in changes}) < len(changes):
        raise ValueError("A write may name each key only once.")
    size = 0
    for change in changes:
        if isinstance(change, Put):
            _check_names(change.owner)
            if change.expires_at is not None and not math.isfinite(change.expires_at):
                raise ValueError("A time of expiry must be finite.")
            for data in (change.value, *change.append):
                if not isinstance(data, bytes):
                    raise TypeError(f"A store holds bytes, not {type(data).__name__}.")
                size += len(data)
    if size > MAX_WRITE:
        raise TurnError(Code.TOO_LARGE, f"One write to the store may hold {MAX_WRITE >> 20} MiB at most.")
    steps = [Step(change, Position(_clock.stamp(), digest(*change.key))) for change in changes]
    # A counter would be a point of contention, and would repeat itself after a backup is restored.
    return steps, secrets.randbits(53) or 1


def start_of_page(after: str | None, limit: int) -> Position:
    if limit < 1:
        raise TurnError(Code.INVALID_REQUEST, "A page must hold at least one record.")
    if not after:
        return Position(2**63 - 1, b"")
    if not _CURSOR.fullmatch(after):
        raise TurnError(Code.INVALID_REQUEST, "That is not the cursor of a page.")
    return Position.parse(after)


def page(found: Sequence[tuple[Position, Record]], limit: int) -> Page:
    """Make a page from up to `limit + 1` records."""
    return [record for _, record in found[:limit]], str(found[limit - 1][0]) if len(found) > limit else None


def is_live(expires_at: float | None, now: float) -> bool:
    return expires_at is None or expires_at > now


def conflict(key: Key) -> Conflict:
    return Conflict(f"A record of kind {key.kind!r} did not have the expected version.")


def check_format(found: int) -> None:
    if found > FORMAT:
        raise ConfigError(
            f"The store has format {found}, and this version of neuro_net reads formats up to {FORMAT}. "
            "Upgrade neuro_net, or name another store."
        )


def _check_names(*names: str) -> None:
    if max(map(len, names)) > MAX_NAME:
        raise TurnError(Code.TOO_LARGE, f"A key or name in the store may have {MAX_NAME} characters at most.")
