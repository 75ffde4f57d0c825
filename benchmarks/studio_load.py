"""Times how long each server takes to be ready with neuro-san-studio: `python benchmarks/studio_load.py`.

tests/neuro_san_projects runs this file too, by its path, for the packages that it installs.
"""

import fcntl
import os
import runpy
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil

HERE = Path(__file__).parent
PEER = runpy.run_path(str(HERE / "peer.py"))
CONSTRAINTS = HERE.parent / "constraints.txt"

VERSION = "0.3.20"
# What studio's tools import of the packages that come with it, apart from neuro-san and model providers.
DEPENDENCIES = [
    "aiofiles==25.1.0",
    "beautifulsoup4==4.15.0",
    "botocore",  # constraints.txt picks the version.
    "ddgs==9.16.3",
    "langchain-community==0.4.2",
    "leaf-common==1.3.6",
    "pypdf==7.4.2",
    "pyvis==0.3.2",
]
LLM_CONFIG = """llm_config.fallbacks = [
  { class = openai, model_name = "gpt-5.2" }, { model_name = claude-sonnet }, { model_name = gemini-3-flash }
]
"""
RUNS = 5
START_SECONDS = 120
TARGET = 0.5

# Studio names hosts on the internet, which neither server may look up or reach while it loads.
OFFLINE = """
import sys
def refuse(event, args):
    lookup = event in ("socket.getaddrinfo", "socket.gethostbyname") and args[0] != "127.0.0.1"
    if lookup or event == "socket.connect":
        raise OSError("offline")
sys.addaudithook(refuse)
"""


def cached(name: str, arguments: list[str], python: str | Path = sys.executable) -> Path:
    """Return a folder of packages, which that Python's pip fills once for these arguments."""
    home: Path = PEER["CACHE"] / name
    finished, wanted = home / "installed", " ".join(arguments) + CONSTRAINTS.read_text()
    home.parent.mkdir(parents=True, exist_ok=True)
    with (home.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (finished.exists() and finished.read_text() == wanted):
            shutil.rmtree(home, ignore_errors=True)
            pip = [python, "-I", "-m", "pip", "install", "--quiet", "--no-warn-conflicts", "--target", home]
            subprocess.run([*pip, "--constraint", CONSTRAINTS, *arguments], check=True)
            finished.write_text(wanted)
    return home


def dependencies() -> Path:
    return cached(f"studio-dependencies-{sys.implementation.cache_tag}", DEPENDENCIES)


def make_project(root: Path) -> dict[str, str]:
    """Copy studio to `root`, and return the variables that its own launcher would set."""
    shutil.copytree(cached(f"studio-{VERSION}", ["--no-deps", f"neuro-san-studio=={VERSION}"]), root)
    (root / "config").mkdir()
    (root / "config" / "llm_config.hocon").write_text(LLM_CONFIG)
    return {
        "AGENT_MANIFEST_FILE": str(root / "registries" / "manifest.hocon"),
        "AGENT_TOOL_PATH": str(root / "coded_tools"),
        "AGENT_TOOLBOX_INFO_FILE": str(root / "neuro_san_studio" / "toolbox" / "toolbox_info.hocon"),
        "MCP_SERVERS_INFO_FILE": str(root / "neuro_san_studio" / "mcp" / "mcp_info.hocon"),
    }


def seconds_to_list(command: list[str], root: Path, environment: dict[str, str]) -> tuple[float, float]:
    """Wall and CPU time from a process's start until it lists the networks. A free port ends the command."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    started = time.monotonic()
    with (
        (root / "server.log").open("w") as log,
        subprocess.Popen([*command, str(port)], cwd=root, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            while server.poll() is None and time.monotonic() < started + START_SECONDS:
                with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
                    connection.request("GET", "/api/v1/list")
                    if b"basic/hello_world" in connection.getresponse().read():
                        return time.monotonic() - started, sum(psutil.Process(server.pid).cpu_times()[:4])
                time.sleep(0.02)
        finally:
            server.kill()
    sys.exit(f"The server did not start. Its log ends:\n{(root / 'server.log').read_text()[-2000:]}")


def main() -> None:
    if sys.version_info < (3, 12):
        sys.exit("Studio's code needs Python 3.12.")
    ours = [sys.executable, "-c", f"{OFFLINE}from neuro_net.cli import main; main()", "serve"]
    commands = {
        "neuro_net": [*ours, "--grpc-port", "0", "--http-port"],
        "neuro-san": [str(PEER["install"]()), "-c", OFFLINE + PEER["LAUNCHER"], "--http_port"],
    }
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "studio")
        shared = {**make_project(root), "PATH": os.defpath, "HOME": folder, "AGENT_HEALTH_PROBE_PORT": "0"}
        # neuro-san imports a tool at its first call, so only ours needs the tools' dependencies to start.
        paths = {"neuro_net": dependencies(), "neuro-san": root}
        for _ in range(1 + RUNS):  # The first run compiles any missing bytecode, for both.
            for name, command in commands.items():
                times[name].append(seconds_to_list(command, root, {**shared, "PYTHONPATH": str(paths[name])}))
    medians = {}
    for name, each in times.items():
        wall, cpu = zip(*each[1:], strict=True)
        medians[name] = seconds, busy = statistics.median(wall), statistics.median(cpu)
        print(f"{name}: {seconds:.1f} s (from {min(wall):.1f} to {max(wall):.1f}), {busy:.1f} s of CPU")
    ratio, cpu_ratio = (a / b for a, b in zip(medians["neuro_net"], medians["neuro-san"], strict=True))
    print(f"ratio: {ratio:.2f} (target: at most {TARGET}), {cpu_ratio:.2f} in CPU")
    sys.exit(ratio > TARGET)


if __name__ == "__main__":
    main()
