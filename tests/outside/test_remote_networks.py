import asyncio
import json
import socket
from contextlib import AsyncExitStack, ExitStack
from types import SimpleNamespace

import pytest
from aiohttp import web
from peers import neuro_san_server

from neuro_net import ConfigError, TurnError
from neuro_net.config.settings import Settings
from neuro_net.server import Server
from neuro_net.testing import Call, Reply

ASK = Call("__vault", {"inquiry": "open?"})
VAULT = """
    llm_config { model_name = gpt-4o }
    tools = [{
      name = keeper, instructions = keeper, function.description = "Keeps things."
      allow.to_upstream.sly_data = [card, basket]
    }]"""


def desk(*urls, more=""):
    return f"""llm_config {{ model_name = gpt-4o }}
        tools = [{{ name = desk, instructions = desk, function.description = Desk, tools = {json.dumps(urls)}
                    allow.to_upstream.sly_data = true\n{more} }}]"""


def said(text="", kind="AGENT_FRAMEWORK", **more):
    return {"response": {"type": kind, "text": text, **more}}


@pytest.fixture
async def fake(site):
    """A server that streams `fake.lines`, of which None hangs."""
    fake = SimpleNamespace(lines=[said("yes")], function={}, requests=[], status=200, left=asyncio.Event())

    async def handle(request):
        fake.requests.append(SimpleNamespace(path=request.path, body=await request.read()))
        if request.method == "GET":
            return web.json_response({"function": fake.function})
        headers = {"Content-Type": "application/json", "Location": "/elsewhere"}
        response = web.StreamResponse(status=fake.status, headers=headers)
        await response.prepare(request)
        try:
            for line in fake.lines:
                await (response.write(json.dumps(line).encode() + b"\n") if line else asyncio.Event().wait())
        finally:
            fake.left.set()
        return response

    fake.url = await site(handle) + "/vault"
    return fake


@pytest.fixture
async def serve(tmp_path, endpoint):
    """`await serve(kind, networks)` starts our server or neuro-san's, and gives its URL."""
    async with AsyncExitStack() as stack:

        async def serve(kind, networks, **settings):
            folder = tmp_path / f"{kind}{len(list(tmp_path.iterdir()))}" / "registries"
            folder.mkdir(parents=True)
            manifest = folder / "manifest.hocon"
            manifest.write_text(json.dumps({f"{name}.hocon": True for name in networks}))
            for name, text in networks.items():
                (folder / f"{name}.hocon").write_text(text)
            if kind == "neuro-san":
                folder.with_name("coded_tools").mkdir()  # Without one it fails every turn.
                peer = stack.enter_context(ExitStack())
                return await asyncio.to_thread(peer.enter_context, neuro_san_server(manifest))
            loaded = Settings.load(registry=str(manifest), grpc_port=0, reload=False, **settings)
            return (await stack.enter_async_context(Server.start(loaded))).http_url

        yield serve


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.mark.parametrize("kind", ["ours", "neuro-san"])
async def test_we_call_a_real_server(serve, load, endpoint, use, kind):
    url = await serve(kind, {"vault": VAULT}) + "/vault"
    allow = "allow.to_downstream.sly_data = [card], allow.from_downstream.sly_data { card = back }"
    network = await load(desk(url, more=allow))
    endpoint.script = [ASK, "It is open.", "done"]
    final = await network.chat("hi", sly_data={"card": "4111", "basket": ["fig"]})
    asked, inside, told = endpoint.requests
    assert asked.body["tools"][0]["function"]["description"] == "Keeps things."
    assert "open?" in inside.last
    assert told.results == ["It is open."]
    assert final.sly_data == {"card": "4111", "basket": ["fig"], "back": "4111"}
    assert (final.usage.model_calls, final.usage.total_tokens) == (3, 45)
    assert sum(each.model_calls for each in final.usage.models.values()) == 3
    assert final.usage.agents[url].total_tokens == 15

    refusal = Reply("The model is away.", status=400)
    endpoint.script = lambda request: (
        refusal if "keeper" in request.system else "".join(request.results) or ASK
    )
    assert json.loads((await network.chat("hi")).text)["error"].startswith(f"{url} failed: ")


@pytest.mark.parametrize(("kind", "model_calls"), [("ours", 7), ("neuro-san", 11)])
async def test_two_servers_that_call_each_other_stop(serve, load, endpoint, kind, model_calls):
    port = free_port()
    other = await serve(kind, {"pong": desk(f"http://127.0.0.1:{port}/ping")})
    ours = await serve("ours", {"ping": desk(f"{other}/pong")}, http_port=port, max_depth=8)
    endpoint.script = lambda request: "".join(request.results) or Call(request.tools[0], {"inquiry": "you?"})
    final = await (await load(desk(f"{ours}/ping"))).chat("hi", timeout=60)
    assert "calls between servers are nested 8 deep" in final.text
    assert len(endpoint.requests) == model_calls


async def test_neuro_san_calls_us(serve, load, endpoint):
    ours = await serve("ours", {"vault": VAULT})
    theirs = await serve("neuro-san", {"front": desk(f"{ours}/vault")})
    endpoint.script = [Call("__front", {"inquiry": "ask"}), ASK, "It is open.", "They say so.", "done"]
    await (await load(desk(f"{theirs}/front"))).chat("hi")
    assert "keeper" in endpoint.requests[2].system
    assert "It is open." in endpoint.requests[3].results[0]


