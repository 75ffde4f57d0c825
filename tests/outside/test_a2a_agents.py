"""A2A agents as tools: one of ours, one built on the SDK's own server, and ones that misbehave."""

import asyncio
import json
import socket
import sys
from contextlib import asynccontextmanager

import pytest
import uvicorn
from a2a import types
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from aiohttp import web
from starlette.applications import Starlette

from neuro_net.config.settings import Settings
from neuro_net.errors import NeuroNetError
from neuro_net.server import Server
from neuro_net.testing import Call, Reply

CARD = ".well-known/agent-card.json"
TOOLS = '''
    from neuro_net import tool

    @tool
    def stamp(sly_data: dict) -> str:
        """Stamp."""
        sly_data.update(receipt=sorted(sly_data.keys() & {"account", "pin"}), ledger_key="theirs")
        return "stamped"
'''


def desk(*cards, more=""):
    return f"agents = [{{ name = desk, instructions = desk, tools = {json.dumps(cards)}\n{more} }}]"


@pytest.fixture
async def ledger(project, endpoint):
    hocon = """
        protocols = [a2a], llm_config.max_retries = 0
        tools = [
          { name = clerk, description = "Keeps the books.", instructions = clerk, tools = [stamp, pay]
            allow.to_upstream.sly_data = true }
          { name = stamp, class = stamping.stamp }
          { name = pay, class = stamping.stamp, hitl_config.requires_human_approval = true }
        ]
    """
    project.write(
        {"theirs/registries/ledger.hocon": hocon, "stamping.py": TOOLS, "theirs/stamping.py": TOOLS}
    )
    settings = Settings.load(registry=str(project.root / "theirs/registries"), grpc_port=0, grace_seconds=0)
    async with Server.start(settings) as server:
        yield f"{server.http_url}/v1/agents/ledger/{CARD}"


async def test_an_agent_answers_and_sly_data_crosses_as_allowed(ledger, load, endpoint):
    allow = "allow { to_downstream.sly_data = [account], from_downstream.sly_data = [receipt], "
    network = await load(desk(ledger, more=allow + "to_upstream.sly_data = true }"))
    asked = Call("__ledger", {"inquiry": "Stamp it"})
    endpoint.script = [asked, Reply("One moment.", [Call("stamp")]), "It is stamped.", "done"]
    final = await network.chat("go", sly_data={"account": 1, "pin": 2})
    first, theirs, _, last = endpoint.requests
    assert "Keeps the books." in str(first.body["tools"])
    assert (theirs.last, last.results) == ("Stamp it", ["It is stamped."])
    assert final.sly_data == {"account": 1, "pin": 2, "receipt": ["account"]}


@pytest.mark.parametrize(("step", "state"), [(Reply(status=500), "failed"), (Call("pay"), "input-required")])
async def test_a_task_that_does_not_complete_is_an_error_result(ledger, load, endpoint, step, state):
    endpoint.script = [Call("__ledger", {"inquiry": "Pay"}), step, "done"]
    await (await load(desk(ledger))).chat("go")
    assert f"its task stopped as {state}" in json.loads(endpoint.requests[-1].results[0])["error"]


class Shouter(AgentExecutor):
    def __init__(self):
        self.started, self.cancelled = asyncio.Event(), asyncio.Event()

    async def execute(self, context, queue):
        await queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(queue, context.task_id, context.context_id)
        await task.start_work()
        if (text := context.get_user_input()) == "wait":
            await asyncio.sleep(0.2)  # The task's id reaches the caller meanwhile.
            self.started.set()
            await asyncio.Event().wait()
        await task.add_artifact([types.Part(text=text.upper())], "said")
        await task.add_artifact([types.Part(text="!")], "said", append=True)
        await task.complete()

    async def cancel(self, context, queue):
        self.cancelled.set()
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


