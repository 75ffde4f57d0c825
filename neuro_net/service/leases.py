"""Tells whether a turn still runs, in this process or in any other that shares the store."""

import asyncio
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from neuro_net.errors import Code, TurnError
from neuro_net.stores.base import Key, Put, Store, every

LEASE_SECONDS = 10.0
TICK_SECONDS = 0.25

Stop = Callable[[Code, str], None]

_running_here: set[str] = set()
"""The ids of this process's tickets, whichever of its services holds them."""


@dataclass(frozen=True, slots=True)
class Ticket:
    """Stands for a running turn in the records that it holds."""

    id: str
    service: str
    machine: str
    pid: int
    issued_at: float
    """It counts as alive for one lease from then, so a short turn needs no heartbeat."""


class Leases:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._service = secrets.token_hex(8)
        self._held: dict[str, dict[str, tuple[Ticket, Stop]]] = {}
        """By tenant and id, oldest first."""
        self._keepers: dict[str, asyncio.Task[None]] = {}

    @contextmanager
    def ticket(self, tenant: str, stop: Stop) -> Iterator[Ticket]:
        """The ticket is alive for the length of the block."""
        ticket = Ticket(secrets.token_hex(8), self._service, _machine(), os.getpid(), time.time())
        held = self._held.setdefault(tenant, {})
        held[ticket.id] = ticket, stop
        _running_here.add(ticket.id)
        if tenant not in self._keepers:
            self._keepers[tenant] = asyncio.create_task(self._keep(tenant))
        try:
            yield ticket
        finally:
            _running_here.remove(ticket.id)
            del held[ticket.id]

    async def is_alive(self, tenant: str, ticket: Ticket) -> bool:
        if ticket.id in _running_here:
            return True
        if ticket.service == self._service or _is_known_dead(ticket):
            return False
        if time.time() < ticket.issued_at + LEASE_SECONDS:
            return True
        lease = await self._store.get(Key(tenant, "lease", ticket.service))
        return lease is not None and ticket.id.encode() in lease.value.split()

    def stop_order(self, tenant: str, ticket: Ticket, reason: str) -> Put:
        """Once this is written, the ticket's process cancels its turn."""
        key, expires_at = Key(tenant, "stop", ticket.id), time.time() + 6 * LEASE_SECONDS
        return Put(key, reason.encode(), owner=ticket.service, expires_at=expires_at)

    async def obey(self, tenant: str) -> None:
        """Carry out the stop orders for this service's turns."""
        async for order in every(self._store, tenant, "stop", self._service):
            if held := self._held.get(tenant, {}).get(order.key.id):
                held[1](Code.CANCELLED, order.value.decode(errors="replace"))

    async def aclose(self) -> None:
        for task in self._keepers.values():
            task.cancel()
        await asyncio.gather(*self._keepers.values(), return_exceptions=True)

    async def _keep(self, tenant: str) -> None:
        """One heartbeat vouches for all of a tenant's turns."""
        held, renewed_at = self._held[tenant], 0.0
        while held:
            await asyncio.sleep(TICK_SECONDS)
            now = time.time()
            oldest = next((ticket.issued_at for ticket, _ in held.values()), now)
            with suppress(TurnError):  # The store has logged it, and the next tick tries again.
                if now > max(oldest, renewed_at) + LEASE_SECONDS / 4:
                    key, ids = Key(tenant, "lease", self._service), " ".join(held).encode()
                    await self._store.write(Put(key, ids, expires_at=now + LEASE_SECONDS))
                    renewed_at = now
                if held:
                    await self.obey(tenant)
        del self._keepers[tenant], self._held[tenant]


def _is_known_dead(ticket: Ticket) -> bool:
    if not ticket.machine or ticket.machine != _machine():
        return False
    try:
        os.kill(ticket.pid, 0)  # Sends nothing.
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return ticket.pid == os.getpid()  # A container's server has the same id after each restart.


@cache
def _machine() -> str:
    """Names the space in which process ids mean the same. Only Linux tells."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        return ""
