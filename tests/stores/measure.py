"""Prints the figures in docs/stores.md, from servers of its own: python tests/stores/measure.py"""

import os
import runpy
import sqlite3
import tempfile
import time
from contextlib import aclosing, closing
from pathlib import Path
from statistics import median

import uvloop

from neuro_net.stores import Key, Put, open_store


async def turns(store, name, count):
    """Returns the milliseconds of CPU and of waiting for one turn."""
    key = Key("acme", "session", name)
    cpu, clock = time.process_time(), time.perf_counter()
    for _ in range(count):
        record = await store.get(key)
        version = await store.write(Put(key, os.urandom(500), record.version if record else 0))
        await store.write(Put(key, os.urandom(500), version, append=[os.urandom(1000)]))
    return (time.process_time() - cpu) * 1000 / count, (time.perf_counter() - clock) * 1000 / count


async def pages(store, **options):
    """Returns the median milliseconds for a page, through the whole listing."""
    times, after = [], None
    while not times or after:
        started = time.perf_counter()
        _, after = await store.list("acme", "session", after=after, **options)
        times.append((time.perf_counter() - started) * 1000)
    return median(times)


async def measure(name, url, size):
    async with aclosing(open_store(url, Path())) as store:
        await turns(store, "warm", 100)
        sizes = [size()]
        for count in (1000, 9000):
            await turns(store, "long", count)
            sizes.append(size())
        print(name, "MB after 1,000 and 10,000 turns:", *(f"{(n - sizes[0]) / 1e6:.1f}" for n in sizes[1:]))
        for start in range(0, 100_000, 500):
            keys = {n: Key("acme", "session", str(n)) for n in range(start, start + 500)}
            await store.write(*(Put(key, bytes(500), owner=str(n % 100)) for n, key in keys.items()))
        for session in ("new", "long"):
            cpu, clock = await turns(store, session, 1000)
            print(f"{name} turn on a {session} session: {cpu:.2f} ms of CPU, {clock:.2f} ms in all")
        print(f"{name} page: {await pages(store):.1f} ms, by owner {await pages(store, owner='7'):.1f} ms")


def sqlite_size(file):
    with closing(sqlite3.connect(file)) as database:
        return database.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ).fetchone()[0]


if __name__ == "__main__":
    servers = runpy.run_path(str(Path(__file__).parents[1] / "store_servers.py"))
    with tempfile.TemporaryDirectory() as folder:
        uvloop.run(
            measure("SQLite", f"sqlite:///{folder}/store.db", lambda: sqlite_size(f"{folder}/store.db"))
        )
    with servers["Postgres"]() as postgres:
        url, query = postgres.new_url(), "SELECT pg_database_size(current_database())"
        uvloop.run(measure("Postgres", url, lambda: postgres.execute(query, url)[0][0]))
    with servers["Redis"]() as redis:
        uvloop.run(measure("Redis", redis.new_url(), lambda: redis.execute("INFO")["used_memory"]))