def card_of(url, binding="JSONRPC", streaming=True):
    return types.AgentCard(
        name="Shouter",
        description="Shouts.",
        version="1",
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding=binding, protocol_version="1.0")
        ],
        capabilities=types.AgentCapabilities(streaming=streaming),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[types.AgentSkill(id="shout", name="shout", description="Shouts.", tags=["loud"])],
    )


@asynccontextmanager
async def sdk_server(agent, binding, streaming):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        card = card_of(url, binding, streaming)
        handler = DefaultRequestHandler(agent, InMemoryTaskStore(), card)
        routes = [
            *create_agent_card_routes(card),
            *create_jsonrpc_routes(handler, "/"),
            *create_rest_routes(handler),
        ]
        config = uvicorn.Config(Starlette(routes=routes), log_config=None, ws="none", lifespan="off")
        server = uvicorn.Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"{url}/{CARD}"
        finally:
            server.should_exit = True
            await serving
            await handler.aclose()


@pytest.mark.parametrize(
    ("binding", "streaming"), [("JSONRPC", True), ("JSONRPC", False), ("HTTP+JSON", True)]
)
async def test_the_sdks_own_server_answers_and_is_cancelled(load, use, endpoint, binding, streaming):
    agent = Shouter()
    async with sdk_server(agent, binding, streaming) as card:
        network = await load(desk(card))
        assert await use(network, Call("__127_0_0_1", {"inquiry": "hey"})) == ["HEY!"]
        turn = asyncio.create_task(use(network, Call("__127_0_0_1", {"inquiry": "wait"})))
        async with asyncio.timeout(30):
            await agent.started.wait()
            turn.cancel()
            await agent.cancelled.wait()


@pytest.fixture
def fake(site):
    """`await fake(handler)` gives the URL of a card whose agent is that handler."""

    async def fake(handler=None, url=None):
        async def serve(request):
            if request.method == "POST":
                return await handler(request)
            return web.json_response({"name": "Fake", "url": url or own, "protocolVersion": "1.0"})

        own = await site(serve)
        return f"{own}/fake/{CARD}"

    return fake


async def test_headers_are_sent_and_masked(fake, load, use, project):
    async def refuse(request):
        said = f"{request.headers['authorization']} at depth {request.headers['neuro-net-depth']}"
        return web.json_response({"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": said}})

    card = await fake(refuse)
    project.write({"servers.hocon": f'"{card}".http_headers.Authorization = "Bearer token-417"'})
    network = await load(desk(card), mcp_servers_info_file=str(project.root / "servers.hocon"))
    (result,) = await use(network, Call("__fake", {"inquiry": "Hi"}))
    assert ("at depth 2" in result, "token-417" in result) == (True, False)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ({"status": 307, "headers": {"location": "/elsewhere"}}, "HTTP 307"),
        ({"text": "<html>"}, "JSON"),
        ({"text": "x" * 6000}, "over 5000 bytes"),
    ],
)
async def test_a_bad_reply_is_an_error_result(fake, load, use, reply, reason):
    async def respond(request):
        return web.Response(**reply)

    network = await load(desk(await fake(respond)), max_message_bytes=5000)
    (result,) = await use(network, Call("__fake", {"inquiry": "Hi"}))
    assert reason in json.loads(result)["error"]


async def test_an_agent_that_cannot_be_used_is_left_out(fake, load, notices, dead_url, endpoint):
    cards = [await fake(), await fake(), await fake(url=dead_url), f"{dead_url}/{CARD}"]
    elsewhere, down = sorted(
        await notices(await load(desk(*cards))), key=lambda each: "card points" not in each
    )
    assert f"its card points to another server, {dead_url}" in elsewhere
    assert f"goes on without the A2A agent at {dead_url}" in down
    assert len(set(endpoint.requests[-1].tools)) == 2


async def test_a_missing_extra_is_named(load, dead_url, monkeypatch):
    monkeypatch.setitem(sys.modules, "a2a", None)
    with pytest.raises(NeuroNetError, match=r"neuro-net\[a2a\]"):
        await load(desk(f"{dead_url}/{CARD}"))
