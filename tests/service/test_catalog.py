import asyncio
import logging
import sys

import pytest

from neuro_net import ConfigError, Network, TurnError
from neuro_net.config.settings import Settings
from neuro_net.errors import Code
from neuro_net.service import Service, validate
from neuro_net.testing import Call

KIT = '''
import asyncio
from langchain.agents.middleware import AgentMiddleware
from neuro_net import tool

entered, gate, closed = asyncio.Event(), asyncio.Event(), []

@tool
async def wait():
    """Wait."""
    entered.set()
    await gate.wait()

class Pool(AgentMiddleware):
    def __init__(self, label: str):
        self.label = label

    async def aclose(self):
        closed.append(self.label)
'''


def network(version):
    return f"""agents = [
      {{ name = desk, instructions = {version}, tools = [wait]
         middleware = [{{ class = kit.Pool, shared = true, args.label = {version} }}] }}
      {{ name = wait, class = kit.wait }}
    ]"""


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


@pytest.fixture
async def served(load, endpoint, caplog):
    caplog.set_level(logging.INFO, "neuro_net")
    endpoint.script = lambda request: Call("wait") if request.last == "wait" else request.system
    return await load(network("one"), {"kit.py": KIT}, reload=True)


async def test_a_running_turn_finishes_on_the_version_it_began_with(served, project, caplog):
    kit = sys.modules["kit"]
    running = asyncio.create_task(served.chat("wait"))
    await kit.entered.wait()
    project.write({"registries/main.hocon": network("two")})
    await until(lambda: "reloaded the network 'main'" in caplog.text)
    assert ((await served.chat("hi")).text, kit.closed) == ("two", [])
    kit.gate.set()
    assert (await running).text == "one"
    await until(lambda: kit.closed == ["one"])


@pytest.mark.parametrize("broken", [network("two") + "}", network("two").replace("kit.Pool", "kit.Pol"), ""])
async def test_a_broken_save_keeps_the_last_good_version(served, project, caplog, broken):
    project.write({"registries/main.hocon": broken})
    await until(lambda: "keeps its last good version" in caplog.text)
    assert "main.hocon" in caplog.text
    assert (await served.chat("hi")).text == "one"
    project.write({"registries/main.hocon": network("three")})
    await until(lambda: "reloaded the network 'main'" in caplog.text)
    assert (await served.chat("hi")).text == "three"


async def test_a_saved_include_and_a_new_file_take_effect(load, project, endpoint, caplog):
    caplog.set_level(logging.INFO, "neuro_net")
    endpoint.script = lambda request: request.system
    text = 'include "common.hocon"\nagents = [{ name = desk, instructions = ${prompt} }]'
    served = await load(text, {"common.hocon": "prompt = one"}, reload=True)
    project.write({"common.hocon": "prompt = two"})
    await until(lambda: "'main'" in caplog.text)
    await asyncio.sleep(1)  # Past any further reload that the same save causes.
    project.write({"registries/extra.hocon": text})
    await until(lambda: "'extra'" in caplog.text)
    assert [(await served.chat("hi", network=name)).text for name in ("main", "extra")] == ["two", "two"]


async def test_a_broken_manifest_takes_nothing_out_of_service(load, project, caplog):
    served = await load(
        network("one"), {"kit.py": KIT, "registries/manifest.hocon": '"main.hocon": true'}, reload=True
    )
    project.write({"registries/manifest.hocon": '"main.hocon": {'})
    await until(lambda: "manifest.hocon" in caplog.text)
    sys.modules["kit"].gate.set()
    assert (await served.chat("hi")).type == "final"


STRAY_BRACE = """agents = [
  { name = a, instructions = a, tools = [b] }
  { name = b, description = b } instructions = b }
]"""


async def test_a_broken_network_fails_at_once_and_the_others_answer(load, project):
    served = await load("agents = [{ name = a, instructions = a }]", {"registries/bad.hocon": STRAY_BRACE})
    assert (await served.chat("hi")).text == "Answer: hi"
    with pytest.raises(TurnError) as refusal:
        await served.chat("hi", network="bad")
    assert refusal.value.code == Code.BROKEN_NETWORK
    with pytest.raises(ConfigError, match=r"bad\.hocon:3"):
        Network.load(project.registries / "bad.hocon")


def test_validation_reports_every_kind_of_problem_at_once_without_a_key(project):
    project.write(
        {
            "kit.py": KIT,
            "registries/main.hocon": """agents = [
      { name = desk, instructions = x, tools = [wiat, helper, gone]
        middleware = [{ class = kit.Pool, args.lable = x }] }
      { name = helper, description = x, instructions = x, max_steps = many }
      { name = wait, class = kit.wait }
      { name = gone, class = kit.absent }
    ]""",
        }
    )
    report = validate(Settings(registry=str(project.registries)))
    assert {problem.line for problem in report.problems} >= {2, 3, 4, 6}
    assert report.networks == []


async def test_only_public_networks_are_listed(project):
    text = """metadata { description = About, tags = [x] }
    agents = [{ name = a, description = Hello, instructions = a }]"""
    manifest = '"open.hocon": true, "quiet.hocon": { serve: true }, "off.hocon": false'
    project.write(
        {"registries/manifest.hocon": manifest}
        | {f"registries/{n}.hocon": text for n in ("open", "quiet", "off")}
    )
    async with Service.open(Settings(registry=str(project.registries))) as service:
        assert [(n.name, n.description, n.greeting, n.tags) for n in await service.list()] == [
            ("open", "About", "Hello", ("x",))
        ]
        assert (await service.describe("quiet")).name == "quiet"
        for name in ("off", "quie"):
            with pytest.raises(TurnError, match=f"^there is no network '{name}'$"):
                await service.describe(name)


async def test_connectivity_is_depth_first_and_can_be_hidden(project):
    project.write(
        {
            "kit.py": KIT,
            "registries/main.hocon": """agents = [
      { name = a, instructions = a, tools = [b, c, "/main"]
        middleware = [{ class = kit.Pool, args.label = x }] }
      { name = b, description = b, instructions = b, tools = [wait, c] }
      { name = c, description = c, instructions = c, tools = [secret], allow.connectivity = false }
      { name = wait, class = kit.wait }
      { name = secret, class = kit.wait }
    ]""",
        }
    )
    async with Service.open(Settings(registry=str(project.registries))) as service:
        nodes = await service.connectivity("main")
    assert [(each.name, each.kind, each.tools, each.middleware) for each in nodes] == [
        ("a", "llm_agent", ("b", "c", "/main"), ("Pool",)),
        ("b", "llm_agent", ("wait", "c"), ()),
        ("wait", "coded_tool", (), ()),
        ("c", "llm_agent", (), ()),
        ("/main", "external_agent", (), ()),
    ]
