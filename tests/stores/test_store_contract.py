import asyncio
import itertools
import random
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from neuro_net.errors import Code, TurnError
from neuro_net.stores import ABSENT, Conflict, Delete, Key, Put

A, B = Key("acme", "session", "a"), Key("acme", "session", "b")
AWKWARD = [
    "",
    "a",
    "A",
    "a ",
    "\0",
    "%00",
    "%",
    "a:",
    ":a",
    "1:a",
    "'; --\"\\",
    "é😀",
    "\ud800",
    "*\n",
    "語" * 4096,
]


async def listed(store, tenant="acme", kind="session", **options):
    found, after = [], None
    while True:
        records, after = await store.list(tenant, kind, after=after, **options)
        found += records
        if after is None:
            return found


async def test_a_record_comes_back_as_written(store):
    assert (await store.get(A), await store.log(A)) == (None, [])
    value, expiry = bytes(range(256)), time.time() + 100.123456
    version = await store.write(Put(A, value, owner="ann", expires_at=expiry, append=[b"", b"\0\xff"]))
    record = await store.get(A)
    assert (record.key, record.value, record.version) == (A, value, version)
    assert (record.owner, record.expires_at, record.log_length) == ("ann", expiry, 2)
    assert record.updated_at == pytest.approx(time.time(), abs=60)
    assert [await store.log(A, start) for start in (0, 1, 2, 2**70)] == [
        [b"", b"\0\xff"],
        [b"\0\xff"],
        [],
        [],
    ]


async def test_a_conflict_writes_nothing(store):
    version = await store.write(Put(B, b"old", ABSENT))
    for stale in (Put(B, b"new", ABSENT), Put(B, b"new", version + 1), Delete(B, version + 1)):
        with pytest.raises(Conflict):
            await store.write(Put(A, b"new", append=[b"entry"]), stale)
    assert (await store.get(A), await store.log(A), (await store.get(B)).value) == (None, [], b"old")


@pytest.mark.parametrize("end", [Delete(A), Put(A, b"", expires_at=1.0)], ids=["deleted", "expired"])
async def test_a_record_made_again_inherits_nothing(store, end):
    old = await store.write(Put(A, b"old", owner="ann", append=[b"old"]))
    await store.write(end)
    assert (await store.get(A), await store.log(A), await listed(store)) == (None, [], [])
    await store.write(Put(A, b"new", ABSENT, append=[b"new"]))
    assert (await store.log(A), await listed(store, owner="ann")) == ([b"new"], [])
    with pytest.raises(Conflict):
        await store.write(Delete(A, old))


async def test_a_sweep_takes_the_expired_records_of_every_tenant(store):
    for tenant in ("acme", "other"):
        await store.write(
            Put(Key(tenant, "session", "kept"), b"", expires_at=time.time() + 100, append=[b"x"])
        )
        await store.write(*(Put(Key(tenant, "session", str(n)), b"", expires_at=1.0) for n in range(250)))
    assert [record.key.id for record in await listed(store)] == ["kept"]
    assert (await store.sweep(), await store.sweep()) == (500, 0)
    assert await store.log(Key("other", "session", "kept")) == [b"x"]


@pytest.mark.parametrize("limit", [1, 128, 300, 1000])
async def test_pages_run_from_the_last_written(store, limit):
    await store.write(*(Put(A._replace(id=str(n)), b"", owner=str(n % 2)) for n in range(300)))
    await store.write(Put(A._replace(id="7"), b"", owner="0"))
    expected = [7, *(n for n in reversed(range(300)) if n != 7)]
    assert [int(record.key.id) for record in await listed(store, limit=limit)] == expected
    odd = await listed(store, owner="1", limit=limit)
    assert [int(record.key.id) for record in odd] == [n for n in expected[1:] if n % 2]


async def test_any_text_is_a_name_of_its_own(store):
    keys = {Key(*names) for name in AWKWARD for names in itertools.permutations([name, "", "a"])}
    for key in keys:
        await store.write(Put(key, ascii(key).encode(), ABSENT, owner=key.id))
    for key in keys:
        record = await store.get(key)
        assert (record.key, record.value, record.owner) == (key, ascii(key).encode(), key.id)
        assert await listed(store, key.tenant, key.kind, owner=key.id) == [record]


async def test_large_writes(store):
    value, entries = random.Random(0).randbytes(5 << 20), [b"%d" % n for n in range(10_000)]
    await store.write(Put(A, value, append=entries))
    assert ((await store.get(A)).value, await store.log(A)) == (value, entries)


