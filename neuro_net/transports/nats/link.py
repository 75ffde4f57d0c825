"""One connection to NATS, and the lines that run over it.

It never reconnects. Frames may have been lost meanwhile, so its calls fail and its owner makes a new one.
"""

import asyncio
import logging
import random
import secrets
import ssl
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, Self

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from neuro_net.errors import Code, ConfigError
from neuro_net.runtime.mesh.contract import Address, NotReached
from neuro_net.transports.nats.line import BEAT_SECONDS, Line
from neuro_net.transports.nats.location import Location
from neuro_net.transports.nats.subjects import OPEN, Route, reaching

log = logging.getLogger(__name__)

FAULTS = (nats.errors.Error, OSError)
_NO_RESPONDERS = {"Status": "503"}


class Link:
    def __init__(self, location: Location) -> None:
        self.id = secrets.token_hex(8)
        self.nats = Client()
        self.lines: dict[str, Line] = {}
        """By the subject on which each listens."""
        self.closed = asyncio.Event()
        self._label = location.label
        self._attended: set[Address] = set()
        self._outbox: deque[tuple[str, bytes, str]] = deque()
        self._posted = asyncio.Event()
        self._fault: Exception | None = None
        self._chores: list[asyncio.Task[None]] = []

    @classmethod
    async def connect(cls, location: Location) -> Self:
        """Raises NotReached, or ConfigError if trying again will not help."""
        # nats-py goes on to the next server only if one refuses, and not if it accepts and is silent.
        *others, last = random.sample(location.servers, len(location.servers))
        for server in others:
            with suppress(NotReached):
                return await cls._connect(location, server)
        return await cls._connect(location, last)

    @classmethod
    async def _connect(cls, location: Location, server: str, retries: int = 3) -> Self:
        link, options = cls(location), location.options()
        try:
            await link.nats.connect(
                server,
                **options,
                name="neuro-net",
                error_cb=link._note,
                closed_cb=link._lost,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                ping_interval=5,
            )
        except BaseException as error:
            await link.close()
            if not isinstance(error, Exception):
                raise
            fault = link._fault or error
            # NATS hangs up on a login that it refuses, and the reset can overtake its reason.
            if retries and isinstance(fault, ConnectionResetError):
                return await cls._connect(location, server, retries - 1)
            raise link._explained(fault) from None
        link.run(link._pump())
        link.run(link._beat())
        return link

    @property
    def max_payload(self) -> int:
        return self.nats.max_payload

    def run(self, chore: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        """Run it until the link closes."""
        self._chores.append(asyncio.create_task(chore))
        return self._chores[-1]

    async def attend(self, address: Address) -> None:
        """Listen for the lines of that address."""
        if address not in self._attended:
            self._attended.add(address)
            await self.nats.subscribe(reaching(address, self.id), cb=self._deliver)

    def dial(self, sender: Address, to: Address) -> Line:
        line = self.pick_up(Route(to, sender, OPEN, secrets.token_hex(12)))
        line.knock()
        return line

    def pick_up(self, there: Route) -> Line:
        line = Line(self, there)
        self.lines[line.here] = line
        if self.closed.is_set():
            line.fail(f"there is no connection to {self._label}")
        return line

    def post(self, subject: str, data: bytes, reply: str = "") -> None:
        """Calls never wait on nats-py themselves, since it can swallow their cancellation."""
        if not self.closed.is_set():
            self._outbox.append((subject, data, reply))
            self._posted.set()

    async def close(self) -> None:
        for line in list(self.lines.values()):
            line.close()
        with suppress(*FAULTS):
            async with asyncio.timeout(1):
                await self._publish()
        with suppress(*FAULTS):
            async with asyncio.timeout(1):
                await self.nats.close()
        await self._lost()
        await asyncio.gather(*self._chores, return_exceptions=True)

    async def _deliver(self, message: Msg) -> None:
        if line := self.lines.get(message.subject):
            if message.headers == _NO_RESPONDERS and not message.data:
                line.unheard()
            else:
                line.take(message.data, message.reply)

    async def _pump(self) -> None:
        while not self.closed.is_set():
            await self._posted.wait()
            self._posted.clear()
            with suppress(*FAULTS):  # A line notices the frame that is missing.
                await self._publish()

    async def _publish(self) -> None:
        while self._outbox:
            await self.nats.publish(*self._outbox.popleft())

    async def _beat(self) -> None:
        while not self.closed.is_set():
            await asyncio.sleep(BEAT_SECONDS)
            for line in list(self.lines.values()):
                line.beat()

    async def _note(self, error: Exception) -> None:
        self._fault, text = error, str(error)
        denied = [line for line in self.lines.values() if line.here.rpartition(".")[2] in text]
        for line in denied:
            line.fail(f"the permissions of NATS forbid messages to {line.peer}")
        if self._chores and not denied:
            log.warning("%s: %s", self._label, text or type(error).__name__)

    async def _lost(self) -> None:
        self.closed.set()
        for line in list(self.lines.values()):
            line.fail(f"the connection to {self._label} was lost")
        for task in self._chores:
            task.cancel()

    def _explained(self, error: Exception) -> ConfigError | NotReached:
        reason = str(error).removeprefix("nats: ") or "it does not answer"
        message = f"cannot connect to {self._label}: {reason}"
        is_wrong = isinstance(error, ssl.SSLCertVerificationError | nats.errors.SecureConnWantedError)
        if is_wrong or "authorization" in reason.lower() or not isinstance(error, FAULTS):
            return ConfigError(message)
        return NotReached(Code.UNAVAILABLE, message)
