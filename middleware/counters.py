"""Counts that start again after a period, kept by the `limits` library in memory or in Redis."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol

from limits.aio.storage import MemoryStorage
from limits.errors import ConfigurationError, StorageError
from limits.storage import RedisStorage

from neuro_net.errors import Code, TurnError

SHARDS = 256
KEYS_PER_SHARD = 512
REDIS_SECONDS = 2


class Counters(Protocol):
    async def add(self, key: str, period: int, amount: int) -> int:
        """Return the new count. A key's period starts with its first addition."""

    async def seconds_left(self, key: str) -> float: ...


class MemoryCounters:
    """In shards, because a storage looks through all its keys after each addition."""

    def __init__(self) -> None:
        self._shards: dict[int, MemoryStorage] = defaultdict(MemoryStorage)

    async def add(self, key: str, period: int, amount: int) -> int:
        shard = self._shards[hash(key) % SHARDS]
        is_new = key not in shard.expirations
        count = await shard.incr(key, period, amount)
        if is_new and len(shard.expirations) > KEYS_PER_SHARD and await self._stays_full(shard):
            # To forget an older count instead would let its caller past the limit.
            await shard.clear(key)
            message = "the rate limit is counting as many callers as it can in memory; give it a storage"
            raise TurnError(Code.OVERLOADED, message)
        return count

    async def _stays_full(self, shard: MemoryStorage) -> bool:
        await asyncio.sleep(0)  # The addition has started a task that drops expired keys.
        return len(shard.expirations) > KEYS_PER_SHARD

    async def seconds_left(self, key: str) -> float:
        return await self._shards[hash(key) % SHARDS].get_expiry(key) - time.time()


class RedisCounters:
    """Uses the blocking client in a thread: it is tied to no event loop, and needs no closing."""

    def __init__(self, url: str) -> None:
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

    async def add(self, key: str, period: int, amount: int) -> int:
        return int(await self._run(self._storage.incr, key, period, amount))

    async def seconds_left(self, key: str) -> float:
        rounding = 0.5  # Redis answers to the nearest second.
        return float(await self._run(self._storage.get_expiry, key)) - time.time() + rounding

    async def _run(self, method: Callable[..., Any], *args: Any) -> Any:
        try:
            return await asyncio.to_thread(method, *args)
        except StorageError as error:
            cause = type(error.storage_error).__name__
            raise TurnError(Code.UNAVAILABLE, f"the rate limit's storage failed: {cause}") from None


redis_counters = cache(RedisCounters)
