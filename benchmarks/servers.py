"""The servers under test, and how one is started and stopped."""

import asyncio
import os
import shutil
import socket
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks import interfaces, peer
from benchmarks.workloads import BenchmarkError

PROJECT = Path(__file__).parent / "project"
NEURO_NET = str(Path(sysconfig.get_path("scripts"), "neuro-net"))


@dataclass(frozen=True)
class Server:
    name: str
    command: Sequence[str]
    """Run in a copy of the project, with a free port after the last word."""
    interface: interfaces.Interface
    environment: Mapping[str, str] = field(default_factory=dict)


SERVE = [NEURO_NET, "serve", "registries"]
OURS = {
    "grpc": Server("neuro_net, gRPC", [*SERVE, "--http-port", "0", "--grpc-port"], interfaces.grpc),
    "http": Server("neuro_net, HTTP", [*SERVE, "--grpc-port", "0", "--http-port"], interfaces.neuro_san_http),
}


def neuro_san(interpreter: Path) -> Server:
    return Server(
        f"neuro-san {peer.VERSION}, HTTP",
        [str(interpreter), "-c", peer.LAUNCHER, "--http_port"],
        interfaces.neuro_san_http,
        {"AGENT_MANIFEST_FILE": "registries/manifest.hocon", "AGENT_HEALTH_PROBE_PORT": "0"},
    )


@contextmanager
def running(server: Server, model_url: str) -> Iterator[tuple[psutil.Popen, int]]:
    """Start the server, and give its process and port at once. A failure inside gets the end of its log."""
    # The caller's own settings, keys, proxies and tracing must not reach the servers.
    environment = {name: os.environ[name] for name in ("PATH", "HOME", "LANG") if name in os.environ}
    environment |= {"OPENAI_API_KEY": "benchmark", "OPENAI_BASE_URL": model_url, "OPENAI_API_BASE": model_url}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+", errors="replace") as log:
        process = psutil.Popen(
            [*server.command, str(port)],
            cwd=shutil.copytree(PROJECT, Path(folder, "project")),
            env={**environment, **server.environment},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            try:
                yield process, port
            finally:
                if process.poll() is None:
                    process.kill()
                process.wait()
        except Exception as error:
            log.seek(0)
            raise BenchmarkError(f"{server.name}: {error!r}\nIts log ends:\n{log.read()[-2000:]}") from error


async def listening(process: psutil.Popen, port: int) -> None:
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        await asyncio.sleep(0.01)
    raise BenchmarkError(f"the server exited with code {process.poll()}")