async def test_bad_input_is_refused(store):
    long = "x" * 4097
    for call, code in [
        (store.get(A._replace(id=long)), Code.TOO_LARGE),
        (store.write(Put(A, b"", owner=long)), Code.TOO_LARGE),
        (store.write(Put(A, b"x", append=[bytes(1 << 20)] * 64)), Code.TOO_LARGE),
        (store.list("acme", long), Code.TOO_LARGE),
        (store.list("acme", "session", after="' OR 1"), Code.INVALID_REQUEST),
        (store.list("acme", "session", limit=0), Code.INVALID_REQUEST),
    ]:
        with pytest.raises(TurnError) as raised:
            await call
        assert raised.value.code == code
    for second, complaint in [
        (Put(B._replace(tenant="other"), b""), "tenant"),
        (Delete(A), "once"),
        (Put(B, b"", expires_at=float("nan")), "finite"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            await store.write(Put(A, b""), second)
    with pytest.raises(TypeError, match="bytes"):
        await store.write(Put(A, b""), Put(B, "text"))
    assert await listed(store) == []


async def test_a_cancelled_write_is_all_or_nothing_and_settled(store):
    rng = random.Random(1)
    await store.check()
    for _ in range(60):
        task = asyncio.create_task(
            store.write(Put(A, b"", append=[b"1", b"2"]), Put(B, b"", append=[b"1", b"2"]))
        )
        await asyncio.sleep(rng.choice([0, 0, 0.001, 0.002]))
        task.cancel()
        await asyncio.wait([task])
        assert await store.log(A) == await store.log(B)
    assert await store.log(A)


def random_change(rng, key):
    expect = rng.choice([None, "absent", "current", "current", "wrong"])
    if rng.random() < 0.2:
        return Delete(key, expect)
    entries = [rng.randbytes(3) for _ in range(rng.randrange(3))]
    expiry = rng.choice([None, None, 1.5, 1e11])
    return Put(key, rng.randbytes(rng.randrange(4)), expect, rng.choice(["", "ann"]), expiry, entries)


async def apply(store, changes):
    async def resolve(change):
        record = await store.get(change.key)
        versions = {None: None, "absent": ABSENT, "wrong": 1, "current": record.version if record else ABSENT}
        return replace(change, expect=versions[change.expect])

    try:
        return await store.write(*[await resolve(change) for change in changes]) > 0
    except Conflict:
        return False


async def view(store, key, owner):
    records = [await store.get(key), *await listed(store, key.tenant, key.kind, owner=owner, limit=2)]
    return await store.log(key), [record and replace(record, version=0, updated_at=0) for record in records]


@pytest.mark.parametrize("seed", range(3))
async def test_it_behaves_as_the_memory_store_does(durable_store_url, connect, seed):
    rng, store, model = random.Random(seed), await connect(durable_store_url), await connect("memory")
    for _ in range(200):
        tenant = rng.choice(["", "acme"])
        keys = [Key(tenant, kind, name) for kind in "kl" for name in "abcd"]
        changes = [random_change(rng, key) for key in rng.sample(keys, rng.randrange(4))]
        assert await apply(store, changes) == await apply(model, changes)
        key, owner = rng.choice(keys), rng.choice([None, "", "ann"])
        assert await view(store, key, owner) == await view(model, key, owner)
        if rng.random() < 0.1:
            assert await store.sweep() == await model.sweep()


RACER = """
import asyncio, pathlib, sys
from neuro_net.stores import *
import neuro_net.stores.sql

async def count(store, keys):
    while True:
        record = await store.get(keys[0])
        version, value = (record.version, int(record.value)) if record else (ABSENT, 0)
        puts = [Put(key, b"%d" % (value + 1), version, append=[b"%d" % value]) for key in keys]
        try:
            return await store.write(*puts)
        except Conflict:
            pass

async def main():
    store, keys = open_store(sys.argv[1], pathlib.Path()), [Key("acme", "session", name) for name in "ab"]
    print(flush=True)
    sys.stdin.read()
    for _ in range(15):
        await asyncio.gather(count(store, keys), count(store, keys[::-1]))
    await store.aclose()

asyncio.run(main())
"""


def race(url):
    command = [sys.executable, "-P", "-c", RACER, url]
    racers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(4)]
    for racer in racers:
        with racer.stdout:
            racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    return [racer.wait(120) for racer in racers]


async def test_processes_that_start_together_and_race_lose_no_update(durable_store_url, connect):
    assert await asyncio.to_thread(race, durable_store_url) == [0] * 4
    store = await connect(durable_store_url)
    assert await store.log(A) == await store.log(B) == [b"%d" % n for n in range(120)]
