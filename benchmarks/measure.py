"""One trial: a fresh server runs one workload."""

import asyncio
import itertools
import math
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from time import perf_counter

import psutil

from benchmarks.servers import Server, listening, running
from benchmarks.workloads import Model, Workload
from neuro_net.testing import ScriptedEndpoint

WARM_UP_TURNS = 5
MODEL_SECONDS = 0.5
STALL_SECONDS = 600

TimedTurn = Callable[[], Coroutine[None, None, float]]


@dataclass(frozen=True)
class Figures:
    cpu_ms: float
    p50_seconds: float
    p99_seconds: float
    peak_mb: float
    start_seconds: float


async def trial(server: Server, workload: Workload, seconds: float, conversations: int) -> Figures:
    model, numbers = Model(), itertools.count()

    async def turn() -> float:
        key, began = f"key{next(numbers)}", perf_counter()
        answer = await ask(workload, f"Please look up {key}.", {"user": f"user-{key}"})
        model.verify(workload, key, answer)
        return perf_counter() - began

    with ScriptedEndpoint(model, record=False) as endpoint, running(server, endpoint.url) as (process, port):
        started = perf_counter()
        async with asyncio.timeout(seconds + STALL_SECONDS):
            await listening(process, port)
            async with server.interface(port) as ask:
                await turn()
                start_seconds = perf_counter() - started
                cpu_seconds = await cpu_per_turn(process, turn, seconds)
                model.delay = MODEL_SECONDS
                waits, peak_bytes = await burst(process, turn, conversations)
    p50, p99 = (waits[math.ceil(len(waits) * share) - 1] for share in (0.5, 0.99))
    return Figures(cpu_seconds * 1000, p50, p99, peak_bytes / 1e6, start_seconds)


async def cpu_per_turn(process: psutil.Process, turn: TimedTurn, seconds: float) -> float:
    """Run one turn after another. A time, not a count, since CPU time is only read to the nearest 10 ms."""
    for _ in range(WARM_UP_TURNS):
        await turn()
    before, deadline, turns = process.cpu_times(), perf_counter() + seconds, 0
    while not turns or perf_counter() < deadline:
        await turn()
        turns += 1
    after = process.cpu_times()
    return (after.user + after.system - before.user - before.system) / turns


async def burst(process: psutil.Process, turn: TimedTurn, conversations: int) -> tuple[list[float], int]:
    """Start every conversation at once. Return how long each took, in order, and the most memory seen."""
    peak = 0
    async with asyncio.TaskGroup() as group:
        turns = [group.create_task(turn()) for _ in range(conversations)]
        while not all(each.done() for each in turns):
            await asyncio.sleep(0.05)
            peak = max(peak, process.memory_info().rss)
    return sorted(each.result() for each in turns), peak