async def test_nothing_crosses_by_default_and_the_schema_is_kept(fake, load, endpoint):
    fake.function = {"parameters": {"type": "object", "properties": {"inquiry": {"type": "float"}}}}
    fake.lines = [said("", "AGENT_PROGRESS"), said("yes", structure={"a": 1}, sly_data={"note": 1})]
    network = await load(desk(fake.url))
    for _ in range(2):
        endpoint.script = [Call("__vault", {"inquiry": 1.5}), "done"]
        assert (await network.chat("hi", sly_data={"card": "4111"})).sly_data == {"card": "4111"}
    assert [each.path for each in fake.requests] == [
        "/api/v1/vault/function",
        *["/api/v1/vault/streaming_chat"] * 2,
    ]
    assert b"4111" not in fake.requests[1].body
    assert endpoint.requests[0].schemas["__vault"]["properties"] == {"inquiry": {"type": "number"}}
    assert endpoint.requests[1].results == ['yes\n```json\n{"a":1}\n```']


@pytest.mark.parametrize("relayed", [False, True])
async def test_messages_are_relayed_only_when_asked_for(fake, load, endpoint, relayed):
    keeper = [{"tool": "keeper", "instantiation_index": 1}]
    fake.lines = [said("half", "AGENT_PROGRESS", origin=keeper), said("hm", "AI", origin=keeper), said("yes")]
    network = await load(desk(fake.url, more=f'allow.from_downstream.messages = ["{fake.url}"]' * relayed))
    endpoint.script = [ASK, "done"]
    events = [each async for each in network.stream("hi", trace=True)]
    theirs = [(each.type, each.text) for each in events if each.origin == ("desk", "__vault", "keeper")]
    assert theirs == [("progress", "half"), ("message", "hm")] * relayed


@pytest.mark.parametrize(
    ("status", "lines", "message"),
    [
        (200, [said("Error from keeper: no model")], "no model"),
        (200, [said('```json\n{"error": "no model", "tool": "keeper"}\n```')], "no model"),
        (200, [said(structure={"error": "no model", "tool": "keeper"})], "no model"),
        (200, [said("No key is set.", chat_context={})], "No key is set."),
        (200, [{"error": "Request timeout"}], "Request timeout"),
        (200, [said("Retrying", origin=[{"tool": "keeper"}])], "ended without an answer"),
        (200, [said("")], "is empty"),
        (200, [["odd"]], "not a stream of chat messages"),
        (200, [said("a" * 9000)], "--max-message-bytes"),
        (200, [None], "no answer within"),
        (503, [{"error": "busy"}], 'HTTP 503 {"error": "busy"}'),
        (307, [], "HTTP 307"),
    ],
)
async def test_a_failure_there_is_no_answer(fake, load, use, monkeypatch, status, lines, message):
    if None in lines:
        monkeypatch.setattr("neuro_net.runtime.outside.SHARE_OF_TIME", 0.001)
    fake.status, fake.lines = status, lines
    (result,) = await use(await load(desk(fake.url), max_message_bytes=8000), ASK)
    assert message in json.loads(result)["error"]
    assert len(fake.requests) == 2


async def test_its_usage_counts_against_the_turn(fake, load, endpoint):
    fake.lines = [said("", "AGENT", structure={"total_tokens": 900, "successful_requests": 9}), said("yes")]
    network, endpoint.script = await load(desk(fake.url), max_model_calls=10), [ASK, "done"]
    with pytest.raises(TurnError, match="more than 10 model calls"):
        await network.chat("hi")


async def test_a_stopped_turn_hangs_up(fake, load, endpoint):
    fake.lines, endpoint.script = [said("half", "AGENT_PROGRESS"), None], [ASK]
    events = (await load(desk(fake.url, more="allow.from_downstream.messages = true"))).stream("hi")
    assert (await anext(events)).text == "half"
    await events.aclose()
    await asyncio.wait_for(fake.left.wait(), 20)


async def test_the_agent_goes_on_without_a_dead_server(fake, load, notices, endpoint, dead_url):
    (told,) = await notices(await load(desk(dead_url.replace("//", "//me:word-4410@") + "/safe", fake.url)))
    assert told.startswith(f"desk goes on without {dead_url}/safe: ")
    assert "word-4410" not in told
    assert endpoint.requests[0].tools == ["__vault"]


async def test_localhost_prefers_the_local_network(fake, load, endpoint):
    near = fake.url.replace("127.0.0.1", "localhost")
    network = await load(desk(near, near.replace("vault", "a/safe")), {"registries/vault.hocon": VAULT})
    endpoint.script = [ASK, "It is open.", "done"]
    await network.chat("hi")
    assert endpoint.requests[0].tools == ["__vault", "__a__safe"]
    assert endpoint.requests[2].results == ["It is open."]
    assert [each.path for each in fake.requests] == ["/api/v1/a/safe/function"]


async def test_networks_of_one_name_are_told_apart(fake, load, notices, endpoint):
    await notices(await load(desk("/vault", fake.url), {"registries/vault.hocon": VAULT}))
    port = fake.url.split(":")[2].removesuffix("/vault")
    assert endpoint.requests[0].tools == ["__vault", f"__127_0_0_1_{port}__vault"]


@pytest.mark.parametrize("url", ["http://127.0.0.1:1", "http://127.0.0.1:port/a", "http:///a", {"url": "a"}])
async def test_a_wrong_url_is_a_load_error(load, url):
    with pytest.raises(ConfigError, match=r"main.hocon:2: .*a URL in 'tools' is wrong"):
        await load(desk(url))
