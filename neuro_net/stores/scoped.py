"""The `store` that tools and middleware get."""

import asyncio
import inspect
import math
import random
import time
from collections.abc import AsyncIterator, Callable, Sequence
from hashlib import sha256
from typing import Any

from neuro_net import jsonish
from neuro_net.errors import Code, TurnError
from neuro_net.stores.base import ABSENT, Conflict, Delete, Key, Put, Store, every

_ATTEMPTS = 100
_TIE = "session-tie"
"""The kind of record that names a value to delete with a session, whose conversation is its owner."""


class ScopedStore:
    """JSON values by key, shared by the callers of one network in one tenant."""

    def __init__(self, store: Store, tenant: str, network: str) -> None:
        self._store = store
        self._tenant = tenant
        # None of the server's own kinds begins like this.
        self._kind = f"scoped/{network}"

    async def get(self, key: str, default: Any = None) -> Any:
        record = await self._store.get(self._key(key))
        return jsonish.loads(record.value) if record else default

    async def put(self, key: str, value: Any, *, ttl: float | None = None, group: str = "") -> None:
        """Keep `value`, for `ttl` seconds if given. A group labels it for `items`, and is not in the key."""
        owner = _text("group", group)
        await self._store.write(Put(self._key(key), jsonish.dumps(value), None, owner, _expiry(ttl)))

    async def delete(self, key: str) -> None:
        if await self._store.get(self._key(key)):
            await self._store.write(Delete(self._key(key)))

    async def items(self, group: str | None = None) -> AsyncIterator[tuple[str, Any]]:
        """Keys and values, last written first: of one group, or of all."""
        owner = None if group is None else _text("group", group)
        async for record in every(self._store, self._tenant, self._kind, owner):
            yield record.key.id, jsonish.loads(record.value)

    async def update(
        self,
        key: str,
        function: Callable[[Any], Any],
        *,
        default: Any = None,
        ttl: float | None = None,
        group: str | None = None,
        conversation: str | None = None,
    ) -> Any:
        """Replace the value, or `default` if there is none, with `function(value)`, and return the result.

        The function runs again if another writer got in between. Expiry and group stay unless given.
        With a `conversation`, deleting that session deletes the value.
        """
        where = self._key(key)
        for attempt in range(_ATTEMPTS):
            record = await self._store.get(where)
            value = function(jsonish.loads(record.value if record else jsonish.dumps(default)))
            if inspect.isawaitable(value):
                value = await value
            version, owner, expiry = (
                (record.version, record.owner, record.expires_at) if record else (ABSENT, "", None)
            )
            owner = owner if group is None else _text("group", group)
            expiry = expiry if ttl is None else _expiry(ttl)
            puts = [Put(where, jsonish.dumps(value), version, owner, expiry)]
            if conversation:
                tie = Key(self._tenant, _TIE, sha256(jsonish.dumps([conversation, *where])).hexdigest())
                puts.append(Put(tie, jsonish.dumps([*where]), None, conversation, expiry))
            try:
                await self._store.write(*puts)
            except Conflict:
                await asyncio.sleep(random.uniform(0, min(0.002 * 2**attempt, 0.25)))
            else:
                return value
        raise TurnError(Code.OVERLOADED, "Too many callers are updating one stored value at once.")

    def _key(self, key: str) -> Key:
        return Key(self._tenant, self._kind, _text("key", key))


async def delete_values_of(store: Store, tenant: str, conversations: Sequence[str]) -> None:
    """For sessions that have been deleted."""
    if conversations[1:] and not (await store.list(tenant, _TIE, limit=1))[0]:  # One read, in place of many.
        return
    for conversation in conversations:
        while ties := (await store.list(tenant, _TIE, owner=conversation))[0]:
            keys = [key for each in ties for key in (each.key, Key(*jsonish.loads(each.value)))]
            await store.write(*map(Delete, keys))


def _text(role: str, name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"A {role} in the store must be a string, not {type(name).__name__}.")
    return name


def _expiry(ttl: float | None) -> float | None:
    if ttl is None:
        return None
    if not 0 < ttl < math.inf:
        raise ValueError("ttl must be a positive number of seconds, or None.")
    return time.time() + ttl
