"""Counts that start again after a period, and that all servers share exactly: in their store, or in Redis."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, Protocol

from neuro_net.errors import Code, TurnError
from neuro_net.stores.scoped import ScopedStore

REDIS_SECONDS = 2


class Counters(Protocol):
    async def add(self, key: str, period: int, amount: int, limit: float) -> float:
        """Add, and return 0. If the count had reached the limit, return the seconds left of its period."""


class _Addition(NamedTuple):
    amount: int
    limit: float
    wait: asyncio.Future[float]


class _UnchangedError(Exception):
    """Ends an update that has nothing to write."""


class StoredCounters:
    """Additions that arrive during a key's write share its next one, so a busy key costs less for each."""

    def __init__(self, store: ScopedStore) -> None:
        self._store = store
        self._queues: dict[str, list[_Addition]] = {}
        self._writers: set[asyncio.Task[None]] = set()

    async def add(self, key: str, period: int, amount: int, limit: float) -> float:
        if key not in self._queues:
            self._queues[key] = []
            # A task of its own, since the turn that began it may be cancelled.
            writer = asyncio.create_task(self._write_all(key, period))
            self._writers.add(writer)
            writer.add_done_callback(self._writers.discard)
        addition = _Addition(amount, limit, asyncio.get_running_loop().create_future())
        self._queues[key].append(addition)
        return await addition.wait

    async def _write_all(self, key: str, period: int) -> None:
        try:
            while batch := self._queues[key]:
                self._queues[key] = []
                try:
                    for addition, wait in zip(batch, await self._write(key, period, batch), strict=True):
                        if not addition.wait.done():
                            addition.wait.set_result(wait)
                except Exception as error:
                    for addition in batch:
                        if not addition.wait.done():
                            addition.wait.set_exception(error)
        finally:
            del self._queues[key]

    async def _write(self, key: str, period: int, batch: list[_Addition]) -> list[float]:
        waits: list[float] = []

        def added(stored: Any) -> tuple[int, float]:
            now = time.time()
            count, ends_at = stored if stored and stored[1] > now else (0, now + period)
            before = count
            waits.clear()
            for amount, limit, _ in batch:
                waits.append(0 if count < limit else ends_at - now)
                count += amount if count < limit else 0
            if count == before:
                raise _UnchangedError
            return count, ends_at

        with suppress(_UnchangedError):
            await self._store.update(key, added, ttl=period)
        return waits


class RedisCounters:
    """Uses the blocking client in a thread: it is tied to no event loop, and needs no closing."""

    def __init__(self, url: str) -> None:
        from limits.errors import ConfigurationError
        from limits.storage import RedisStorage

        if not url.startswith(("redis://", "rediss://", "redis+unix://")):
            raise ValueError("storage must be a redis://, rediss:// or redis+unix:// URL")
        try:
            self._storage = RedisStorage(
                url, wrap_exceptions=True, socket_timeout=REDIS_SECONDS, socket_connect_timeout=REDIS_SECONDS
            )
        except ConfigurationError:
            raise ValueError("storage needs Redis's client: pip install 'neuro-net[redis]'") from None
        except ValueError:  # Its text may quote a password.
            raise ValueError("storage is not a valid URL") from None

    async def add(self, key: str, period: int, amount: int, limit: float) -> float:
        if await self._run(self._storage.incr, key, period, amount) - amount < limit:
            return 0
        rounding = 0.5  # Redis answers to the nearest second.
        return max(float(await self._run(self._storage.get_expiry, key)) - time.time(), 0) + rounding

    async def _run(self, method: Callable[..., Any], *args: Any) -> Any:
        from limits.errors import StorageError

        try:
            return await asyncio.to_thread(method, *args)
        except StorageError as error:
            cause = type(error.storage_error).__name__
            raise TurnError(Code.UNAVAILABLE, f"the rate limit's storage failed: {cause}") from None


redis_counters = cache(RedisCounters)
