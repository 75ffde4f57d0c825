import asyncio
import json
import sys

import pytest

from neuro_net import ConfigError, Network, TurnError
from neuro_net.config.settings import Settings
from neuro_net.context import Caller
from neuro_net.errors import Code
from neuro_net.events import Turn
from neuro_net.service import Service, reservations
from neuro_net.stores import Key, Put, open_store
from neuro_net.testing import Call

KIT = '''
from langchain.agents.middleware import AgentMiddleware
from neuro_net import CodedTool, tool

refunds = []


@tool
async def deploy(sly_data, reservationist, activation_capsule):
    """Deploy the network in sly_data."""
    reservation = await reservationist.reserve(sly_data.get("seconds", 60), "made up/")
    try:
        await reservationist.deploy_one(reservation, sly_data["spec"])
    except ValueError as error:
        return str(error)
    sly_data["handle"] = reservation.handle()
    if sly_data.get("use"):
        return await activation_capsule.use_tool(f"/{reservation.id}", {"inquiry": "x"})
    return "deployed"


class Pair(CodedTool):
    async def async_invoke(self, args, sly_data):
        reservationist = args["reservationist"]
        first, second = await reservationist.reserve(), await reservationist.reserve(10**9)
        async with reservationist:
            done = await reservationist.deploy(
                {
                    first: {"tools": [{"name": "a", "instructions": "first", "tools": [f"/{second.id}"]}]},
                    second: {"tools": [{"name": "b", "instructions": "second"}]},
                },
                confirmation=True,
            )
            assert not done.is_set()
        await done.wait()
        sly_data["handle"] = first.handle() | {"longest": second.get_lifetime_in_seconds()}


@tool
def refund():
    """Refund."""
    refunds.append(1)


class Note(AgentMiddleware):
    def __init__(self, note: str, folder: str = ""): ...


class Unused(Note): ...
'''

LASTING = """
import asyncio

seen, begun, go_on = [], asyncio.Event(), asyncio.Event()


class Lasting(AgentMiddleware):
    async def abefore_agent(self, state, runtime):
        begun.set()
        await go_on.wait()
        seen.append("used")

    async def aclose(self):
        seen.append("closed")
"""

NETWORK = """agents = [
  { name = maker, instructions = maker, tools = [deploy, pair, refund], allow.to_upstream.sly_data = [handle]
    middleware = [{ class = kit.Note, args { note = hello, folder = registries } }] }
  { name = deploy, class = kit.deploy, allow.reservations = true }
  { name = pair, class = kit.Pair, description = Pair, allow.reservations = true }
  { name = refund, class = kit.refund, hitl_config.requires_human_approval = true }
]"""


def spec(**keys):
    return {"tools": [{"name": "made", "instructions": "made", **keys}]}


def script(request):
    if request.results:
        return request.results[0]
    if request.system == "maker":
        return Call(request.last)
    return [Call(name, {"inquiry": "x"}) for name in request.tools] or f"I am {request.system}"


@pytest.fixture
def maker(load, endpoint):
    endpoint.script = script
    return lambda **settings: load(NETWORK, {"kit.py": KIT, ".env": "", "server.txt": ""}, **settings)


async def deploy(network, data, **options):
    final = await network.chat("deploy", sly_data={"spec": data, **options})
    return final.sly_data["handle"]["reservation_id"] if final.sly_data else final.text


async def test_a_reservation_is_callable_by_its_id_and_as_a_tool(maker):
    network = await maker()
    id = await deploy(network, spec())
    assert id.startswith("made_up_-")
    assert (await network.chat("hi", network=id)).text == "I am made"
    assert (await network.chat("deploy", sly_data={"spec": spec(), "use": True})).text == "I am made"


async def test_reservations_deployed_together_can_call_each_other(maker):
    network = await maker()
    handle = (await network.chat("pair")).sly_data["handle"]
    assert (await network.chat("hi", network=handle["reservation_id"])).text == "I am second"
    assert handle["longest"] == 24 * 3600


