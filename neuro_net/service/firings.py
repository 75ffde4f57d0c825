"""Decides, through the store, which server runs each firing of a schedule."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from enum import Enum, auto

from neuro_net import jsonish
from neuro_net.errors import TurnError
from neuro_net.service.leases import Leases, Ticket
from neuro_net.stores.base import ABSENT, SERVER, Conflict, Key, Put, Store

PATIENCE_SECONDS = 60.0
"""How long a firing waits for a store that is away."""
_RETRY_SECONDS = 1.0
_KEPT_SECONDS = 30 * 86_400


class Claim(Enum):
    OURS = auto()
    TAKEN = auto()
    """Another server has this firing, or a later one."""
    BUSY = auto()
    """An earlier firing is still running."""


class Firings:
    """A job's record holds the time of its last firing, and that firing's ticket while it runs."""

    def __init__(self, store: Store, leases: Leases) -> None:
        self._store = store
        self._leases = leases

    @asynccontextmanager
    async def claim(self, job: str, due: float) -> AsyncIterator[Claim]:
        """If the firing is ours, no other starts during the block. Raises TurnError without a store."""
        key = Key(SERVER, "firing", job)
        with self._leases.ticket(SERVER, lambda *_: None) as ticket:
            claim, version = await self._insist(key, due, ticket)
            try:
                yield claim
            finally:
                if claim is Claim.OURS:
                    with suppress(Conflict, TurnError):  # The ticket then lapses by itself.
                        await self._write(key, due, None, version)

    async def _insist(self, key: Key, due: float, ticket: Ticket) -> tuple[Claim, int]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return await self._try(key, due, ticket)
            except Conflict:
                continue
            except TurnError:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)

    async def _try(self, key: Key, due: float, ticket: Ticket) -> tuple[Claim, int]:
        version = ABSENT
        if record := await self._store.get(key):
            last, version = jsonish.loads(record.value), record.version
            holder = last["ticket"] and Ticket(**last["ticket"])
            if holder == ticket:  # An earlier try was saved, though it went unanswered.
                return Claim.OURS, version
            if last["due"] >= due:
                return Claim.TAKEN, version
            if holder and await self._leases.is_alive(SERVER, holder):
                return Claim.BUSY, version
        return Claim.OURS, await self._write(key, due, ticket, version)

    async def _write(self, key: Key, due: float, ticket: Ticket | None, version: int) -> int:
        value = jsonish.dumps({"due": due, "ticket": ticket and asdict(ticket)})
        return await self._store.write(Put(key, value, version, expires_at=time.time() + _KEPT_SECONDS))
