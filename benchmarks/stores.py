"""The stores by themselves. It starts its own Postgres and Redis, where they are installed."""

import os
import runpy
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import aclosing
from pathlib import Path
from statistics import median

import pytest
import uvloop

from benchmarks.report import is_quick, table
from benchmarks.sessions import BATCH, sqlite_bytes
from neuro_net.stores import Key, Put, Store, open_store

SERVERS = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "store_servers.py"))


async def turns_cpu_ms(store: Store, name: str, count: int) -> float:
    key, began = Key("acme", "session", name), time.process_time()
    for _ in range(count):
        record = await store.get(key)
        version = await store.write(Put(key, os.urandom(500), record.version if record else 0))
        await store.write(Put(key, os.urandom(500), version, append=[os.urandom(1000)]))
    return (time.process_time() - began) * 1000 / count


async def page_ms(store: Store, owner: str | None = None) -> float:
    """The median, through the whole listing."""
    times: list[float] = []
    after = None
    while not times or after:
        started = time.perf_counter()
        _, after = await store.list("acme", "session", after=after, owner=owner)
        times.append((time.perf_counter() - started) * 1000)
    return median(times)


async def measure(url: str, size: Callable[[], int], turns: int, records: int) -> dict[str, float]:
    figures = {}
    async with aclosing(open_store(url, Path())) as store:
        await turns_cpu_ms(store, "warm", turns // 10)
        empty = size()
        for more, total in ((turns, turns), (9 * turns, 10 * turns)):
            await turns_cpu_ms(store, "long", more)
            figures[f"Size after {total:,} turns, MB"] = (size() - empty) / 1e6
        for start in range(0, records, BATCH):
            keys = {n: Key("acme", "session", str(n)) for n in range(start, start + BATCH)}
            await store.write(*(Put(key, bytes(500), owner=str(n % 100)) for n, key in keys.items()))
        return figures | {
            "CPU per turn of a new session, ms": await turns_cpu_ms(store, "new", turns),
            f"CPU per turn after {10 * turns:,}, ms": await turns_cpu_ms(store, "long", turns),
            f"A page of 100 in {records:,} records, ms": await page_ms(store),
            "The same for one owner, ms": await page_ms(store, "7"),
        }


def sqlite(*counts: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "store.db")
        return uvloop.run(measure(f"sqlite:///{file}", lambda: sqlite_bytes(file), *counts))


def postgres(*counts: int) -> dict[str, float]:
    with SERVERS["Postgres"]() as server:
        url, query = server.new_url(), "SELECT pg_database_size(current_database())"
        return uvloop.run(measure(url, lambda: server.execute(query, url)[0][0], *counts))


def redis(*counts: int) -> dict[str, float]:
    with SERVERS["Redis"]() as server:
        return uvloop.run(measure(server.new_url(), lambda: server.execute("INFO")["used_memory"], *counts))


def main() -> None:
    turns, records = (10, 500) if is_quick(__doc__) else (200, 50_000)
    columns = {}
    for name, run in {"SQLite": sqlite, "Postgres": postgres, "Redis": redis}.items():
        try:
            columns[name] = run(turns, records)
        except pytest.skip.Exception as reason:
            print(f"{name} is left out: {reason}", file=sys.stderr)
    print(
        table(["", *columns], [[row, *(each[row] for each in columns.values())] for row in columns["SQLite"]])
    )


if __name__ == "__main__":
    main()
