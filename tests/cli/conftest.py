import os
import re
import socket
import subprocess
import sys
import time

import pytest

DESK = """
llm_config { model_name = "openai:gpt-5.2" }
metadata { description = "Answers order questions.", sample_queries = ["Where is my order?"] }
tools = [
  { name = desk, instructions = "Help.", function.description = "Helps.", tools = [count]
    allow.to_upstream.sly_data = [visits] }
  { name = count, class = coded_tools.counting.count }
]
"""

COUNTING = '''
import asyncio, pathlib, subprocess, sys
from neuro_net import tool

print("noise at import")

@tool
async def count(sly_data, seconds: float = 0) -> str:
    """Count visits."""
    print("noise from \\x1b]0;title\\x07print")
    subprocess.run([sys.executable, "-S", "-c", "print('noise from a child')"])
    try:
        await asyncio.sleep(seconds)
    except asyncio.CancelledError:
        pathlib.Path("cancelled").touch()
        raise
    sly_data["visits"] = sly_data.get("visits", 0) + 1
    return f"visit {sly_data['visits']}"
'''


@pytest.fixture
def desk(project, endpoint):
    """A project with one network, whose tool is noisy and keeps a count in sly_data."""
    project.write({"registries/desk.hocon": DESK, "coded_tools/counting.py": COUNTING})
    return project


@pytest.fixture
def gated(desk):
    """The same, with a tool that needs approval."""
    gate = "counting.count, hitl_config { requires_human_approval = true } }"
    return desk.write({"registries/desk.hocon": DESK.replace("counting.count }", gate)})


class Cli:
    """Runs `neuro-net` in a project."""

    command = (sys.executable, "-P", "-m", "neuro_net")

    def __init__(self, root):
        self.root = root
        self.started = []

    def __call__(self, *args, input="", env=None):
        return subprocess.run(
            [*self.command, *args],
            input=input,
            cwd=self.root,
            env=os.environ | (env or {}),
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=120,
        )

    def start(self, *args):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.started.append(subprocess.Popen([*self.command, *args], cwd=self.root, text=True, **pipes))
        return self.started[-1]

    def serve(self, *args):
        """Start a server on a free port, and return the address that it prints."""
        for line in self.start("serve", "--grpc-port", "0", *args).stdout:
            if address := re.search(r"127\.0\.0\.1:\d+", line):
                return address[0]
        pytest.fail("the server ended without naming its address")


@pytest.fixture
def cli(project):
    cli = Cli(project.root)
    yield cli
    for process in cli.started:
        with process:
            process.kill()


@pytest.fixture
def used_port():
    """A loopback port that is taken, and refuses connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def until():
    def until(condition, explain=str):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, explain()
            time.sleep(0.05)

    return until
