"""One call's two-way stream of messages.

NATS delivers each small frame at most once. A line adds what a call needs: messages of any size, a bound on
what waits for a slow reader, and an error if a frame is lost or the other side is gone.
"""

import asyncio
import struct
from collections import deque
from collections.abc import Callable
from enum import IntEnum
from typing import TYPE_CHECKING

from neuro_net.config.settings import spell
from neuro_net.errors import Code, TurnError
from neuro_net.transports.nats.subjects import OPEN, Route

if TYPE_CHECKING:
    from neuro_net.transports.nats.link import Link

BEAT_SECONDS = 1.0
MAX_SILENT_BEATS = 6
WINDOW = 2**19
"""How far a sender may be ahead of its reader, in bytes."""
PIECE = 2**17

_SETTING = spell("max_message_bytes")
_HEAD = struct.Struct("!BQQ")
"""The kind of frame, the bytes sent before it, and the bytes of the other side's that have been read."""


class _Kind(IntEnum):
    BEAT = 0
    PART = 1
    LAST = 2
    END = 3


class Line:
    def __init__(self, link: "Link", there: Route) -> None:
        self.peer = there.to
        self.here = str(there.back(link.id))
        self.on_failure: Callable[[], object] | None = None
        self._link = link
        self._route = there
        self._there = str(there)
        self._frames: deque[bytes] = deque()
        self._sent = self._confirmed = self._received = self._read = self._reported = 0
        self._silent_beats = 0
        self._failure: str | None = None
        self._news = asyncio.Event()

    async def send(self, message: bytes) -> None:
        """Wait while the reader is behind. Raises TurnError."""
        size = min(PIECE, self._link.max_payload - _HEAD.size)
        for start in range(0, len(message) or 1, size):
            while self._sent - self._confirmed >= WINDOW and not self._failure:
                await self._wait()
            self._check()
            kind = _Kind.PART if start + size < len(message) else _Kind.LAST
            self._sent += self._post(kind, message[start : start + size])

    async def receive(self, limit: int, limit_of: str = _SETTING) -> bytes:
        """Raises TurnError, but only after the messages that arrived whole have been read."""
        message = bytearray()
        while True:
            while not self._frames:
                self._check()
                await self._wait()
            frame = self._frames.popleft()
            self._read += len(frame)
            if self._read - self._reported >= WINDOW // 2 and not self._failure:
                self._post(_Kind.BEAT)
            message += memoryview(frame)[_HEAD.size :]
            if len(message) > limit:
                raise too_large(f"a message from {self.peer}", limit, limit_of)
            if frame[0] == _Kind.LAST:
                return bytes(message)

    def close(self) -> None:
        self.on_failure = None
        self._hang_up("the call is over")

    def knock(self) -> None:
        self._post(_Kind.BEAT)

    def take(self, frame: bytes, reply: str) -> None:
        if self._route.place == OPEN:
            if (route := Route.read(reply)) is None or route._replace(place=OPEN) != self._route:
                return
            self._route, self._there = route, reply
        if reply != self._there or len(frame) < _HEAD.size:
            return
        kind, sent, read = _HEAD.unpack_from(frame)
        self._silent_beats, self._confirmed = 0, read
        if sent != self._received:
            self._hang_up(f"NATS lost a message from {self.peer}")
        elif kind == _Kind.END:
            self.fail(f"{self.peer} hung up")
        elif kind != _Kind.BEAT and self._received - self._read >= WINDOW:
            self._hang_up(f"{self.peer} sent more than it was asked for")
        elif kind != _Kind.BEAT:
            self._received += len(frame)
            self._frames.append(frame)
        self._news.set()

    def beat(self) -> None:
        """Silence is counted in beats, so a stall of this process is not blamed on the other."""
        self._silent_beats += 1
        if self._silent_beats > MAX_SILENT_BEATS:
            self._hang_up(f"{self.peer} has been silent for {MAX_SILENT_BEATS * BEAT_SECONDS:g} s")
        elif self._route.place != OPEN:
            self._post(_Kind.BEAT)

    def unheard(self) -> None:
        """NATS has said that no one listens."""
        self.fail(
            f"{self.peer} is not on the mesh" if self._route.place == OPEN else f"{self.peer} went away"
        )

    def fail(self, reason: str) -> None:
        if not self._failure:
            self._failure = reason
            self._link.lines.pop(self.here, None)
            self._news.set()
            if self.on_failure:
                self.on_failure()

    def _hang_up(self, reason: str) -> None:
        if not self._failure and self._route.place != OPEN:
            self._post(_Kind.END)
        self.fail(reason)

    def _post(self, kind: _Kind, data: bytes = b"") -> int:
        frame, self._reported = _HEAD.pack(kind, self._sent, self._read) + data, self._read
        self._link.post(self._there, frame, self.here)
        return len(frame)

    def _check(self) -> None:
        if self._failure:
            raise TurnError(Code.UNAVAILABLE, self._failure)

    async def _wait(self) -> None:
        self._news.clear()
        await self._news.wait()


def too_large(what: str, limit: int, limit_of: str = _SETTING) -> TurnError:
    return TurnError(Code.TOO_LARGE, f"{what} is over {limit} bytes, the limit of {limit_of}")
