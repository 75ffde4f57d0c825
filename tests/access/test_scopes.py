import asyncio
import re
import sys
from pathlib import Path

import pytest

from neuro_net import ConfigError, Network, NetworkBuilder, TurnError
from neuro_net.config.settings import Settings
from neuro_net.errors import Code
from neuro_net.events import Decision
from neuro_net.service.catalog import Catalog
from neuro_net.testing import Call

KIT = '''
from neuro_net import tool

ran = []

@tool
def refund():
    """Refund."""
    ran.append("refund")

@tool
async def count(store):
    """Count."""
    return await store.update("n", lambda n: n + 1, default=0)

@tool
async def reach(name: str, activation_capsule):
    """Call any network."""
    return await activation_capsule.use_tool(name, {"inquiry": "x"})
'''


def solo(name):
    return f"agents = [{{ name = {name}, description = {name}, instructions = {name} }}]"


FILES = {
    "kit.py": KIT,
    "registries/manifest.hocon": """
        "desk.hocon" = true, "payroll.hocon" = true
        "part.hocon" { serve = true }, "vault.hocon" { serve = true }""",
    "registries/desk.hocon": """agents = [
      { name = desk, instructions = "Serve {{ subject.id }} of {{ tenant.id }}."
        tools = [refund, gated, count, reach, "/payroll", "/part"] }
      { name = refund, class = kit.refund, required_scopes = ["orders:refund"] }
      { name = gated, class = kit.refund, hitl_config.requires_human_approval = true }
      { name = count, class = kit.count }
      { name = reach, class = kit.reach }
    ]""",
    **{f"registries/{name}.hocon": solo(name) for name in ("payroll", "part", "vault")},
}
DESK = "agents:desk:run"


@pytest.fixture(autouse=True)
def obedient(endpoint):
    def script(request):
        tool, _, name = request.last.removeprefix("call ").partition(" ")
        wants_call = request.last.startswith("call ")
        return Call(tool, {"name": name}) if wants_call else " ".join(request.results) or request.system

    endpoint.script = script


async def refusal(call):
    with pytest.raises(TurnError) as error:
        await call
    return error.value.code, error.value.message


@pytest.mark.parametrize(
    ("scope", "listed"),
    [
        (DESK, ["desk"]),
        ("agents:*:run", ["desk", "payroll"]),
        ("admin", ["desk", "payroll"]),
        ("agents:des:run", []),
    ],
)
async def test_lists_hold_what_the_caller_may_run(serve, scope, listed):
    client = await (await serve(FILES)).user(scope)
    assert [each.name for each in await client.list()] == listed


async def test_a_missing_scope_looks_like_a_missing_network(serve):
    served = await serve(FILES | {"registries/vault.hocon": "agents = ["})
    client = await served.user(DESK)
    for name in ("payroll", "payrol", "part", "vault"):
        expected = (Code.NOT_FOUND, f"there is no network '{name}'")
        assert await refusal(client.chat(name, "hi")) == expected
        assert await refusal(client.describe(name)) == expected
        assert await refusal(client.connectivity(name)) == expected


async def test_another_network_needs_its_scope_unless_it_is_an_unlisted_part(serve, endpoint):
    served = await serve(FILES)
    client = await served.user(DESK)
    assert (await client.chat("desk", "call reach /part")).text == "part"
    assert "__part" in endpoint.requests[0].tools
    assert "__payroll" not in endpoint.requests[0].tools
    for name in ("/payroll", "/vault"):
        assert (await refusal(client.chat("desk", f"call reach {name}")))[0] == Code.NOT_FOUND
    both = await served.user(DESK, "agents:payroll:run")
    assert (await both.chat("desk", "call reach /payroll")).text == "payroll"


async def test_a_tool_with_required_scopes_is_hidden_and_refused(serve, endpoint):
    served = await serve(FILES)
    client = await served.user(DESK)
    for text in ("call refund", "call reach refund"):
        assert "error" in (await client.chat("desk", text)).text
    assert ("refund" in endpoint.requests[0].tools, sys.modules["kit"].ran) == (False, [])
    await (await served.user(DESK, "orders:*")).chat("desk", "call refund")
    assert sys.modules["kit"].ran == ["refund"]


@pytest.mark.parametrize(("scopes", "traced"), [([DESK], False), ([DESK, "agents:desk:trace"], True)])
async def test_traces_and_prompts_need_a_scope_of_their_own(serve, scopes, traced):
    client = await (await serve(FILES)).user(*scopes)
    events = [event async for event in client.stream("desk", "call count", trace=True)]
    assert events[-1].text == "1"
    assert ("Serve" in repr(events)) == traced
    assert ("agents:desk:trace" in repr(events)) != traced


