"""Prints the sizing figures of docs/deployment.md: `PYTHONPATH=.:tests python tests/replicas/measure.py`."""

import asyncio
import tempfile
import uuid
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from store_servers import Postgres, Redis

from benchmarks.servers import OURS, PROJECT, running
from benchmarks.workers import all_listening, cpu_seconds
from neuro_net import Client, Network
from neuro_net.stores.threaded import ThreadedStore
from neuro_net.testing import Reply, ScriptedEndpoint

TURNS, CALLERS, BURST = 640, 32, 1000
LIMIT = "middleware = [{ class = neuro_net.middleware.RateLimitMiddleware, args { turns = 1000000 } }]"
KINDS = {
    "Stateless": lambda caller: {},
    "On a session": lambda caller: {"session_id": f"plain-{caller}"},
    "With a request id too": lambda caller: {"session_id": f"kept-{caller}", "request_id": uuid.uuid4().hex},
}


async def cpu_ms(process, client, options, callers):
    async def talk(caller, turns):
        for _ in range(turns):
            await client.chat("single", "Hello", **options(f"{callers}-{caller}"))

    await talk("warm", 20)
    before = cpu_seconds(process)
    await asyncio.gather(*(talk(caller, TURNS // callers) for caller in range(callers)))
    return 1000 * (cpu_seconds(process) - before) / TURNS


async def served(stack, endpoint, **settings):
    environment = {f"NEURO_NET_{name.upper()}": str(value) for name, value in settings.items()}
    server = replace(OURS["grpc"], environment=environment | {"NEURO_NET_SECRET_KEY": "key"})
    process, port = stack.enter_context(running(server, endpoint.url))
    await all_listening(process, port, settings.get("workers", 1))
    return process, await stack.enter_async_context(Client(f"127.0.0.1:{port}"))


async def costs(endpoint, name, url, port, limit):
    async with AsyncExitStack() as stack:
        process, client = await served(stack, endpoint, store=url)
        for kind, options in KINDS.items():
            print(f"{name}, {kind}: {await cpu_ms(process, client, options, CALLERS):.2f} ms")
        links = sum(each.raddr[1:] == (port,) for each in process.net_connections())
        print(f"{name}: {links} connections, {process.memory_info().rss / 1e6:.0f} MB")
        print(f"{name}, one caller: {await cpu_ms(process, client, KINDS['Stateless'], 1):.2f} ms")
        process, client = await served(stack, endpoint, store=url, middleware=limit)
        for callers in (CALLERS, 1):
            figure = await cpu_ms(process, client, KINDS["Stateless"], callers)
            print(f"{name}, rate limit, {callers} callers: {figure:.2f} ms")


async def memory(endpoint):
    async with AsyncExitStack() as stack:
        supervisor, _ = await served(stack, endpoint, workers=2)
        print(f"Supervisor: {supervisor.memory_info().rss / 1e6:.0f} MB")
        process, client = await served(stack, endpoint)
        await client.chat("single", "Hello")
        idle = peak = process.memory_info().rss
        endpoint.script = lambda _: Reply("Hello", delay=8)
        turns = asyncio.gather(*(client.chat("single", "Hello") for _ in range(BURST)))
        while not (await asyncio.wait([turns], timeout=0.1))[0]:
            peak = max(peak, process.memory_info().rss)
        await turns
        print(f"Idle: {idle / 1e6:.0f} MB; a turn in flight: {(peak - idle) / BURST / 1e3:.0f} kB")


async def operations(url, limit):
    counts, run = Counter(), ThreadedStore._run

    def counted(store, threads, *args, **kwargs):
        counts["writes" if threads is store._writers else "reads"] += 1
        return run(store, threads, *args, **kwargs)

    cases = [(*each, None) for each in KINDS.items()] + [("Rate limit", KINDS["Stateless"], str(limit))]
    for kind, options, middleware in cases:
        async with Network.load(
            PROJECT / "registries", network="single", store=url, middleware=middleware
        ) as network:
            await network.chat("Hello", **options(0))
            counts.clear()
            with patch.object(ThreadedStore, "_run", counted):
                for _ in range(50):
                    await network.chat("Hello", **options(0))
        print(kind, {name: count / 50 for name, count in counts.items()})


async def main(folder):
    limit = folder / "limit.hocon"
    limit.write_text(LIMIT)
    with (
        ScriptedEndpoint(lambda _: "Hello", record=False) as endpoint,
        Postgres() as postgres,
        Redis() as redis,
    ):
        with patch.dict("os.environ", OPENAI_BASE_URL=endpoint.url, OPENAI_API_KEY="none"):
            await operations(f"sqlite:///{folder}/counted.db", limit)
        await costs(endpoint, "SQLite", f"sqlite:///{folder}/store.db", None, limit)
        await costs(endpoint, "Postgres", postgres.new_url(), postgres.port, limit)
        await costs(endpoint, "Redis", redis.new_url(), redis.port, limit)
        await memory(endpoint)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
