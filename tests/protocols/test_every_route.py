"""The same cases through gRPC and every HTTP route, on a server that asks for keys."""

import asyncio
import json
from functools import partial

import aiohttp
import jsonschema_rs
import pytest
from drivers import ROUTES

from neuro_net.service.access.keys import Keys
from neuro_net.stores import open_store
from neuro_net.testing import Call, Reply

WHOLE = ("api-v1", "openai", "run")
"""These send no tokens."""
EMAIL = "kim@example.org"
COMMON = """
    protocols = [mcp, a2a, ag-ui, openai]
    llm_config { model_name = gpt-4o, max_retries = 0 }
"""
FILES = {
    "registries/manifest.hocon": """
        "desk.hocon" = true
        "form.hocon" = true
        "steps.hocon" = true
        "halves.hocon" = true
    """,
    "registries/desk.hocon": COMMON
    + """
        middleware = [{ class = neuro_net.middleware.RedactionMiddleware, args.types = [email] }]
        agents = [{ name = desk, instructions = Help, tools = [wait, look] }]
        tools = [{ name = wait, class = coded_tools.counter.wait }, { name = look, class = book.look }]
    """,
    "registries/form.hocon": COMMON
    + "agents = [{ name = clerk, instructions = Fill, structured_output.schema { town = str } }]",
    "registries/steps.hocon": COMMON
    + """
        agents = [
          { name = greeter, instructions = Greet, streaming_config.show_output_to_user = true }
          { name = clerk, instructions = Fill, structured_output.schema { town = str } }
        ]
        edges = [{ from = greeter, to = clerk }, { from = clerk, to = END }]
    """,
    "registries/halves.hocon": COMMON
    + "agents = [{ name = desk, instructions = Help, middleware = [{ class = book.Halves }] }]",
    "book.py": f'''
        from langchain.agents.middleware import AgentMiddleware
        from langgraph.types import interrupt

        from neuro_net import tool

        class Halves(AgentMiddleware):
            async def abefore_model(self, state, runtime):
                if state["messages"][-1].text == "Fail":
                    raise ValueError("cut " + chr(0xD83D))
                interrupt("cut " + chr(0xD83D))

        @tool
        def look(progress_reporter) -> str:
            """Find an address."""
            progress_reporter.report("Found {EMAIL}")
            return "{EMAIL}"
    ''',
}


@pytest.fixture(params=ROUTES)
def route(request):
    return request.param


@pytest.fixture
async def keys(shop):
    store = open_store(None, shop.root)
    yield Keys(store)
    await store.aclose()


@pytest.fixture
async def server(shop, project):
    project.write(FILES)
    return await shop.serve(auth="keys")


@pytest.fixture
async def ask(route, server, keys):
    place = server.grpc_address if route == "grpc" else server.http_url
    return partial(ROUTES[route], place, key=await keys.create("acme", ["agents:*:run"], subject="kim"))


async def test_an_answer(ask, endpoint):
    endpoint.script = [Call("look"), "We open at nine, José."]
    outcome = await ask("desk", "Wann öffnet ihr?")
    assert (outcome.answer, outcome.failure) == ("We open at nine, José.", None)
    assert endpoint.requests[0].last == "Wann öffnet ihr?"


async def test_streaming(ask, route, shop, endpoint):
    endpoint.script = [Reply("One moment.", [Call("wait")]), "We open at nine."]
    turn = asyncio.create_task(ask("desk", "When?"))
    await shop.reached("started")
    shop.release()
    outcome = await turn
    if route in WHOLE:
        assert (outcome.streamed, outcome.answer) == ([], "We open at nine.")
    else:
        assert "".join(outcome.streamed) == "One moment.\n\nWe open at nine."
        assert len(outcome.streamed) > 1


@pytest.mark.parametrize(("network", "before"), [("form", []), ("steps", ["One moment."])])
async def test_a_structured_answer(ask, route, endpoint, network, before):
    endpoint.script = [*before, '{"town": "Köln"}']
    outcome = await ask(network, "Where?")
    if not route.startswith("openai"):
        assert outcome.structure == {"town": "Köln"}
    if route.startswith(("openai", "mcp", "ag-ui")):  # Their clients show people, or models, only the text.
        shown = (outcome.answer or "".join(outcome.streamed)).removeprefix("One moment.").strip()
        assert json.loads(shown.removeprefix("```json").removesuffix("```")) == {"town": "Köln"}


async def test_a_structure_that_the_tokens_spelt_out_is_not_said_again(shop_url, endpoint):
    endpoint.script = [said := '```json\n{"town": "Köln"}\n```']
    outcome = await ROUTES["ag-ui"](shop_url, "town/shop", "Where?")
    assert ("".join(outcome.streamed), outcome.structure) == (said, {"town": "Köln"})


