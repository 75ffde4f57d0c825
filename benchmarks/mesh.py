"""What a hop over the mesh costs, and how long discovery takes: `python -m benchmarks.mesh`."""

import argparse
import asyncio
import json
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks.servers import NEURO_NET
from benchmarks.workloads import BenchmarkError
from neuro_net import Client

SCRIPT = """
from neuro_net.testing import Call

def reply(request):
    if request.last == "count":
        return str(len(request.tools))
    return Call(request.tools[0], {"inquiry": "hello"}) if request.tools and not request.results else "done"
"""


def network(namespace: str, *tools: str) -> str:
    return json.dumps(
        {
            "mesh": {"namespace": namespace, "accepted_networks": ["*.*"]},
            "llm_config": {
                "class": "neuro_net.testing.ScriptedModel",
                "script": "script.reply",
                "record": False,
            },
            "agents": [
                {"name": "agent", "description": "Answers.", "instructions": "Answer.", "tools": tools}
            ],
        }
    )


class Lab:
    """A NATS and its servers, each a process on loopback."""

    def __init__(self, root: Path, stack: ExitStack) -> None:
        self.processes: list[psutil.Popen] = []
        self._root, self._stack = root, stack
        key = Ed25519PrivateKey.generate().private_bytes(
            forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()
        )
        (root / "key.pem").write_bytes(key)
        (root / "script.py").write_text(SCRIPT)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        if not (program := shutil.which("nats-server") or shutil.which("/usr/sbin/nats-server")):
            raise BenchmarkError("nats-server is not installed")
        self._start(program, "--addr=127.0.0.1", f"--port={port}", "--log=nats.log")
        self._url = f"nats://127.0.0.1:{port}"

    def serve(self, name: str, networks: dict[str, str]) -> str:
        """Return the gRPC address. The servers share a key, so that every call's signature is checked."""
        (self._root / name).mkdir()
        for each, text in networks.items():
            (self._root / name / f"{each}.hocon").write_text(text)
        flags = [
            "--grpc-port=0",
            "--http-port=0",
            "--store=memory://",
            "--mesh-key=key.pem",
            "--log-level=error",
        ]
        words = self._start(NEURO_NET, "serve", name, f"--nats={self._url}", *flags).stdout.readline().split()
        if not words:
            raise BenchmarkError(f"the server '{name}' did not start")
        return str(words[words.index("on") + 1])

    def cpu(self) -> float:
        return sum(sum(each.cpu_times()[:2]) for each in self.processes)

    def _start(self, *command: str) -> psutil.Popen:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NEURO_NET_")}
        process = psutil.Popen(
            command,
            cwd=self._root,
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        self.processes.append(process)
        return process


@contextmanager
def laboratory() -> Iterator[Lab]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        yield Lab(Path(folder), stack)


async def hop(lab: Lab, turns: int) -> None:
    """The same two agents, in one process and in two. They take turns, so that noise falls on both."""
    lab.serve("back", {"far": network("hop")})
    networks = {"local": network("hop", "/near"), "remote": network("hop", "mesh:hop.far")}
    seconds: dict[str, list[float]] = {name: [] for name in networks}
    cpu = dict.fromkeys(networks, 0.0)
    async with Client(lab.serve("front", networks | {"near": network("hop")})) as client:

        async def turn(name: str) -> float:
            started = time.perf_counter()
            if (await client.chat(name, "go")).usage.model_calls != 3:
                raise BenchmarkError(f"{name} did not reach the other agent")
            return time.perf_counter() - started

        for name in [*networks] * 20:
            await turn(name)
        for name in [*networks] * 10:
            before = lab.cpu()
            seconds[name] += [await turn(name) for _ in range(turns // 10)]
            cpu[name] += lab.cpu() - before
    # On a busy machine the median mostly measures the wait for a core, which the quickest turns escape.
    for label, percentile in (("Median", 50), ("5th percentile", 5)):
        local, remote = (
            statistics.quantiles(each, n=100)[percentile - 1] * 1000 for each in seconds.values()
        )
        print(
            f"{label}: {local:.2f} ms locally, {remote:.2f} ms over the mesh, {remote - local:.2f} ms more."
        )
    extra_cpu = (cpu["remote"] - cpu["local"]) / len(seconds["local"]) * 1000
    print(f"A hop takes {extra_cpu:.2f} ms of CPU in the servers and NATS.")


async def discovery(lab: Lab, count: int) -> None:
    async def seconds_until_seen(address: str) -> float:
        started = time.perf_counter()
        async with asyncio.timeout(60), Client(address) as client:
            while (await client.chat("seeker", "count")).text != str(count):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        return time.perf_counter() - started

    seeker = {"seeker": network("seek", "mesh:crowd.*")}
    early = lab.serve("early", seeker)
    lab.serve("crowd", {f"n{number}": network("crowd") for number in range(count)})
    seconds = await seconds_until_seen(early)
    print(f"A running server's agent has {count} new networks as tools after {seconds:.2f} s.")
    seconds = await seconds_until_seen(lab.serve("late", seeker))
    print(f"A new server's agent has them after {seconds:.2f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1000)
    parser.add_argument("--networks", type=int, default=500)
    asked = parser.parse_args()
    with laboratory() as lab:
        asyncio.run(hop(lab, max(asked.turns, 10)))
    with laboratory() as lab:
        asyncio.run(discovery(lab, asked.networks))


if __name__ == "__main__":
    main()
