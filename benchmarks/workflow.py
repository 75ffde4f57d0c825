"""What a workflow's step costs, and how long a large network takes to load."""

import statistics
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

import uvloop

from benchmarks.in_process import model_apart, own_cpu_ms
from benchmarks.report import Row, table
from benchmarks.servers import project, registry
from neuro_net import Network

STEPS = 10
NODES = 200
TURNS = 30
ROUNDS = 7


def chain(length: int) -> str:
    """Each step's instructions are a template that reads the step before it."""
    names = [f"step{number}" for number in range(length)]
    agents = ['{ name = step0, instructions = "Begin." }'] + [
        f'{{ name = {name}, instructions = "Go on from {{{{ {before}.output }}}}." }}'
        for before, name in pairwise(names)
    ]
    edges = [f"{{ from = {start}, to = {end} }}" for start, end in pairwise(["START", *names, "END"])]
    return "agents = [\n{}\n]\nedges = [\n{}\n]".format("\n".join(agents), "\n".join(edges))


async def time_turns(root: Path) -> list[Row]:
    async with Network.load(root / "registries", store="memory://") as network:
        turns = [partial(network.chat, "Hello.", network=name) for name in ("agent", "short", "long")]
        agent, short, long = await own_cpu_ms(turns, TURNS, ROUNDS)
    return [
        ("CPU that a step adds to its agent's own, ms", (long - short) / STEPS - agent),
        ("CPU that a one-step workflow adds to its agent's turn, ms", short - agent),
    ]


def time_load(root: Path) -> Row:
    seconds = []
    for trial in range(3):  # A new text each time, since parsed files are cached.
        (file := root / "large.hocon").write_text(f"# {trial}\n{chain(NODES)}")
        began = time.perf_counter()
        Network.load(file, store="memory://")
        seconds.append(time.perf_counter() - began)
    return f"Loading {NODES} nodes, each with a template, s", statistics.median(seconds)


def main() -> None:
    agent = 'agents = [{ name = step0, instructions = "Begin." }]'
    files = registry({"agent": agent, "short": chain(1), "long": chain(1 + STEPS)})
    with project(files) as root, model_apart():
        print(table(["Measure", "Result"], [*uvloop.run(time_turns(root)), time_load(root)]))


if __name__ == "__main__":
    main()
