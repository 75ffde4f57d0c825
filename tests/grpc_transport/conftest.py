import asyncio
import subprocess
from contextlib import AsyncExitStack

import grpc
import pytest

from neuro_net import Client
from neuro_net.config.settings import Settings
from neuro_net.server import Server

NETWORK = """
    llm_config { model_name = gpt-4o }
    metadata { description = "Does chores.", tags = [home], rooms = 3 }
    tools = [
      { name = desk, description = "Ask away.", instructions = "Help.", tools = [chore]
        allow.to_upstream.sly_data = true }
      { name = chore, class = coded_tools.chores.chore }
    ]
"""

# The request's sly_data tells the tool what to do. It leaves marker files for the test to wait on.
TOOL = '''
    import asyncio
    import threading
    import time
    from pathlib import Path

    from neuro_net import tool

    @tool
    async def chore(sly_data: dict) -> str:
        """Do a chore."""
        marks = sly_data.get("marks")
        match sly_data.get("do"):
            case "wait":
                Path(marks, "started").touch()
                try:
                    while not Path(marks, "go").exists():
                        await asyncio.sleep(0.01)
                finally:
                    await asyncio.sleep(0.05)
                    Path(marks, "cleaned").touch()
            case "stick":
                Path(marks, "started").touch()
                await asyncio.to_thread(threading.Event().wait)
            case "block":
                Path(marks, "started").touch()
                time.sleep(600)
            case "grow":
                sly_data["grown"] = "x" * sly_data["size"]
            case "spawn":
                child = await asyncio.create_subprocess_exec("true")
                sly_data["exit"] = await child.wait()
            case "echo":
                sly_data["seen"] = repr(sly_data["value"])
        return "all done here"
'''


@pytest.fixture
def registries(project, endpoint):
    project.write({"registries/main.hocon": NETWORK, "coded_tools/chores.py": TOOL})
    return str(project.registries)


@pytest.fixture
async def start(registries):
    """`await start(**settings)` gives a running server."""
    async with AsyncExitStack() as stack:

        async def start(**settings):
            defaults = {"registry": registries, "grpc_port": 0, "reload": False, "grace_seconds": 0}
            return await stack.enter_async_context(Server.start(Settings.load(**defaults | settings)))

        yield start


@pytest.fixture
async def server(start):
    return await start()


@pytest.fixture
async def client(server):
    async with Client(server.grpc_address) as client:
        yield client


@pytest.fixture
async def channel(server):
    async with grpc.aio.insecure_channel(server.grpc_address) as channel:
        yield channel


class Chore:
    """A call of the tool that a test can watch and release."""

    def __init__(self, folder, do):
        folder.mkdir()
        self.folder = folder
        self.sly_data = {"do": do, "marks": str(folder)}

    async def reached(self, mark):
        async with asyncio.timeout(30):
            while not (self.folder / mark).exists():  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    def release(self):
        (self.folder / "go").touch()


@pytest.fixture
def chore(tmp_path):
    return lambda name="chore", do="wait": Chore(tmp_path / name, do)


@pytest.fixture
def certificate(require, tmp_path):
    """`certificate(name)` makes a self-signed certificate for localhost, and gives its path and its key's."""

    def make(name):
        cert, key = str(tmp_path / f"{name}.pem"), str(tmp_path / f"{name}.key")
        options = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 "
            "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
        )
        command = [require("openssl"), *options.split(), "-out", cert, "-keyout", key]
        subprocess.run(command, check=True, capture_output=True)
        return cert, key

    return make
