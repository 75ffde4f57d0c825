import asyncio
import re
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest
from counter import FILES, NETWORK, Ledger, clerk
from store_servers import *  # noqa: F403

from neuro_net import Client, Network
from neuro_net.config.settings import Settings
from neuro_net.server import Server


@pytest.fixture
def ledger(project, endpoint):
    project.write(FILES)
    endpoint.script = clerk
    return Ledger(project.root)


@pytest.fixture
async def shop(project, ledger):
    """`await shop(store_url, more_hocon)` opens the project in this process."""
    async with AsyncExitStack() as stack:

        async def shop(store=None, more="", **settings):
            project.write({"registries/main.hocon": NETWORK + more})
            network = Network.load(project.registries, network="main", store=store, **settings)
            return await stack.enter_async_context(network)

        yield shop


@pytest.fixture
async def serve(project, ledger):
    """`await serve(store_url)` gives a server in this process, and a client of it."""
    async with AsyncExitStack() as stack:

        async def serve(store=None, **more):
            settings = Settings.load(
                registry=str(project.registries),
                grpc_port=0,
                reload=False,
                grace_seconds=0,
                store=store,
                **more,
            )
            server = await stack.enter_async_context(Server.start(settings, private=True))
            return server, await stack.enter_async_context(
                Client(server.grpc_address, api_key=server.api_key)
            )

        yield serve


class Process:
    """A real server, and a client of it."""

    def __init__(self, project, store):
        command = [sys.executable, "-m", "neuro_net", "serve", "--grpc-port=0", f"--store={store}"]
        with (project.root / "log").open("a") as log:
            self.child = subprocess.Popen(
                command, cwd=project.root, stdout=subprocess.PIPE, stderr=log, text=True
            )

    def kill(self):
        self.child.kill()
        self.child.communicate()


@pytest.fixture
async def spawn(project, ledger):
    async with AsyncExitStack() as stack:

        async def spawn(store):
            process = Process(project, store)
            stack.callback(lambda: process.child.returncode is None and process.kill())
            line = await asyncio.to_thread(process.child.stdout.readline)
            found = re.search(r"gRPC on (\S+)", line)
            assert found, (project.root / "log").read_text()
            process.client = await stack.enter_async_context(Client(found[1]))
            return process

        yield spawn
