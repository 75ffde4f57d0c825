"""What a replica needs for each kind of turn. It starts its own Postgres and Redis, if installed."""

import asyncio
import os
import sys
import tempfile
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
import pytest

from benchmarks.report import Row, is_quick, table
from benchmarks.servers import OURS, PROJECT, running
from benchmarks.stores import SERVERS
from benchmarks.workers import all_listening, cpu_seconds
from neuro_net import Client, Network
from neuro_net.stores.threaded import ThreadedStore
from neuro_net.testing import Reply, ScriptedEndpoint

LIMIT = "middleware = [{ class = neuro_net.middleware.RateLimitMiddleware, args { turns = 1000000 } }]"


@dataclass(frozen=True)
class Kind:
    name: str
    options: Callable[[object], Any] = lambda caller: {}
    is_limited: bool = False


KINDS = (
    Kind("Stateless"),
    Kind("Stateless, under a rate limit", is_limited=True),
    Kind("On a session", lambda caller: {"session_id": f"s{caller}"}),
    Kind(
        "With a request id too", lambda caller: {"session_id": f"r{caller}", "request_id": uuid.uuid4().hex}
    ),
)


@dataclass(frozen=True)
class Bench:
    endpoint: ScriptedEndpoint
    folder: Path
    callers: int
    turns_each: int
    in_flight: int

    def settings(self, kind: Kind, store: str) -> dict[str, Any]:
        return {
            "store": store,
            **({"middleware": str(self.folder / "limit.hocon")} if kind.is_limited else {}),
        }

    @asynccontextmanager
    async def served(self, **settings: Any) -> AsyncIterator[tuple[psutil.Popen, Client]]:
        environment = {f"NEURO_NET_{name.upper()}": str(value) for name, value in settings.items()}
        server = replace(OURS["grpc"], environment=environment | {"NEURO_NET_SECRET_KEY": "key"})
        with running(server, self.endpoint.url) as (process, port):
            await all_listening(process, port, settings.get("workers", 1))
            async with Client(f"127.0.0.1:{port}") as client:
                yield process, client

    async def operations(self, kind: Kind) -> Row:
        """The store's reads and writes in one turn."""
        counts, run = Counter[bool](), ThreadedStore._run

        def counted(store: Any, threads: Any, *args: Any, **kwargs: Any) -> Any:
            counts[threads is store._writers] += 1
            return run(store, threads, *args, **kwargs)

        settings = self.settings(kind, f"sqlite:///{self.folder}/counted.db")
        async with Network.load(PROJECT / "registries", network="single", **settings) as network:
            await network.chat("Hello", **kind.options(0))
            with patch.object(ThreadedStore, "_run", counted):
                for _ in range(self.turns_each):
                    await network.chat("Hello", **kind.options(0))
        return [round(counts[is_write] / self.turns_each) for is_write in (False, True)]

    async def cpu_ms(self, kind: Kind, store: str) -> float:
        async def talk(caller: object) -> None:
            for _ in range(self.turns_each):
                await client.chat("single", "Hello", **kind.options(caller))

        async with self.served(**self.settings(kind, store)) as (process, client):
            await talk("warm")
            before = cpu_seconds(process)
            await asyncio.gather(*map(talk, range(self.callers)))
            return 1000 * (cpu_seconds(process) - before) / (self.callers * self.turns_each)

    async def costs(self) -> dict[str, list[float]]:
        columns = {"SQLite": [await self.cpu_ms(kind, f"sqlite:///{self.folder}/store.db") for kind in KINDS]}
        for name in ("Postgres", "Redis"):
            try:
                with SERVERS[name]() as server:
                    columns[name] = [await self.cpu_ms(kind, server.new_url()) for kind in KINDS]
            except pytest.skip.Exception as reason:
                print(f"{name} is left out: {reason}", file=sys.stderr)
        return columns

    async def memory(self) -> list[Row]:
        async with self.served(workers=2) as (process, _):
            supervisor = process.memory_info().rss
        async with self.served() as (process, client):
            await client.chat("single", "Hello")
            idle = peak = process.memory_info().rss
            self.endpoint.script = lambda _: Reply("Hello", delay=self.in_flight / 200)
            turns = asyncio.gather(*(client.chat("single", "Hello") for _ in range(self.in_flight)))
            while not (await asyncio.wait([turns], timeout=0.1))[0]:
                peak = max(peak, process.memory_info().rss)
            await turns
        return [
            ["A server or worker, after one turn", idle / 1e6],
            [f"Each turn in flight, of {self.in_flight:,}", (peak - idle) / self.in_flight / 1e6],
            ["The workers' supervisor", supervisor / 1e6],
        ]

    async def tables(self) -> str:
        costs = await self.costs()
        header = ["Turn", "Store reads", "Store writes", *(f"CPU on {name}, ms" for name in costs)]
        rows: list[Row] = [
            [kind.name, *await self.operations(kind), *(each[at] for each in costs.values())]
            for at, kind in enumerate(KINDS)
        ]
        return f"{table(header, rows)}\n\n{table(['Memory', 'MB'], await self.memory())}"


def main() -> None:
    sizes = (2, 2, 10) if is_quick(__doc__) else (32, 20, 1000)
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedEndpoint(lambda _: "Hello", record=False) as endpoint,
    ):
        Path(folder, "limit.hocon").write_text(LIMIT)
        os.environ.update(OPENAI_BASE_URL=endpoint.url, OPENAI_API_KEY="benchmark")
        print(asyncio.run(Bench(endpoint, Path(folder), *sizes).tables()))


if __name__ == "__main__":
    main()
