import pytest
from desks import desk, entry, streamed, tools_run, tree

from neuro_net import ConfigError, TurnError
from neuro_net.errors import Code
from neuro_net.testing import Call, Reply

ALL = ["lookup", "erase", "flaky"]
PICK = '{"tools": ["lookup"]}'


def selector(args=""):
    return entry("ToolSelectorMiddleware", args)


async def test_a_hidden_tool_does_not_run_and_the_choice_is_made_once_and_not_streamed(load, endpoint):
    network = await desk(load, selector())
    endpoint.script = [PICK, Call("erase"), "done"]
    tokens, _ = await streamed(network)
    assert "".join(tokens) == "done"
    assert [each.tools for each in endpoint.requests[1:]] == [["lookup"], ["lookup"]]
    assert "error" in endpoint.requests[2].results[0]
    assert tools_run() == []


async def test_neuro_sans_arguments_with_fallbacks(load, endpoint):
    args = """activation_capsule = true, sly_data = true, origin_str = true, unadvertised_policy = allow
        llm_config.fallbacks = [{ model_name = o3 }, { model_name = o1 }]
        system_prompt = Pick, max_tools = 1, always_include = [flaky]"""
    network = await desk(load, selector(args))
    endpoint.script = [Reply(status=500), '{"tools": ["erase", "lookup"]}', "done"]
    await network.chat("hello")
    assert [each.model for each in endpoint.requests] == ["o3", "o1", "gpt-4o"]
    assert endpoint.requests[1].system.startswith("Pick")
    assert endpoint.requests[2].tools == ["erase", "flaky"]


@pytest.mark.parametrize(
    ("reply", "args", "offered"),
    [
        ('{"tools": ["made_up", {"a": 1}, "lookup"]}', "", ["lookup"]),
        ('{"tools": []}', "", []),
        ('{"tools": ["made_up"]}', "", ALL),
        ('{"tools": "lookup"}', "", ALL),
        ("[1]", "", ALL),
        ("I would use lookup.", "", ALL),
        (Reply(status=500), "", ALL),
        ("No idea.", "on_failure = none, always_include = [lookup]", ["lookup"]),
    ],
)
async def test_a_wayward_selector_does_not_end_the_turn(load, endpoint, reply, args, offered):
    network = await desk(load, selector(args))
    endpoint.script = lambda request: "done" if request.system == "Be brief." else reply
    assert (await network.chat("hello")).text == "done"
    assert endpoint.requests[-1].tools == offered


async def test_network_wide_it_suits_agents_that_lack_the_tools(load, endpoint):
    network = await tree(load, selector("always_include = [a]"))
    endpoint.script = ['{"tools": []}', Call("a", {"inquiry": "q"}), "from a", "done"]
    assert (await network.chat("hello")).text == "done"
    assert [each.tools for each in endpoint.requests[1:]] == [["a"], [], ["a"]]


async def test_a_budget_still_ends_the_turn(load, endpoint):
    network = await desk(load, entry("BudgetMiddleware", "max_tokens = 5"), selector())
    endpoint.script = [PICK]
    with pytest.raises(TurnError) as caught:
        await network.chat("hello")
    assert (caught.value.code, len(endpoint.requests)) == (Code.BUDGET_EXCEEDED, 1)


async def test_a_misspelt_tool_is_an_error(load):
    with pytest.raises(ConfigError, match="did you mean 'lookup'"):
        await desk(load, selector("always_include = [lokup]"))
