"""Two workers against one: `python -m benchmarks.workers`.

The load generator and the model take CPU from the same machine, so the raw rate understates the workers.
The net rate is turns for each CPU second of the busiest worker: the rate once each has a core to itself.
"""

import argparse
import asyncio
import itertools
import os
import statistics
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import astuple, dataclass, replace
from time import perf_counter

import psutil

from benchmarks.interfaces import Ask
from benchmarks.servers import OURS, listening, running
from benchmarks.workloads import WORKLOADS, Model, Workload
from neuro_net.testing import ScriptedEndpoint

WARM_UP_SECONDS = 1.0
START_SECONDS = 120


@dataclass(frozen=True)
class Figures:
    raw_rate: float
    net_rate: float
    cpu_ms: float
    busiest_share: float


def cpu_seconds(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


async def all_listening(server: psutil.Popen, port: int, count: int) -> list[psutil.Process]:
    def listens(worker: psutil.Process) -> bool:
        return any(each.status == "LISTEN" and each.laddr[1] == port for each in worker.net_connections())

    async with asyncio.timeout(START_SECONDS):
        while True:
            await listening(server, port)
            if len(workers := list(filter(listens, server.children() or [server]))) == count:
                return workers
            await asyncio.sleep(0.05)


async def load(asks: Sequence[Ask], workload: Workload, model: Model, seconds: float) -> int:
    """Each connection runs one checked turn after another. Returns how many ran."""
    numbers, deadline = itertools.count(), perf_counter() + seconds

    async def talk(ask: Ask) -> None:
        while perf_counter() < deadline:
            key = f"key{next(numbers)}"
            model.verify(
                workload, key, await ask(workload, f"Please look up {key}.", {"user": f"user-{key}"})
            )

    await asyncio.gather(*map(talk, asks))
    return next(numbers)


async def trial(count: int, workload: Workload, options: argparse.Namespace) -> Figures:
    model = Model()
    server = replace(OURS[options.interface], environment={"NEURO_NET_WORKERS": str(count)})
    with ScriptedEndpoint(model, record=False) as endpoint, running(server, endpoint.url) as (process, port):
        workers = await all_listening(process, port, count)
        async with AsyncExitStack() as stack:
            asks = [
                await stack.enter_async_context(server.interface(port)) for _ in range(options.connections)
            ]
            await load(asks, workload, model, WARM_UP_SECONDS)
            before, began = [cpu_seconds(each) for each in workers], perf_counter()
            turns = await load(asks, workload, model, options.seconds)
            spent = [cpu_seconds(each) - old for each, old in zip(workers, before, strict=True)]
            seconds = perf_counter() - began
    return Figures(turns / seconds, turns / max(spent), 1000 * sum(spent) / turns, max(spent) / sum(spent))


async def compare(options: argparse.Namespace) -> None:
    workload = next(each for each in WORKLOADS if each.name == options.workload)
    trials: dict[int, list[Figures]] = {1: [], 2: []}
    for number in range(options.rounds):
        for count in sorted(trials, reverse=bool(number % 2)):  # So that a busy spell hits both alike.
            trials[count].append(await trial(count, workload, options))
    one, two = (
        Figures(*map(statistics.median, zip(*map(astuple, each), strict=True))) for each in trials.values()
    )
    print(
        "| Workers | Raw turns/s | Net turns/s | CPU a turn | Busiest worker's share |\n|---|---|---|---|---|"
    )
    for count, each in ((1, one), (2, two)):
        rates = f"{each.raw_rate:.0f} | {each.net_rate:.0f}"
        print(f"| {count} | {rates} | {each.cpu_ms:.2f} ms | {each.busiest_share:.0%} |")
    print(f"| Ratio | {two.raw_rate / one.raw_rate:.2f} | {two.net_rate / one.net_rate:.2f} | | |")
    print(f"\nMedians of {options.rounds} rounds, on {os.cpu_count()} cores.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.workers", description=__doc__)
    parser.add_argument("--workload", choices=[each.name for each in WORKLOADS], default="tree")
    parser.add_argument("--interface", choices=list(OURS), default="grpc")
    parser.add_argument("--connections", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=5.0)
    parser.add_argument("--rounds", type=int, default=3)
    asyncio.run(compare(parser.parse_args()))


if __name__ == "__main__":
    main()