async def test_it_outlives_the_server_is_never_listed_and_is_its_callers_alone(maker, project):
    network = await maker()
    id = await deploy(network, spec())
    await network.aclose()
    async with Service.open(Settings(registry=str(project.registries))) as service:
        assert [each.name for each in await service.list()] == ["main"]
        callers = [Caller(), Caller(subject="lee"), Caller(tenant="other")]
        ends = [[event async for event in service.stream(Turn(id, "hi"), caller)][-1] for caller in callers]
    assert [getattr(end, "code", end.type) for end in ends] == ["final", Code.NOT_FOUND, Code.NOT_FOUND]


async def test_the_number_is_capped_and_expiry_frees_a_place(maker):
    network = await maker(max_reservations=2)
    racing = [deploy(network, spec(), seconds=1.5) for _ in range(4)]
    results = await asyncio.gather(*racing, return_exceptions=True)
    refusals = [each for each in results if isinstance(each, TurnError)]
    assert [("--max-reservations" in each.message) for each in refusals] == [True, True]
    await asyncio.sleep(1.6)
    with pytest.raises(TurnError, match="there is no network"):
        await network.chat("hi", network=next(each for each in results if isinstance(each, str)))
    assert (await deploy(network, spec())).startswith("made_up")


async def test_a_damaged_reservation_is_not_found_and_harms_no_other(maker, project, caplog):
    network = await maker()
    short, damaged, long = [await deploy(network, spec(), seconds=each) for each in (0.5, 60, 3600)]
    store = open_store(None, project.root)
    await store.write(Put(Key("default", "reservation", damaged), b"{ruin", owner="anonymous"))
    await asyncio.sleep(0.6)
    assert await store.sweep() == 1
    await store.aclose()
    assert (await network.chat("hi", network=long)).text == "I am made"
    for id in (short, damaged):
        with pytest.raises(TurnError, match="there is no network"):
            await network.chat("hi", network=id)
    assert f"{damaged} is damaged" in caplog.text


def note(**args):
    return spec(middleware=[{"class": "kit.Note", "args": {"note": "hello", "folder": "registries", **args}}])


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (spec(tools=["nothing"]), "unknown tool 'nothing'"),
        (spec(middlewares=[]), "did you mean 'middleware'"),
        (spec(middleware=[{"class": "kit.Unused", "args": {"note": "x"}}]), "the middleware 'kit.Unused'"),
        (note(note={"class": "subprocess.Popen", "args": {"args": "id"}}), "'note'"),
        (note(folder="elsewhere"), "'folder'"),
        (note(note=".env"), "'note'"),
        (spec(llm_config={"openai_api_base": "http://127.0.0.1:9/v1"}), "'base_url'"),
        (spec(llm_config={"model_kwargs": {"base_url": "127.0.0.1:9"}}), "model_kwargs"),
        (
            spec(llm_config={"class": "neuro_net.testing.ScriptedModel", "script": "os.abort"}),
            "ScriptedModel",
        ),
        (spec(llm_config={"model_name": "claude-sonnet"}), "provider 'anthropic'"),
        (spec(tools=["http://127.0.0.1:9/net"]), "http://127.0.0.1:9/net"),
        (spec(tools=["mesh:finance.*"]) | {"mesh": {"namespace": "shop"}}, "mesh:finance.*"),
        (spec(graph="kit.Unused"), "kit.Unused"),
        (spec(tools=[{"command": "id"}]), "the program 'id'"),
        (spec() | {"llm_info_file": "server.txt"}, "llm_info_file"),
        ({"tools": [*spec(tools=["x"])["tools"], {"name": "x", "toolbox": "fetch_page"}]}, "fetch_page"),
    ],
)
async def test_a_spec_gets_no_power_that_the_registry_has_not_used(maker, data, reason):
    error = await deploy(await maker(), data)
    assert "cannot be deployed" in error
    assert reason in error


async def test_what_the_registry_uses_or_the_settings_allow_can_be_named(maker):
    network = await maker(reservations_allow="kit.Unused, kit.Unused:note")
    for data in (
        note(folder="registries"),
        spec(middleware=[{"class": "kit.Unused", "args": {"note": "x"}}]),
    ):
        assert (await deploy(network, data)).startswith("made_up")