async def test_no_text_breaks_a_line_of_a_stream(ask, route, endpoint):
    endpoint.script = [said := "one\u2028two\x85three\u2029four"]
    outcome = await ask("desk", "Count")
    assert outcome.answer == said
    if route not in ("grpc", "run", "openai", "mcp"):  # MCP's SDK writes its own streams.
        assert len(outcome.wire.splitlines()) == outcome.wire.count("\n")


async def test_half_a_surrogate_pair_loses_no_approval_and_no_failure(ask, route):
    assert ("Waiting for approval" if route == "api-v1" else "cut ?") in (await ask("halves", "Ask")).wire
    assert (await ask("halves", "Fail")).failure == "middleware_error"


async def test_a_failure(ask, endpoint):
    endpoint.script = [Reply("One moment.", [Call("look")]), Reply("no such pin: 7731-secret", status=500)]
    outcome = await ask("desk", "When?", sly_data={"pin": "7731-secret"})
    assert (outcome.answer, outcome.failure) == (None, "model_error")
    assert "error_id" in outcome.wire
    assert "7731-secret" not in outcome.wire


async def test_a_cancellation(ask, shop, endpoint):
    endpoint.script = [Call("wait"), "Hello."]
    turn = asyncio.create_task(ask("desk", "Wait", conversation="talk"))
    await shop.reached("started")
    turn.cancel()
    await asyncio.wait([turn])
    await shop.reached("cancelled")
    assert (await ask("desk", "Hi", conversation="talk")).answer == "Hello."


@pytest.mark.parametrize("key", [None, "nn_wrong"])
async def test_no_credential(ask, route, endpoint, key):
    outcome = await ask("desk", "Hi", key=key)
    assert (outcome.failure, outcome.status) == ("unauthenticated", None if route == "grpc" else 401)
    assert not endpoint.requests


async def test_a_wrong_scope_is_the_same_as_no_such_network(ask, route, keys, endpoint):
    key = await keys.create("acme", ["agents:form:run"])
    for network in ("desk", "dusk"):
        outcome = await ask(network, "Hi", key=key)
        assert (outcome.failure, outcome.status) == ("not_found", {"grpc": None, "mcp": 200}.get(route, 404))
    assert "desk" not in outcome.wire
    assert not endpoint.requests


async def test_another_tenants_session(ask, route, keys, endpoint):
    endpoint.script = lambda request: " ".join(m["content"] for m in request.messages if m["role"] == "user")
    other = await keys.create("globex", ["admin"], subject="kim")
    assert (await ask("desk", "first", conversation="talk")).answer == "first"
    assert (await ask("desk", "other", conversation="talk", key=other)).answer == "other"
    continued = await ask("desk", "second", conversation="talk")
    assert continued.answer == ("second" if route == "api-v1" else "first second")


async def test_redaction(ask, endpoint):
    endpoint.script = [
        Reply(f"Is it {EMAIL} then?", [Call("look")]),
        Reply(chunks=["Write to ki", "m@exam", "ple.org today."]),
    ]
    outcome = await ask("desk", f"I am {EMAIL}")
    assert outcome.answer.endswith("Write to [REDACTED_EMAIL] today.")
    sent = json.dumps([each.messages for each in endpoint.requests])
    assert "m@exam" not in outcome.wire + "".join(outcome.streamed) + sent


@pytest.mark.parametrize(
    "path",
    ["/v1/chat/completions", "/mcp", "/v1/agents/desk/a2a", "/v1/agents/desk/ag-ui", "/v1/agents/desk/run"],
)
async def test_refusals_fit_the_openapi_document(server, keys, path):
    key = await keys.create("acme", ["agents:*:run"])
    async with aiohttp.ClientSession(server.http_url) as http:
        async with http.get("/openapi.json") as response:
            document = await response.json()
        described = document["paths"][path.replace("desk", "{network}")]["post"]["responses"]["default"]
        schema = described["content"]["application/json"]["schema"] | {"components": document["components"]}
        for credential, status in ((key, 400), ("nn_wrong", 401)):
            async with http.post(
                path, data="{", headers={"authorization": f"Bearer {credential}"}
            ) as response:
                assert (response.status, "www-authenticate" in response.headers) == (status, status == 401)
                jsonschema_rs.validate(schema, await response.json())


@pytest.mark.parametrize("path", ["/api/v1/list", "/v1/agents", "/v1/models"])
async def test_a_list_leaves_out_what_the_caller_may_not_run(server, keys, path):
    headers = {"authorization": f"Bearer {await keys.create('acme', ['agents:form:run'])}"}
    async with aiohttp.ClientSession() as http, http.get(server.http_url + path, headers=headers) as response:
        listed = await response.text()
    assert '"form"' in listed
    assert "desk" not in listed