async def test_sessions_approvals_and_stored_values_stay_with_their_owner(serve):
    served = await serve(FILES)
    kim, lee, other = [
        await served.user("admin", tenant=tenant, subject=subject)
        for tenant, subject in (("acme", "kim"), ("acme", "lee"), ("zenith", "kim"))
    ]
    assert [(await each.chat("desk", "call count")).text for each in (kim, lee, other)] == ["1", "2", "1"]
    (approval,) = (await kim.chat("desk", "call gated", session_id="s")).approvals
    for stranger in (lee, other):
        assert (await refusal(stranger.session("s")))[0] == Code.NOT_FOUND
        assert (await refusal(stranger.decide(Decision(approval.id))))[0] == Code.NOT_FOUND
    assert sys.modules["kit"].ran == []
    await kim.decide(Decision(approval.id))
    assert sys.modules["kit"].ran == ["refund"]


ACCESS = """tenants.acme {
  info.org_name = Acme
  llm_config.model_name = gpt-4o
  networks.desk {
    disabled_tools = [count, "/part"]
    instructions.desk {
      production = v2
      versions { v1 = "Old.", v2 = "Welcome to {{ tenant.org_name }}." }
    }
  }
}"""


async def test_a_tenant_gets_its_own_model_tools_and_instructions(serve, endpoint):
    served = await serve(FILES | {"access.hocon": ACCESS})
    acme, zenith = await served.user(DESK), await served.user(DESK, tenant="zenith", subject="lee")
    assert (await acme.chat("desk", "hi")).text == "Welcome to Acme."
    assert (await zenith.chat("desk", "hi")).text == "Serve lee of zenith."
    ours, theirs = endpoint.requests
    assert (ours.model, theirs.model) == ("gpt-4o", "gpt-5.2")
    assert set(theirs.tools) - set(ours.tools) == {"count", "__part"}
    assert "error" in (await acme.chat("desk", "call reach count")).text


async def test_a_tenants_model_makes_its_titles_and_runs_its_copies(serve, endpoint):
    entry = "{ class = neuro_net.middleware.NetworkCopyMiddleware, allow.reservations = true }"
    more = {
        "access.hocon": "tenants.acme.networks.payroll.llm_config.model_name = gpt-4o",
        "registries/payroll.hocon": f"auto_title = true\n{solo('payroll')}",
        "registries/part.hocon": f"middleware = [{entry}]\n{solo('copier')}",
    }
    served = await serve(FILES | more)
    acme = await served.user("admin")
    endpoint.script = ["Paid.", "A title", '{"agent_name": "payroll"}', "Paid again."]
    await acme.chat("payroll", "hi", session_id="s")
    await served.server.service.settle()
    (copy,) = re.findall(r"copy_cat-[\w-]+", (await acme.chat("part", "copy")).text)
    await acme.chat(copy, "hi")
    assert [each.model for each in endpoint.requests] == ["gpt-4o", "gpt-4o", "gpt-5.2", "gpt-4o"]


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_text("")], ids=["deleted", "emptied"])
def test_an_access_file_that_goes_missing_stays_in_force(project, lose):
    project.write(FILES | {"access.hocon": ACCESS})
    catalog = Catalog.load(Settings(registry=str(project.registries)))
    lose(project.root / "access.hocon")
    catalog = catalog.reloaded()
    assert "acme" in catalog.access.spec.tenants
    assert catalog.access.problems
    project.write({"access.hocon": "roles {}"})
    assert not catalog.reloaded().access.spec.tenants


async def test_the_access_file_applies_to_a_network_made_in_python(project):
    project.write(
        {"rules.hocon": "tenants.default.networks.own.instructions.a { production = v, versions.v = Ours }"}
    )
    builder = NetworkBuilder("own").agent("a", "Theirs")
    async with Network.load(
        builder, store="memory://", access_file=str(project.root / "rules.hocon")
    ) as network:
        assert (await network.chat("hi")).text == "Ours"


async def test_a_saved_access_file_takes_effect_unless_it_is_broken(serve, project, caplog):
    acme = await (await serve(FILES | {"access.hocon": ACCESS})).user(DESK)
    project.write({"access.hocon": ACCESS.replace("production = v2", "production = v1")})
    async with asyncio.timeout(20):
        while (await acme.chat("desk", "hi")).text != "Old.":  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        project.write({"access.hocon": "tenants {"})
        while "access.hocon:1" not in caplog.text:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    assert (await acme.chat("desk", "hi")).text == "Old."


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("disabled_tools", "disable_tools", "5: .*did you mean 'disabled_tools'"),
        ("[count,", "[cuont,", "5: .*did you mean 'count'"),
        ("networks.desk", "networks.dsk", "4: .*did you mean 'desk'"),
        ("production = v2", "production = v3", r"\d: .*no version 'v3'"),
        ("model_name", "modelname", "3: .*did you mean 'model_name'"),
    ],
)
async def test_a_mistake_in_the_access_file_stops_the_start(serve, right, wrong, message):
    with pytest.raises(ConfigError, match=f"access.hocon:{message}"):
        await serve(FILES | {"access.hocon": ACCESS.replace(right, wrong)})