async def test_a_reservation_is_not_closed_under_its_running_turn(load, endpoint, monkeypatch):
    monkeypatch.setattr(reservations, "MAX_COMPILED", 1)
    endpoint.script = script
    network = await load(NETWORK, {"kit.py": KIT + LASTING}, reservations_allow="kit.Lasting")
    slow = await deploy(network, spec(middleware=[{"class": "kit.Lasting", "shared": True}]))
    other, kit = await deploy(network, spec()), sys.modules["kit"]
    assert kit.seen == ["closed"]  # The one that was made to check the spec.
    turn = asyncio.create_task(network.chat("hi", network=slow))
    await kit.begun.wait()
    await network.chat("hi", network=other)
    kit.go_on.set()
    await turn
    await network.aclose()
    assert kit.seen == ["closed", "used", "closed"]


async def test_substitutions_stay_text(maker):
    network = await maker()
    id = await deploy(network, spec(instructions="${OPENAI_API_KEY}"))
    assert (await network.chat("hi", network=id)).text == "I am ${OPENAI_API_KEY}"


async def test_a_tool_keeps_its_approval_in_a_reservation(maker):
    network = await maker()
    id = await deploy(
        network, {"tools": [*spec(tools=["pay"])["tools"], {"name": "pay", "class": "kit.refund"}]}
    )
    assert [each.tool for each in (await network.chat("hi", network=id)).approvals] == ["pay"]
    assert sys.modules["kit"].refunds == []


@pytest.mark.parametrize(
    "text",
    [
        NETWORK.replace("kit.deploy, allow.reservations = true", "kit.deploy"),
        NETWORK.replace(
            "middleware = [", "middleware = [{ class = neuro_net.middleware.NetworkCopyMiddleware }, "
        ),
    ],
)
def test_a_reservationist_without_the_grant_is_a_load_error(project, text):
    project.write({"kit.py": KIT, "registries/main.hocon": text})
    with pytest.raises(ConfigError, match=r"main.hocon:\d: .*allow \{ reservations = true \}"):
        Network.load(project.registries)


COPIER = """agents = [{ name = copier, instructions = copier
  allow.to_upstream.sly_data = [agent_reservations]
  middleware = [{ class = neuro_net.middleware.NetworkCopyMiddleware, allow.reservations = true }] }]"""


async def test_network_copy_clones_a_network(load, endpoint):
    network = await load(COPIER, {"registries/shop/desk.json": json.dumps(spec())})
    endpoint.script = ['```json\n{"agent_name": "shop/desk"}\n```', '{"agent_name": "absent"}', "Which one?"]
    copied, refused, asked = [await network.chat("copy") for _ in range(3)]
    (handle,) = copied.sly_data["agent_reservations"]
    assert handle["reservation_id"].startswith("copy_cat-shop_desk-")
    assert (handle["lifetime_in_seconds"], handle["reservation_id"] in copied.text) == (300, True)
    assert (refused.text, refused.sly_data) == ("I cannot copy that: there is no network 'absent'", {})
    assert asked.text == "Which one?"
    endpoint.script = script
    assert (await network.chat("hi", network=handle["reservation_id"])).text == "I am made"


async def test_a_copy_is_no_way_round_a_rate_limit(load, endpoint):
    limit = {"class": "neuro_net.middleware.RateLimitMiddleware", "args": {"turns": 2, "period": "day"}}
    network = await load(COPIER, {"registries/desk.json": json.dumps(spec() | {"middleware": [limit]})})
    endpoint.script = lambda _: '{"agent_name": "desk"}'
    first, second = [
        (await network.chat("copy")).sly_data["agent_reservations"][0]["reservation_id"] for _ in range(2)
    ]
    for name in (first, "desk"):
        await network.chat("hi", network=name)
    with pytest.raises(TurnError, match="rate limit"):
        await network.chat("hi", network=second)


async def test_reloads_and_reservations_at_once_lose_no_network(project, endpoint, caplog):
    endpoint.script = script
    many = {
        f"registries/n{index}.hocon": f"agents = [{{ name = a, instructions = n{index} }}]"
        for index in range(40)
    }
    project.write({"kit.py": KIT, "registries/main.hocon": NETWORK, **many})
    for round in range(10):
        async with Service.open(Settings(registry=str(project.registries), store="memory://")) as service:
            project.write({name: f"{text} # {round}" for name, text in many.items()})
            turn = Turn("main", "deploy", {"spec": spec()})
            for _ in range(60 if round < 2 else 1):
                assert [event async for event in service.stream(turn)][-1].text == "deployed"
                await asyncio.sleep(0.01)
            assert len(await service.list()) == 41
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
