"""The servers under test, and how one is started and stopped."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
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
    files: Mapping[str, str] = field(default_factory=dict)
    """Written over that copy."""
    has_middleware: bool = True


SERVE = [NEURO_NET, "serve", "registries"]
OURS = {
    "grpc": Server("neuro_net, gRPC", [*SERVE, "--http-port", "0", "--grpc-port"], interfaces.grpc),
    "http": Server("neuro_net, HTTP", [*SERVE, "--grpc-port", "0", "--http-port"], interfaces.neuro_san_http),
}
BY_HAND = Server("create_agent by hand", [sys.executable, "plain_server.py"], interfaces.plain)


def neuro_san(interpreter: Path) -> Server:
    return Server(
        f"neuro-san {peer.VERSION}, HTTP",
        [str(interpreter), "-c", peer.LAUNCHER, "--http_port"],
        interfaces.neuro_san_http,
        {"AGENT_MANIFEST_FILE": "registries/manifest.hocon", "AGENT_HEALTH_PROBE_PORT": "0"},
    )


def agno(interpreter: Path) -> Server:
    return Server(
        f"agno {peer.AGNO_VERSION}",
        [str(interpreter), "agno_server.py"],
        interfaces.agent_os,
        {"AGNO_TELEMETRY": "false"},
        has_middleware=False,
    )


@contextmanager
def project(files: Mapping[str, str]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(shutil.copytree(PROJECT, Path(folder, "project")))
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        yield root


def registry(networks: Mapping[str, str]) -> dict[str, str]:
    """The files that serve these networks, and no others."""
    include = 'include "registries/common.hocon"'
    files = {f"registries/{name}.hocon": f"{include}\n{text}" for name, text in networks.items()}
    return files | {"registries/manifest.hocon": "\n".join(f'"{name}.hocon": true' for name in networks)}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def running(server: Server, model_url: str) -> Iterator[tuple[psutil.Popen, int]]:
    """Start the server, and give its process and port at once. A failure inside gets the end of its log."""
    # The caller's own settings, keys, proxies and tracing must not reach the servers.
    environment = {name: os.environ[name] for name in ("PATH", "HOME", "LANG") if name in os.environ}
    environment |= {"OPENAI_API_KEY": "benchmark", "OPENAI_BASE_URL": model_url, "OPENAI_API_BASE": model_url}
    port = free_port()
    with project(server.files) as root, tempfile.TemporaryFile("w+", errors="replace") as log:
        process = psutil.Popen(
            [*server.command, str(port)],
            cwd=root,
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
