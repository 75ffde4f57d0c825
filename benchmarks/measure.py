"""Measures a server in another process."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass
from time import perf_counter

import psutil

from benchmarks.interfaces import Ask
from benchmarks.servers import Server, listening, running
from benchmarks.workloads import Model, Workload
from neuro_net.testing import ScriptedEndpoint
from neuro_net.testing.script import Script

WARM_UP_TURNS = 3

TimedTurn = Callable[[], Coroutine[None, None, float]]


@dataclass(frozen=True)
class Started:
    process: psutil.Process
    port: int
    at: float


@asynccontextmanager
async def started(server: Server, model: Script, *other_ports: int) -> AsyncIterator[Started]:
    with ScriptedEndpoint(model, record=False) as endpoint, running(server, endpoint.url) as (process, port):
        at = perf_counter()
        for each in (port, *other_ports):
            await listening(process, each)
        yield Started(process, port, at)


def checked(ask: Ask, workload: Workload, model: Model) -> TimedTurn:
    """A turn that fails on a wrong answer, and returns its seconds."""
    numbers = itertools.count()

    async def turn() -> float:
        key, began = f"key{next(numbers)}", perf_counter()
        answer = await ask(workload, f"Please look up {key}.", {"user": f"user-{key}"})
        model.verify(workload, key, answer)
        return perf_counter() - began

    return turn


async def cpu_ms(
    process: psutil.Process,
    turn: Callable[[], Coroutine[None, None, object]],
    seconds: float,
    warm_up: int = WARM_UP_TURNS,
) -> float:
    """Run one turn after another. A time, not a count, since CPU time is only read to the nearest 10 ms."""
    for _ in range(warm_up):
        await turn()
    before, deadline, turns = process.cpu_times(), perf_counter() + seconds, 0
    while not turns or perf_counter() < deadline:
        await turn()
        turns += 1
    after = process.cpu_times()
    return 1000 * (after.user + after.system - before.user - before.system) / turns


async def burst(process: psutil.Process, turn: TimedTurn, conversations: int) -> tuple[list[float], int]:
    """Start every conversation at once. Return how long each took, in order, and the most memory seen."""
    peak = 0
    async with asyncio.TaskGroup() as group:
        turns = [group.create_task(turn()) for _ in range(conversations)]
        while not all(each.done() for each in turns):
            await asyncio.sleep(0.05)
            peak = max(peak, process.memory_info().rss)
    return sorted(each.result() for each in turns), peak
