"""The tree workload through each protocol, on one server."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import replace
from statistics import median

from benchmarks.interface_a2a import a2a
from benchmarks.interface_agui import ag_ui
from benchmarks.interface_mcp import mcp
from benchmarks.interface_openai import openai
from benchmarks.interface_rest import rest
from benchmarks.interfaces import Interface, grpc, neuro_san_http
from benchmarks.measure import checked, cpu_ms, started
from benchmarks.report import is_quick, table
from benchmarks.servers import PROJECT, SERVE, Server, free_port
from benchmarks.workloads import WORKLOADS, Model

OFFER = "protocols = [mcp, a2a, ag-ui, openai]"
OVER_HTTP: dict[str, Interface] = {
    "neuro-san's HTTP": neuro_san_http,
    "REST": rest,
    "OpenAI": openai,
    "MCP": mcp,
    "AG-UI": ag_ui,
    "A2A": a2a,
}


def on_both_ports() -> tuple[Server, int]:
    """The server, and its HTTP port."""
    port = free_port()
    return Server("neuro_net", [*SERVE, "--http-port", str(port), "--grpc-port"], grpc), port


async def run(rounds: int, seconds: float) -> dict[str, float]:
    # Only here does the network offer them, so that the comparison with peers keeps its defaults.
    file, model, (server, http_port) = "registries/tree.hocon", Model(), on_both_ports()
    server = replace(server, files={file: (PROJECT / file).read_text() + OFFER})
    async with started(server, model, http_port) as at, AsyncExitStack() as stack:
        opened = {"gRPC": grpc(at.port)} | {name: each(http_port) for name, each in OVER_HTTP.items()}
        turns = [
            checked(await stack.enter_async_context(each), WORKLOADS[1], model) for each in opened.values()
        ]
        trials = [[await cpu_ms(at.process, turn, seconds) for turn in turns] for _ in range(rounds)]
    return dict(zip(opened, map(median, zip(*trials, strict=True)), strict=True))


def main() -> None:
    figures = asyncio.run(run(1, 0.1) if is_quick(__doc__) else run(3, 0.8))
    ratios = [each / figures["gRPC"] for each in figures.values()]
    print(table(["", *figures], [["CPU per turn, ms", *figures.values()], ["Against gRPC", *ratios]]))


if __name__ == "__main__":
    main()
