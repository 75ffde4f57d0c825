"""Times a workflow's step and a large network's load: `python benchmarks/workflow.py`.

The scripted model runs in another process, so that all the CPU counted here is the server's.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from neuro_net import Network

STEPS = 10
NODES = 200
TURNS = 30
TRIALS = 7
MODEL = """
import sys
from neuro_net.testing import ScriptedEndpoint

with ScriptedEndpoint(lambda request: "Done.") as endpoint:
    print(endpoint.url, flush=True)
    sys.stdin.read()
"""


def chain(length: int) -> str:
    """Each step's instructions are a template that reads the step before it."""
    names = [f"step{number}" for number in range(length)]
    agents = ['{ name = step0, instructions = "Begin." }'] + [
        f'{{ name = {name}, instructions = "Go on from {{{{ {before}.output }}}}." }}'
        for before, name in pairwise(names)
    ]
    edges = [f"{{ from = {start}, to = {end} }}" for start, end in pairwise(["START", *names, "END"])]
    return "agents = [\n{}\n]\nedges = [\n{}\n]".format("\n".join(agents), "\n".join(edges))


async def cpu_ms(network: Network, name: str) -> float:
    began = time.process_time()
    for _ in range(TURNS):
        await network.chat("Hello.", network=name)
    return (time.process_time() - began) * 1000 / TURNS


async def time_turns(folder: Path) -> None:
    async with Network.load(folder, store="memory://") as network:
        names = ("agent", "short", "long")
        trials = [[await cpu_ms(network, name) for name in names] for _ in range(TRIALS + 1)][1:]
    agent, short, long = map(statistics.median, zip(*trials, strict=True))
    step = (long - short) / STEPS
    print(f"CPU for a turn of one agent:       {agent:.2f} ms")
    print(f"The same agent as a workflow:      {short:.2f} ms")
    print(f"Each further step, with its agent: {step:.2f} ms")
    print(f"What a step adds to its agent:     {step - agent:.2f} ms")


def time_load(folder: Path) -> None:
    seconds = []
    for trial in range(3):  # A new text each time, since parsed files are cached.
        (file := folder / "large.hocon").write_text(f"# {trial}\n{chain(NODES)}")
        began = time.perf_counter()
        Network.load(file, store="memory://")
        seconds.append(time.perf_counter() - began)
    print(f"Loading {NODES} nodes:                 {statistics.median(seconds):.2f} s")


def main() -> None:
    command = [sys.executable, "-c", MODEL]
    with (
        tempfile.TemporaryDirectory() as root,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as model,
    ):
        assert model.stdout
        os.environ.update(OPENAI_BASE_URL=model.stdout.readline().strip(), OPENAI_API_KEY="sk-benchmark")
        (folder := Path(root, "registries")).mkdir()
        (folder / "agent.hocon").write_text('agents = [{ name = step0, instructions = "Begin." }]')
        (folder / "short.hocon").write_text(chain(1))
        (folder / "long.hocon").write_text(chain(1 + STEPS))
        asyncio.run(time_turns(folder))
        time_load(folder)


if __name__ == "__main__":
    main()
