"""Gives a session to one turn at a time, across processes."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from neuro_net.errors import Code, TurnError
from neuro_net.events import Overlap
from neuro_net.service.leases import Leases, Stop, Ticket
from neuro_net.service.naming import id_in
from neuro_net.service.sessions.records import Head, Records, Stored
from neuro_net.service.signals import Signals
from neuro_net.stores.base import ABSENT, Conflict, Delete, Key, Put

MAX_QUEUED = 100
_GIVEN_UP = "the turn lost its session, which was deleted, or passed on when this server seemed dead"

Write = Callable[..., Awaitable[int]]


class Holds:
    def __init__(self, records: Records, leases: Leases) -> None:
        self.records = records
        self.leases = leases
        self.signals = Signals()

    @asynccontextmanager
    async def hold(
        self, key: Key, network: str, overlap: Overlap, stop: Stop, is_recorded: bool
    ) -> AsyncIterator["Hold"]:
        """Wait for the session, which is made if it is new. `stop` cancels the caller's turn."""
        watch = self.signals.watch(key)
        with self.leases.ticket(key.tenant, stop) as ticket:
            hold = Hold(self, key, ticket)
            try:
                async with watch.topic.line:
                    await hold.join(network, overlap, is_recorded)
                news = True
                while hold.stored.head.queue[0] != ticket:
                    await watch.wait(news=news)
                    news = await hold.advance()
                yield hold
            finally:
                # If this fails, the next turn finds the ticket dead.
                with suppress(TurnError):
                    await hold.leave(watch.topic.line)


class Hold:
    """One turn's place in a session's queue. Every write expects a version that had its ticket in it."""

    stored: Stored

    def __init__(self, holds: Holds, key: Key, ticket: Ticket) -> None:
        self._records, self._leases, self._signals = holds.records, holds.leases, holds.signals
        self._key = key
        self._ticket = ticket
        self._may_be_queued = False

    async def join(self, network: str, overlap: Overlap, is_recorded: bool) -> None:
        while True:
            self.stored = await self._records.read(self._key) or _new(self._key, network)
            head, orders = await self._without_dead(self.stored.head)
            self._check_entry(head, network, overlap)
            if overlap == "replace":
                orders += self._stop_orders(head.queue, "a newer turn on the session replaced this one")
            self._may_be_queued = True
            head = replace(head, has_requests=True) if is_recorded else head
            with suppress(Conflict):
                await self._write(replace(head, queue=(*head.queue, self._ticket)), orders)
                break
        if orders:
            await self._leases.obey(self._key.tenant)

    async def advance(self) -> bool:
        """Look at the queue again. Returns whether it has moved."""
        before = self.stored.head.queue[0]
        while True:
            await self._reread()
            head, orders = await self._without_dead(self.stored.head)
            with suppress(Conflict):
                if orders:
                    await self._write(head, orders)
                return head.queue[0] != before

    async def save(
        self,
        others: Sequence[Put | Delete],
        append: tuple[bytes, ...],
        *,
        leaving: bool,
        write: Write | None = None,
        **changes: Any,
    ) -> None:
        """Change the head's fields and other records, unless the session has passed to another turn."""
        while True:
            head = replace(self.stored.head, **changes)
            try:
                await self._write(self._without_me(head) if leaving else head, others, append, write)
            except Conflict:
                await self._reread()
            else:
                self._may_be_queued = not leaving
                return

    async def leave(self, line: asyncio.Lock) -> None:
        """In line, or each of many that leave at once would write again for every other."""
        if self._may_be_queued:
            async with line:
                await self._leave()

    async def _leave(self) -> None:
        while self._may_be_queued:
            await self._reread()
            head = self._without_me(self.stored.head)
            with suppress(Conflict):
                if head.turns or head.queue or head.interrupted:
                    await self._write(head)
                else:  # Its first turn failed.
                    await self._records.store.write(Delete(self._key, self.stored.version))
                self._may_be_queued = False

    def _check_entry(self, head: Head, network: str, overlap: Overlap) -> None:
        name = f"the session '{id_in(self._key)}'"
        if head.network != network:
            raise TurnError(Code.INVALID_REQUEST, f"{name} is with the network '{head.network}'")
        if head.queue and overlap == "reject":
            raise TurnError(Code.BUSY, f"{name} is running another turn", retry_after=1)
        if len(head.queue) > MAX_QUEUED and overlap == "queue":
            raise TurnError(Code.OVERLOADED, f"{MAX_QUEUED} turns already wait for {name}", retry_after=1)

    async def _without_dead(self, head: Head) -> tuple[Head, list[Put]]:
        """Take dead turns off the front, with orders to stop in case they only seem so."""
        dead = 0
        while head.queue[dead:] and not await self._leases.is_alive(self._key.tenant, head.queue[dead]):
            dead += 1
        if not dead:
            return head, []
        orders = self._stop_orders(head.queue[:dead], _GIVEN_UP)
        return replace(head, queue=head.queue[dead:], interrupted=True), orders

    def _stop_orders(self, tickets: Sequence[Ticket], reason: str) -> list[Put]:
        return [self._leases.stop_order(self._key.tenant, each, reason) for each in tickets]

    def _without_me(self, head: Head) -> Head:
        return replace(head, queue=tuple(each for each in head.queue if each != self._ticket))

    async def _reread(self) -> None:
        stored = await self._records.read(self._key)
        if stored is None or self._ticket not in stored.head.queue:
            raise TurnError(Code.INTERRUPTED, _GIVEN_UP)
        self.stored = stored

    async def _write(
        self,
        head: Head,
        others: Sequence[Put | Delete] = (),
        append: tuple[bytes, ...] = (),
        write: Write | None = None,
    ) -> None:
        put = self._records.put(self.stored, head, append)
        version = await (write or self._records.store.write)(put, *others)
        moved = head.queue[:1] != self.stored.head.queue[:1] and bool(self.stored.head.queue)
        self.stored = Stored(self._key, head, version, self.stored.log_length + len(append))
        if moved:
            self._signals.send(self._key)


def _new(key: Key, network: str) -> Stored:
    now = time.time()
    return Stored(key, Head(secrets.token_hex(16), network, now, now), ABSENT, 0)
