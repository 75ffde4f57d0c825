import importlib
from contextlib import AsyncExitStack

import pytest
from mesh_kit import TOOLS, Nats, each_in_turn

from neuro_net import Client
from neuro_net.config.settings import Settings
from neuro_net.server import Server


@pytest.fixture
def nats():
    with Nats() as server:
        yield server


@pytest.fixture
def ran(project):
    """What the networks' tools have done."""
    project.write({"kit.py": TOOLS})
    return lambda: importlib.import_module("kit").ran


class Started:
    def __init__(self, server, client, stack, folder):
        self.service, self.client, self.stop, self.folder = server.service, client, stack.aclose, folder
        self.address = server.grpc_address


@pytest.fixture
async def serve(project, endpoint, nats, ran):
    """`await serve(name=hocon, ...)` starts a server. Names that are settings are taken as such."""
    endpoint.script = each_in_turn
    async with AsyncExitStack() as everything:

        async def serve(files=None, **given):
            settings = {k: given.pop(k) for k in list(given) if k in Settings.__dataclass_fields__}
            networks = given | (files or {})
            folder = project.root / f"server_{abs(hash(tuple(networks)))}"
            project.write({f"{folder.name}/{name}.hocon": text for name, text in networks.items()})
            defaults = {"nats": nats.url, "store": "memory://", "grpc_port": 0, "grace_seconds": 0}
            stack = await everything.enter_async_context(AsyncExitStack())
            server = await stack.enter_async_context(
                Server.start(Settings.load(registry=str(folder), **defaults | settings))
            )
            return Started(
                server, await stack.enter_async_context(Client(server.grpc_address)), stack, folder
            )

        yield serve
