"""Each thing that can grow, at its usual size and at ten times that, on a fresh server."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter

from benchmarks.interfaces import Ask, grpc
from benchmarks.measure import Started, cpu_ms, started
from benchmarks.protocols import OFFER, OVER_HTTP, on_both_ports
from benchmarks.report import Row, cell, is_quick, table
from benchmarks.servers import registry
from benchmarks.sessions import add_sessions
from benchmarks.workloads import BenchmarkError, Workload
from neuro_net import Client
from neuro_net.events import Json
from neuro_net.testing import Call, Reply, Request

USUAL = {
    "messages": 100,
    "agents": 10,
    "tools": 20,
    "networks": 20,
    "sly_data_kb": 100,
    "tokens": 500,
    "sessions": 5000,
    "clients": 100,
}
ON_THE_WIRE = ("messages", "sly_data_kb", "tokens")
PROTOCOLS = {name: each for name, each in OVER_HTTP.items() if name != "A2A"}  # It takes no history.
FRONT_MAN = 'name = desk, description = "Answers questions.", instructions = desk'
TOOL = '{{ name = {}, function = ${{takes_a_key}}, class = "{}" }}'
AGENT = "{{ name = {}, function = ${{takes_a_key}}, instructions = branch }}"


def network_text(nodes: dict[str, str]) -> str:
    return "\n".join(["agents = [", f"{{ {FRONT_MAN}, tools = [{', '.join(nodes)}] }}", *nodes.values(), "]"])


@dataclass(frozen=True)
class Load:
    messages: int = 0
    agents: int = 0
    """The front man calls them all at once."""
    tools: int = 0
    """All are offered, and one is called."""
    networks: int = 1
    sly_data_kb: int = 0
    tokens: int = 1
    sessions: int = 0
    clients: int = 1

    def files(self) -> dict[str, str]:
        nodes = {f"agent{n}": AGENT.format(f"agent{n}") for n in range(self.agents)}
        nodes |= {f"tool{n}": TOOL.format(f"tool{n}", "workload_code.Lookup") for n in range(self.tools)}
        networks = {f"net{n}": f"# {n}\n{OFFER}\n{network_text(nodes)}" for n in range(self.networks)}
        return registry(
            networks | {"probe": network_text({"probe": TOOL.format("probe", "stall_probe.Probe")})}
        )

    def script(self, request: Request) -> Reply:
        if request.tools and not request.results:
            called = request.tools[:1] if self.tools else request.tools
            return Reply(calls=[Call(name, {"key": "key"}) for name in called])
        return Reply(request.last if request.tools == ["probe"] else "word " * self.tokens)

    def round(self, ask: Ask) -> Callable[[], Coroutine[None, None, None]]:
        """One turn for each client."""
        workload = Workload("net0", 1, "word " * self.tokens, self.messages)
        records = [{"id": n, "note": "n" * 80} for n in range(self.sly_data_kb * 10)]

        async def turn() -> None:
            answer = await ask(workload, "Hello.", {"user": "kim", "records": records})
            if answer.split() != workload.answer.split():
                raise BenchmarkError(f"with {self}, the answer was {answer[:200]!r}")

        async def turns() -> None:
            await asyncio.gather(*(turn() for _ in range(self.clients)))

        return turns


@asynccontextmanager
async def on_sessions(port: int) -> AsyncIterator[Ask]:
    ids = itertools.count()

    async def ask(workload: Workload, text: str, sly_data: Json) -> str:
        return (await client.chat(workload.name, text, sly_data=sly_data, session_id=f"s{next(ids)}")).text

    async with Client(f"127.0.0.1:{port}") as client:
        yield ask


async def cost(load: Load, at: Started, ask: Ask, seconds: float) -> tuple[float, float]:
    """CPU per turn, and then the longest stall, since the probe's timer costs CPU too. In milliseconds."""
    turns = load.round(ask)
    cpu = await cpu_ms(at.process, turns, seconds, warm_up=1) / load.clients
    async with Client(f"127.0.0.1:{at.port}") as client:
        await client.chat("probe", "Start.", sly_data={})
        await cpu_ms(at.process, turns, seconds / 3, warm_up=0)
        return cpu, 1000 * float((await client.chat("probe", "Stop.")).text)


async def measure(load: Load, seconds: float, by_protocol: bool) -> tuple[list[float], list[str]]:
    server, http_port = on_both_ports()
    async with started(replace(server, files=load.files()), load.script, http_port) as at:
        start_seconds, others = perf_counter() - at.at, []
        if load.sessions:
            await add_sessions(Path(at.process.cwd()), load.sessions)
        async with (on_sessions if load.sessions else grpc)(at.port) as ask:
            figures = [*await cost(load, at, ask, seconds), at.process.memory_info().rss / 1e6, start_seconds]
        for interface in PROTOCOLS.values() if by_protocol else ():
            async with interface(http_port) as ask:
                others.append(" / ".join(map(cell, await cost(load, at, ask, seconds / 2))))
    return figures, others


async def run(quick: bool) -> str:
    rows: list[Row] = []
    by_protocol: list[Row] = []
    # A quick run has one server, with a little of everything.
    for name, usual in {"everything": 2}.items() if quick else USUAL.items():
        sizes = [usual] if quick else [usual, 10 * usual]
        measured = []
        for size in sizes:
            load = Load(**dict.fromkeys(USUAL if quick else [name], size))
            is_sent = quick or (name in ON_THE_WIRE and size > usual)
            figures, others = await measure(load, 0 if quick else 0.8, is_sent)
            measured.append(figures)
            by_protocol += [[f"{size:,} {name}", *others]] if others else []
        rows.append([name, *(" → ".join(map(cell, each)) for each in (sizes, *zip(*measured, strict=True)))])
    header = ["What grows", "Size", "CPU per turn, ms", "Longest stall, ms", "Memory, MB", "Start, s"]
    return f"{table(header, rows)}\n\n{table(['CPU / longest stall, ms', *PROTOCOLS], by_protocol)}"


if __name__ == "__main__":
    print(asyncio.run(run(is_quick(__doc__))))
