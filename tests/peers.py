"""neuro-san itself, for tests that compare with it or talk to it: `from peers import neuro_san_server`."""

import os
import runpy
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

# By its path: with the checkout on sys.path, its `middleware` folder would hide those of the tests' projects.
_peer = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "peer.py"))

START_SECONDS = 120


def neuro_san_python() -> Path:
    """The interpreter of a cached environment. Without Python 3.12 the test is skipped, except in CI."""
    try:
        return _peer["install"]()
    except FileNotFoundError as error:
        reason = str(error)
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def peer_environment(**more: str) -> dict[str, str]:
    """The `endpoint` fixture's model, and none of the developer's settings, proxies or tracing."""
    names = ("PATH", "HOME", "LANG", "OPENAI_API_KEY", "OPENAI_BASE_URL")
    environment = {name: os.environ[name] for name in names if name in os.environ} | more
    if url := environment.get("OPENAI_BASE_URL"):
        environment["OPENAI_API_BASE"] = url
    return environment


@contextmanager
def neuro_san_server(manifest: Path, **environment: str) -> Iterator[str]:
    """Serve ROOT/registries/manifest.hocon on loopback, with ROOT/coded_tools, and give the server's URL."""
    root = manifest.parents[1]
    defaults = {"AGENT_MANIFEST_FILE": str(manifest), "AGENT_HEALTH_PROBE_PORT": "0", "PYTHONPATH": str(root)}
    if (root / "coded_tools").is_dir():
        defaults["AGENT_TOOL_PATH"] = str(root / "coded_tools")
    python = neuro_san_python()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            [python, "-c", _peer["LAUNCHER"], "--http_port", str(port)],
            cwd=root,
            env=peer_environment(**defaults | environment),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _is_ready(port):
                assert process.poll() is None, "neuro-san exited"
                assert time.monotonic() < deadline, "neuro-san did not start"
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
            process.wait()
            log.seek(0)
            print("neuro-san's log ends:", log.read()[-4000:], sep="\n")  # pytest shows it on a failure.


def _is_ready(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        with suppress(OSError):
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        return False
    finally:
        connection.close()
