import asyncio
import os
import subprocess
import sys
from collections import Counter
from contextlib import AsyncExitStack, aclosing

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from neuro_net import Client, TurnError
from neuro_net.config.settings import Settings
from neuro_net.server import Server
from neuro_net.service.access.keys import Keys
from neuro_net.stores import open_store
from neuro_net.telemetry import metrics
from neuro_net.testing import Call, Reply

DESK = """
    llm_config { model_name = gpt-4o, max_retries = 0 }
    agents = [{ name = desk, instructions = Help, tools = [look, fail, wait, reserve] }]
    tools = [
      { name = look, class = kit.look }, { name = fail, class = kit.fail }, { name = wait, class = kit.wait }
      { name = reserve, class = kit.reserve, allow.reservations = true }
    ]
"""


@pytest.fixture
async def serve(project, endpoint):
    project.write({"registries/desk.hocon": DESK})
    async with AsyncExitStack() as stack:

        async def serve(**settings):
            loaded = Settings.load(registry=str(project.registries), grpc_port=0, grace_seconds=0, **settings)
            server = await stack.enter_async_context(Server.start(loaded))
            return server, await stack.enter_async_context(Client(server.grpc_address))

        yield serve


async def get(server, key=None):
    headers = {"authorization": f"Bearer {key}"} if key else {}
    async with (
        aiohttp.ClientSession() as http,
        http.get(f"{server.http_url}/metrics", headers=headers) as got,
    ):
        return got.status, await got.text()


def parsed(text):
    """Values by name and then labels, in the order of the labels' names."""
    return Counter(
        {
            (each.name.removeprefix("neuro_net_"), *(v for _, v in sorted(each.labels.items()))): each.value
            for family in text_string_to_metric_families(text)
            for each in family.samples
            if each.name.startswith("neuro_net_") and each.name.endswith(("total", "count", "flight"))
        }
    )


async def scrape(server):
    return parsed((await get(server))[1])


async def test_turns_models_and_tools_are_counted(serve, endpoint):
    endpoint.script = [[Call("look"), Call("fail"), Call("made_up")], "Done.", Reply(status=500)]
    server, client = await serve()
    before = await scrape(server)
    answer = await client.chat("desk", "Hi")
    for network in ("desk", "no-such-network"):
        with pytest.raises(TurnError):
            await client.chat(network, "Hi")
    assert await scrape(server) - before == {
        ("turns_total", "desk", "ok"): 1,
        ("turns_total", "desk", "model_error"): 1,
        ("turns_total", "(none)", "not_found"): 1,
        ("turn_seconds_count", "desk"): 2,
        ("turn_seconds_count", "(none)"): 1,
        ("model_calls_total", "openai:gpt-4o", "desk", "ok"): 2,
        ("model_calls_total", "openai:gpt-4o", "desk", "error"): 1,
        ("model_seconds_count", "openai:gpt-4o"): 3,
        ("tokens_total", "openai:gpt-4o", "desk", "input"): 20,
        ("tokens_total", "openai:gpt-4o", "desk", "output"): 10,
        ("cost_dollars_total", "openai:gpt-4o", "desk"): pytest.approx(answer.usage.cost),
        ("tool_calls_total", "desk", "ok", "look"): 1,
        ("tool_calls_total", "desk", "error", "fail"): 1,
    }


async def test_a_turn_is_in_flight_until_it_is_cancelled(serve, endpoint):
    endpoint.script = [Call("wait")]
    server, client = await serve()
    before = await scrape(server)
    async with aclosing(client.stream("desk", "Hi")) as events:
        await anext(events)
        assert (await scrape(server) - before)["turns_in_flight",] == 1
    async with asyncio.timeout(10):
        while not (change := await scrape(server) - before)["turns_total", "desk", "cancelled"]:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    assert (change["turns_in_flight",], change["tool_calls_total", "desk", "cancelled", "wait"]) == (0, 1)


async def test_a_turn_past_the_limit_is_counted(serve, endpoint):
    endpoint.script = [Call("wait")]
    server, client = await serve(max_turns=1)
    before = await scrape(server)
    async with aclosing(client.stream("desk", "Hi")) as events:
        await anext(events)
        with pytest.raises(TurnError, match="--max-turns"):
            await client.chat("desk", "Hi")
    assert (await scrape(server) - before)["overloads_total",] == 1


async def test_a_reservations_id_is_no_label(serve, endpoint):
    endpoint.script = lambda request: Call("reserve") if request.last == "Reserve" else request.last
    server, client = await serve()
    id = (await client.chat("desk", "Reserve")).text
    before = await scrape(server)
    await client.chat(id, "Hi")
    assert (await scrape(server) - before)["turns_total", "(reservation)", "ok"] == 1
    assert id not in (await get(server))[1]


def test_names_past_the_limit_share_one_series(monkeypatch):
    monkeypatch.setattr(metrics, "MAX_SERIES", 0)
    before = parsed(metrics.exposition().decode())
    for number in range(3):
        metrics.count_tool_call("desk", f"tool {number}", "ok")
    assert parsed(metrics.exposition().decode()) - before == {("tool_calls_total", *["(other)"] * 3): 3}


async def test_metrics_need_their_scope(serve, project):
    server, _ = await serve(auth="keys")
    store = open_store(None, project.root)
    keys = [await Keys(store).create("acme", [scope]) for scope in ("metrics", "admin", "agents:*:run")]
    await store.aclose()
    assert [(await get(server, key))[0] for key in (*keys, None)] == [200, 200, 404, 401]


def test_processes_that_share_a_folder_are_summed(tmp_path):
    program = """if True:
        from neuro_net.telemetry import metrics
        metrics.count_turn("desk", "ok", 1)
        print(metrics.exposition().decode())
    """
    environment = os.environ | {"PROMETHEUS_MULTIPROC_DIR": str(tmp_path)}
    for total in (1, 2):
        text = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
        assert parsed(text)["turns_total", "desk", "ok"] == total
