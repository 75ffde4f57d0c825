"""A service in this process, with its HTTP routes and its place on a mesh, and no socket."""

import asyncio
from contextlib import AsyncExitStack
from fnmatch import fnmatchcase
from types import SimpleNamespace

import httpx2

from neuro_net.config.settings import Settings
from neuro_net.runtime.mesh.contract import Address
from neuro_net.service import Service
from neuro_net.service.catalog import Catalog
from neuro_net.testing import Call
from neuro_net.transports import a2a, agui, mcp
from neuro_net.transports.http.app import make_app
from neuro_net.transports.nats.answering import Answering
from neuro_net.transports.nats.calling import NatsPeers
from neuro_net.transports.nats.link import Link
from neuro_net.transports.nats.location import Location
from neuro_net.transports.nats.subjects import CLIENTS, OPEN, reaching
from neuro_net.transports.nats.trust import Trust

DESK, FRONT, PEER, CLIENT = (
    *(Address("shop", name) for name in ("desk", "front", "peer")),
    Address(CLIENTS, "c"),
)

_NETWORK = """
protocols = [mcp, a2a, ag-ui]
mesh.namespace = shop
llm_config { class = neuro_net.testing.ScriptedModel, script = served.script, record = false }
agents = [{ name = agent, instructions = Help, tools = [%s], allow.from_downstream.messages = true }]
"""


def script(request):
    return Call(request.tools[0], {"inquiry": "go"}) if request.tools and not request.results else "Done."


class Broker:
    """Stands in for NATS."""

    max_payload = 2**20

    def __init__(self):
        self._subscriptions = []

    async def subscribe(self, subject, cb):
        self._subscriptions.append((subject, cb))

    async def publish(self, subject, data, reply=""):
        for pattern, take in self._subscriptions:
            if fnmatchcase(subject, pattern):
                await take(SimpleNamespace(subject=subject, data=data, reply=reply, headers=None))

    async def close(self):
        self._subscriptions.clear()


class Served:
    """`desk` answers at once. `front` first calls `shop.peer`, which a target plays with `on_knock`."""

    def __init__(self, folder):
        self.on_knock = None
        self._stack, self._runner = AsyncExitStack(), asyncio.Runner()
        self.run = self._runner.run
        (folder / "served").mkdir()
        (folder / "served/desk.hocon").write_text(_NETWORK % "")
        (folder / "served/front.hocon").write_text(_NETWORK % '"mesh:shop.peer"')
        self.run(self._open(Settings(registry=str(folder / "served"), store="memory://", reload=False)))

    def close(self):
        self.run(self._stack.aclose())
        self._runner.close()

    async def _open(self, settings):
        catalog = Catalog.load(settings)
        self.service = service = await self._stack.enter_async_context(Service.open(settings, catalog))
        assert not service.problems, service.problems
        app = make_app([each for way in (a2a, agui, mcp) for each in way.endpoints(service)], service, "0")
        http = httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost")
        self.http = await self._stack.enter_async_context(http)
        self.trust = await Trust.load(settings, service.vault)
        self.link = await self._link()
        specs = {"front": await service.spec("front")}
        self.peers = catalog.project.outside.mesh.peers = NatsPeers(self.link, specs, self.trust, 2**20)

    async def _link(self):
        link = Link(Location.parse("nats://localhost"))
        link.nats = broker = Broker()
        link.run(link._pump())
        self._stack.push_async_callback(link.close)
        for address in (DESK, FRONT, PEER, CLIENT):
            await link.attend(address)

        async def answer_roll(message):
            link.post(message.reply, b'{"id": "1", "metadata": {"networks": "shop.peer"}}')

        self.answering = Answering(self.service, link, self.trust)
        await broker.subscribe(reaching(DESK, OPEN), self.answering.on_knock)
        await broker.subscribe(reaching(PEER, OPEN), lambda message: self.on_knock(message))
        await broker.subscribe("$SRV.PING.*", answer_roll)
        return link
