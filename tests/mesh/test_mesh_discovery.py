"""Who finds whom."""

import json

import nats as nats_py
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mesh_kit import answers, events_of, network

from neuro_net import Client
from neuro_net.config.settings import Settings
from neuro_net.runtime.mesh.contract import Address
from neuro_net.service.catalog import validate
from neuro_net.transports.nats.subjects import Route

ANY = 'accepted_networks = ["*.*"]'


async def offered(server, endpoint, name="desk"):
    endpoint.script = ["done"]
    await server.client.chat(name, "go")
    return endpoint.requests[-1].tools


async def test_both_sides_must_accept_and_none_finds_itself(serve, endpoint):
    await serve(
        stock=network(),
        pricing=network(mesh='namespace = finance, accepted_networks = ["shop.desk"]'),
        ledger=network(mesh="namespace = finance"),
        analytics=network(mesh=f"namespace = lab, {ANY}"),
        secrets=network(mesh=f"namespace = lab, {ANY}"),
    )
    mesh = 'namespace = shop, accepted_networks = ["shop.*", "finance.*", "*.analytics"]'
    front = await serve(desk=network("mesh:*.*", "mesh:shop.stock", mesh=mesh), till=network("mesh:*.*"))
    assert await offered(front, endpoint) == [
        "finance__pricing",
        "lab__analytics",
        "shop__stock",
        "shop__till",
    ]
    assert await offered(front, endpoint, "till") == ["shop__desk", "shop__stock"]


async def test_a_peer_gives_its_description_and_parameters(serve, endpoint):
    schema = {"type": "object", "properties": {"sku": {"type": "string"}}}
    await serve(stock=network(agent=f"function.parameters = {json.dumps(schema)}"))
    await offered(await serve(desk=network("mesh:shop.stock")), endpoint)
    tool = endpoint.requests[0].body["tools"][0]
    tool = tool.get("function", tool)
    assert (tool["description"], tool["parameters"]) == ("Helps.", schema)


async def test_peers_arrive_change_and_leave(serve):
    front = await serve(desk=network("mesh:*.stock", mesh=f"namespace = shop, {ANY}"))
    notice, *_, final = await events_of(front.client, "desk")
    assert (final.text, "goes on without mesh:*.stock" in notice.text) == ("[]", True)
    back = await serve(stock=network("charge"))
    await answers(front.client, "desk", "[[charged 5]]")
    (back.folder / "stock.hocon").write_text(
        network("charge", mesh="namespace = shop, accepted_networks = a.b")
    )
    await answers(front.client, "desk", "[]")
    assert "shop.stock does not accept shop.desk" in (await events_of(front.client, "desk"))[0].text
    (back.folder / "stock.hocon").write_text(network("prepare", mesh=f"namespace = lab, {ANY}"))
    await answers(front.client, "desk", "[[prepared]]")
    await back.stop()
    await answers(front.client, "desk", "[]")


async def test_a_capability_goes_to_whoever_is_alive(serve):
    able = "namespace = shop, capabilities = [paying]"
    first = await serve(a=network("charge", mesh=able), other=network())
    await serve(b=network("prepare", mesh=able))
    front = await serve(desk=network("mesh:capability:paying"))
    assert (await front.client.chat("desk", "go")).text == "[[charged 5]]"
    await first.stop()
    assert (await front.client.chat("desk", "go")).text == "[[prepared]]"


async def test_replicas_share_the_calls_and_each_runs_once(serve, ran):
    for _ in range(2):
        await serve(stock=network("charge"))
    front = await serve(desk=network("mesh:shop.stock"))
    for _ in range(8):
        assert (await front.client.chat("desk", "go")).text == "[[charged 5]]"
    assert len(ran()) == 8


async def test_odd_names_stay_apart(serve, endpoint, nats):
    names = ["a.b", "a_b", "a b", "*", ">", "café"]
    await serve({name: network() for name in names})
    tools = await offered(await serve(desk=network("mesh:shop.*")), endpoint)
    assert len(set(tools)) == len(names)
    async with Client(nats.url) as client:
        assert {each.name for each in await client.list()} == {f"shop.{name}" for name in (*names, "desk")}


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(min_size=1, max_size=40), st.text(min_size=1, max_size=40))
def test_any_name_is_one_token_of_a_subject(first, second):
    route = Route(Address("a", first), Address("b", second), "open", "1")
    assert len(str(route).split(".")) == 7
    assert not set(str(route)) & set("*> \r\n\t")
    assert Route.read(str(route)) == route


def test_a_pattern_matches_each_part_apart():
    assert Address("lab", "analytics").matches("*.analytics")
    assert not Address("lab", "fake.analytics").matches("*.analytics")


async def test_nats_tools_see_the_service_and_noise_does_no_harm(serve, nats):
    await serve(stock=network("charge"))
    front = await serve(desk=network("mesh:shop.*"))
    async with await nats_py.connect(nats.url) as raw:
        info = json.loads((await raw.request("$SRV.INFO.neuro_net", timeout=5)).data)
        assert info["metadata"]["networks"] in ("shop.stock", "shop.desk")
        for noise in (b"", b"[]", b'{"id": "x", "metadata": {"networks": "shop.ghost shop.* > . shop.%41"}}'):
            await raw.publish("neuro_net_roll.news", noise)
            await raw.publish("neuro_net.shop.stock.shop.desk.open.1", noise, reply="elsewhere")
        await raw.flush()
    assert (await front.client.chat("desk", "go")).text == "[[charged 5]]"


async def test_without_a_mesh_the_agent_is_told_why(serve):
    front = await serve(desk=network("mesh:shop.*"), nats="")
    assert "--nats" in (await events_of(front.client, "desk"))[0].text
    front = await serve(lone=network("mesh:shop.*").replace("mesh { namespace = shop }", ""))
    assert "needs a `mesh` block" in (await events_of(front.client, "lone"))[0].text


@pytest.mark.parametrize("entry", ["mesh:pricing", "mesh:", "mesh:capability:", "mesh:shop."])
def test_a_malformed_entry_does_not_load(project, entry):
    project.write({"registries/desk.hocon": network(entry)})
    (problem,) = validate(Settings.load(registry=str(project.registries))).problems
    assert "mesh:NAMESPACE.NAME" in problem.message
