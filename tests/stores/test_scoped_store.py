import asyncio
import time

import pytest

from neuro_net.stores import Key, Put
from neuro_net.stores.scoped import ScopedStore


async def everything(scoped, group=None):
    return {key: value async for key, value in scoped.items(group)}


async def test_values_and_groups(store):
    scoped = ScopedStore(store, "acme", "desk")
    await scoped.put("none", None)
    for number in range(120):
        await scoped.put(str(number), {"exact": [2**70 + number, "\0é"]}, group="ann")
    await scoped.delete("0")
    await scoped.delete("0")
    assert (await scoped.get("none", "default"), await scoped.get("0", "default")) == (None, "default")
    assert await everything(scoped, "ann") == {str(n): {"exact": [2**70 + n, "\0é"]} for n in range(1, 120)}
    assert await everything(scoped, "") == {"none": None}
    assert len(await everything(scoped)) == 120


async def test_scopes_are_apart(store):
    await store.write(Put(Key("acme", "session", "key"), b"1"))
    places = [
        ("acme", "session"),
        ("acme", "a/b"),
        ("acme", "a"),
        ("other", "a"),
        ("acme/a", "b"),
        ("acme", ""),
    ]
    for place in places:
        scoped = ScopedStore(store, *place)
        assert (await scoped.get("key"), await everything(scoped)) == (None, {})
        await scoped.put("key", place)
    assert (await store.get(Key("acme", "session", "key"))).value == b"1"


async def test_concurrent_updates_all_count(store):
    scoped = ScopedStore(store, "acme", "desk")

    async def increment(count):
        await asyncio.sleep(0)
        return count + 1

    counts = await asyncio.gather(*(scoped.update("count", increment, default=0) for _ in range(50)))
    assert sorted(counts) == list(range(1, 51))


async def test_an_update_keeps_group_and_expiry(connect, monkeypatch):
    scoped = ScopedStore(await connect("memory"), "acme", "desk")
    await scoped.put("key", 1, ttl=60, group="ann")
    await scoped.update("key", lambda value: value + 1)
    assert await everything(scoped, "ann") == {"key": 2}
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert await scoped.get("key") is None


async def test_bad_arguments(connect):
    scoped = ScopedStore(await connect("memory"), "acme", "desk")
    with pytest.raises(TypeError, match="must be a string"):
        await scoped.get(1)
    with pytest.raises(ValueError, match="ttl"):
        await scoped.put("key", 1, ttl=0)
