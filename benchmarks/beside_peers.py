"""The three workloads on neuro_net and on its peers."""

import asyncio
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import median
from subprocess import CalledProcessError
from time import perf_counter

from benchmarks import peer
from benchmarks.measure import burst, checked, cpu_ms, started
from benchmarks.report import Row, cell, is_quick, table
from benchmarks.servers import BY_HAND, OURS, Server, agno, neuro_san
from benchmarks.workloads import WORKLOADS, Model, Workload

ROUNDS, SECONDS, CONVERSATIONS = 3, 1.2, 200
MODEL_SECONDS = 0.5
CPU, START = "CPU per turn, ms", "Start to first answer, s"

Figures = defaultdict[tuple[str, str, str], list[float]]
"""By server, measure and workload."""


def installed_peers() -> Iterator[Server]:
    makers: list[Callable[[], Server]] = [
        lambda: neuro_san(peer.install()),
        lambda: agno(peer.install_agno()),
    ]
    for make in makers:
        try:
            yield make()
        except (FileNotFoundError, CalledProcessError) as error:
            print(f"A peer is left out: {error}", file=sys.stderr)


def as_run_by(server: Server, workload: Workload) -> Workload:
    if server.has_middleware:
        return workload
    return replace(workload, answer=workload.answer.replace("15 hooks", "0 hooks"))


async def one_at_a_time(server: Server, seconds: float, figures: Figures) -> None:
    model = Model()
    async with started(server, model) as at, server.interface(at.port) as ask:
        await checked(ask, WORKLOADS[0], model)()
        figures[server.name, START, WORKLOADS[0].name].append(perf_counter() - at.at)
        for workload in WORKLOADS:
            turn = checked(ask, as_run_by(server, workload), model)
            figures[server.name, CPU, workload.name].append(await cpu_ms(at.process, turn, seconds))


async def all_at_once(server: Server, workload: Workload, conversations: int, figures: Figures) -> None:
    model = Model()
    async with started(server, model) as at, server.interface(at.port) as ask:
        turn = checked(ask, as_run_by(server, workload), model)
        await turn()
        model.delay = MODEL_SECONDS
        waits, peak_bytes = await burst(at.process, turn, conversations)
    p50, p99 = (waits[math.ceil(len(waits) * share) - 1] for share in (0.5, 0.99))
    for measure, value in (("p50, s", p50), ("p99, s", p99), ("peak MB", peak_bytes / 1e6)):
        figures[server.name, f"{conversations} at once: {measure}", workload.name].append(value)


async def run(servers: Sequence[Server], rounds: int, seconds: float, conversations: int) -> Figures:
    """Servers take turns, and swap places each round, so that a busy spell on the machine hits them alike."""
    figures: Figures = defaultdict(list)
    for number in range(rounds):
        for server in reversed(servers) if number % 2 else servers:
            await one_at_a_time(server, seconds, figures)
    for workload in WORKLOADS:
        for server in servers:
            await all_at_once(server, workload, conversations, figures)
    return figures


def tables(figures: Figures, names: Sequence[str]) -> str:
    def medians(name: str, measure: str) -> list[float]:
        return [median(each) for key, each in figures.items() if key[:2] == (name, measure)]

    def ratios(theirs: str, ours: str) -> str:
        pairs = zip(medians(theirs, CPU), medians(ours, CPU), strict=True)
        return " / ".join(f"{a / b:.1f}" if b else "?" for a, b in pairs)

    measures = list(dict.fromkeys(measure for _, measure, _ in figures))
    rows: list[Row] = [[name, *(" / ".join(map(cell, medians(name, m))) for m in measures)] for name in names]
    ours, others = names[: len(OURS)], names[len(OURS) :]
    compared: list[Row] = [[other, *(ratios(other, name) for name in ours)] for other in others]
    return f"{table(['Server', *measures], rows)}\n\n{table(['Times less CPU than', *ours], compared)}"


def main() -> None:
    quick = is_quick(__doc__)
    servers = [*OURS.values(), *(() if quick else installed_peers()), BY_HAND]
    figures = asyncio.run(run(servers, *((1, 0, 3) if quick else (ROUNDS, SECONDS, CONVERSATIONS))))
    print(tables(figures, [server.name for server in servers]))


if __name__ == "__main__":
    main()
