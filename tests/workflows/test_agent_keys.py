import json
import subprocess
import sys
from dataclasses import replace

import pytest

from neuro_net import TurnError
from neuro_net.config.settings import Settings
from neuro_net.context import Caller, current_caller
from neuro_net.errors import Code
from neuro_net.events import Turn
from neuro_net.runtime.run import Overrides
from neuro_net.service.catalog import Catalog
from neuro_net.service.directory import CallerDirectory
from neuro_net.service.vetting import compile_untrusted
from neuro_net.testing import Call

TOOLS = "tools = [{ name = charge, class = kit.charge }, { name = lookup, class = kit.lookup }]"
RUN = "agents:main:run"
REDACTION = "{ class = neuro_net.middleware.RedactionMiddleware }"
FORM = 'structured_output.schema { n = int, note = "str?" }'


def agent(keys, top="", others=""):
    return f"{top}\nagents = [{{ name = desk, description = Desk, instructions = desk, {keys} }}\n{others}]"


def with_tools(keys):
    return agent(f"tools = [charge, lookup], {keys}", TOOLS)


async def turn_for(main, caller):
    async with main.open() as network:
        return [each async for each in (await network._opened()).stream(Turn("main", "hi"), caller)][-1]


@pytest.mark.parametrize(
    ("form", "reply", "structure"),
    [
        (FORM, 'Here:\n```json\n{"n": 1, "more": 2}\n```', {"n": 1, "note": None}),
        ('structured_output.schema.__root__.type = "list[int]"', "[1, 2]", {"__root__": [1, 2]}),
        (
            "structured_output.schema.__root__ = [yes_please, no_thanks]",
            "no_thanks",
            {"__root__": "no_thanks"},
        ),
        ("structured_output.schema { type = object, properties.n.type = int }", '{"n": 2}', {"n": 2}),
        ("structured_output.schema { type = array, items.type = string }", '["a"]', {"__root__": ["a"]}),
        (
            "structured_output.schema { type = str, name = str }",
            '{"type": "a", "name": "b"}',
            {"type": "a", "name": "b"},
        ),
        ("structured_output.class = kit.Ticket", '{"title": "t"}', {"title": "t", "rank": 1}),
        ("structured_output = kit.Tags", '[{"title": "t"}]', {"__root__": [{"title": "t", "rank": 1}]}),
    ],
)
async def test_a_structured_answer(flow, endpoint, form, reply, structure):
    endpoint.script = [reply]
    turn = await flow(agent(form)).play()
    assert (turn.last.structure, turn.last.text, turn.streamed) == (structure, "", "")
    assert json.loads(turn.last.chat_context["messages"][-1]["text"]) == structure
    assert endpoint.requests[0].body["response_format"]["json_schema"]["schema"]["type"] == "object"


async def test_a_structure_after_tools_and_a_reply_that_does_not_fit(flow, endpoint):
    endpoint.script = [Call("charge"), '{"n": "one"}', '{"n": 1}']
    final = await flow(with_tools(FORM)).chat()
    assert final.structure == {"n": 1, "note": None}
    assert "n: " in endpoint.requests[2].last
    # A server that enforces a schema may be unable to call tools, so it is asked to only once they are off.
    assert ["response_format" in each.body for each in endpoint.requests] == [False, False, True]
    assert "one" not in json.dumps(final.chat_context)


@pytest.mark.parametrize("responses", [True, False])
@pytest.mark.parametrize("more", ["", "tool_strict = true"], ids=["direct", "class"])
async def test_openai_enforces_the_schema_beside_tools(flow, endpoint, monkeypatch, responses, more):
    for module in ("direct_backend", "formats"):
        monkeypatch.setattr(f"neuro_net.runtime.models.{module}.is_openai", lambda url: True)
    endpoint.script = [Call("lookup", {"order": "a"}), '{"n": 1}']
    final = await flow(with_tools(f"{FORM}, llm_config {{ use_responses_api = {responses}, {more} }}")).chat()
    body = endpoint.requests[0].body
    assert (body["text"]["format"] if responses else body["response_format"]["json_schema"])["strict"] is True
    assert final.structure["n"] == 1


@pytest.mark.parametrize("reply", ["No.", '{"n": 1', "{}", "[1]"])
async def test_replies_that_never_fit_are_an_error(flow, endpoint, reply):
    endpoint.script = lambda request: reply
    with pytest.raises(TurnError, match="did not fit its structured_output in 2 tries") as failure:
        await flow(agent(f"{FORM}, max_attempts = 2")).chat()
    assert (failure.value.code, len(endpoint.requests)) == (Code.MODEL_ERROR, 2)


async def test_a_structure_has_been_through_redaction(flow, endpoint):
    endpoint.script = [r'{"n": 4111111111111111, "note": "to\nkim\u0040example.org\n4111 1111 1111 1111"}']
    turn = await flow(
        agent(f"{FORM}, middleware = [{{ class = neuro_net.middleware.RedactionMiddleware }}]")
    ).play(trace=True)
    assert turn.last.structure["note"] == "to\n[REDACTED_EMAIL]\n[REDACTED_CARD]"
    assert "1111" not in turn.everything
    assert "example.org" not in turn.everything


async def test_variables_are_typed_and_last_for_a_session(flow, endpoint):
    top = (
        "variables { n { type = int, default = 0 }, total { type = int, default = 0 }, note = str, k = int }"
    )
    assigned = (
        'n = desk.output.n, total = "{{ variables.total + desk.output.n }}", note = desk.output.note, k = "7"'
    )
    main = flow(agent(f"{FORM}, variable_assignments {{ {assigned} }}", top))
    endpoint.script = ['{"n": 2, "note": "first"}', '{"n": 3}']
    await main.chat(session_id="s")
    assert (await main.chat(session_id="s")).variables == {"n": 3, "total": 5, "note": "first", "k": 7}


async def test_a_variable_set_beneath_a_guard_is_not_shown(flow, endpoint):
    clerk = "{ name = clerk, description = c, instructions = c, variable_assignments.v = clerk.output }"
    endpoint.script = [Call("clerk", {"inquiry": "x"}), "a secret", "done"]
    main = flow(agent("tools = [clerk], middleware = [{ class = kit.Censor }]", "variables.v = str", clerk))
    assert (await main.chat()).variables == {}


HISTORY = {
    "messages": [
        {"role": role, "text": text} for role, text in zip(["user", "assistant"] * 2, "abcd", strict=True)
    ]
}


@pytest.mark.parametrize(
    ("config", "shown"),
    [
        ("include_history = false", ["hi"]),
        ("include_history = 2", ["c", "d", "hi"]),
        ("include_history = 0, include_user_input = false", ["Carry out your instructions."]),
        (
            "include_history = 1, few_shot_examples = [{ input = q, output { n = 1 } }]",
            ["q", '{"n":1}', "d", "hi"],
        ),
    ],
)
async def test_prompt_config_shapes_the_request_and_not_the_history(flow, endpoint, config, shown):
    final = await flow(agent(f"prompt_config {{ {config} }}")).chat(chat_context=HISTORY)
    assert [each["content"] for each in endpoint.requests[0].messages] == ["desk", *shown]
    assert [each["text"] for each in final.chat_context["messages"]] == [*"abcd", "hi", "desk done"]


@pytest.mark.parametrize(
    ("choice", "first"),
    [("required", "required"), ("charge", {"type": "function", "function": {"name": "charge"}})],
)
async def test_a_forced_choice_ends_once_a_tool_has_run(flow, endpoint, choice, first):
    endpoint.script = [Call("charge"), "done"]
    await flow(with_tools(f"tool_choice = {choice}")).chat()
    assert [each.body.get("tool_choice") for each in endpoint.requests] == [first, None]


async def test_tool_choice_none_runs_no_tool(flow, endpoint):
    endpoint.script = [Call("charge"), "done"]
    main = flow(with_tools("tool_choice = none"))
    await main.chat()
    assert (endpoint.requests[0].tools, main.ran) == ([], [])


async def test_after_max_iterations_the_model_must_answer(flow, endpoint):
    main = flow(with_tools("max_iterations = 2"))
    endpoint.script = lambda request: "done" if request.body.get("tool_choice") == "none" else Call("charge")
    assert (await main.chat()).text == "done"
    endpoint.script = lambda request: Call("charge")
    with pytest.raises(TurnError, match="max_iterations"):
        await main.chat()
    assert main.ran == ["charge"] * 4


@pytest.mark.parametrize("option", ["return_direct = true", "mode = stopAfterOneExecution"])
async def test_a_tool_ends_the_turn_once_it_has_succeeded(flow, endpoint, option):
    endpoint.script = [Call("lookup", {}), [Call("charge"), Call("lookup", {"order": "secret"})]]
    keys = f"tools = [charge, {{ name = lookup, {option} }}], middleware = [{{ class = kit.Censor }}]"
    turn = await flow(agent(keys, TOOLS)).play()
    assert json.loads(turn.last.text)["order"] == "***"
    assert turn.streamed == turn.last.text


async def test_an_entrys_options_are_for_that_agent_alone(flow, endpoint):
    clerk = "{ name = clerk, description = c, instructions = c, tools = [lookup] }"
    entries = "clerk, { name = charge, enabled = false }, { name = lookup, config.shop = north }"
    find = Call("lookup", {"order": "a"})
    endpoint.script = [find, Call("clerk", {"inquiry": "x"}), find, "found", "done"]
    main = flow(agent(f"tools = [{entries}]", TOOLS, clerk))
    await main.chat()
    assert endpoint.requests[0].tools == ["clerk", "lookup"]
    assert main.ran == ["lookup a north", "lookup a main"]


@pytest.mark.parametrize(("key", "waits"), [("requires", False), ("mandate", True)])
async def test_an_entry_lifts_an_approval_but_no_mandate(flow, endpoint, key, waits):
    tools = f"tools = [{{ name = charge, class = kit.charge, hitl_config.{key}_human_approval = true }}]"
    entry = "{ name = charge, hitl_config { disable_human_approval = true, mandate_human_approval = false } }"
    endpoint.script = lambda request: "done" if request.results else Call("charge")
    assert bool((await flow(agent(f"tools = [{entry}]", tools)).chat()).approvals) == waits


@pytest.mark.parametrize(
    ("config", "hints"),
    [
        ("show_reasoning = false", [{"tool": "recall"}, {"memory": "search"}]),
        ("show_tool_to_user = false, show_memory = false", []),
        (
            "show_tool_to_user = false, main_chatbox = true, send_preview_snippet = true",
            [{"main_chatbox": True}, {"preview": "Desk"}, {"memory": "search"}],
        ),
    ],
)
async def test_streaming_config_decides_the_hints(flow, endpoint, config, hints):
    endpoint.script = [Call("recall"), "done"]
    text = agent(
        f"tools = [recall], streaming_config {{ {config} }}",
        "tools = [{ name = recall, class = kit.recall }]",
    )
    progress = (await flow(text).play(activity=True)).of("progress")
    assert [each.structure for each in progress if "activity" not in each.structure] == hints
    shows_tools = any("activity" in each.structure for each in progress if each.origin[-1] == "recall")
    assert shows_tools == ("tool" not in config)


@pytest.mark.parametrize(
    ("config", "streamed"), [("enable_streaming", "desk done"), ("show_output_to_user", "")]
)
async def test_a_front_man_need_not_stream(flow, endpoint, config, streamed):
    turn = await flow(agent(f"streaming_config.{config} = false")).play()
    assert (turn.streamed, turn.last.text, endpoint.requests[0].body["stream"]) == (
        streamed,
        "desk done",
        False,
    )


THINKER = """
from langchain_core.messages import AIMessage
from langchain.agents.middleware import wrap_model_call


@wrap_model_call
async def think(request, handler):
    blocks = [{"type": "reasoning", "reasoning": "Ask kim@example.org"}, {"type": "text", "text": "Yes."}]
    return AIMessage(blocks)
"""


@pytest.mark.parametrize("streams", ["true", "false"])
@pytest.mark.parametrize("shown", [True, False])
async def test_reasoning_is_shown_on_request_and_guarded(flow, shown, streams):
    layers = f"{REDACTION}, {{ class = thinker.think, streams = {streams} }}"
    main = flow(
        agent(f"streaming_config.show_reasoning = {shown}, middleware = [{layers}]"), {"thinker.py": THINKER}
    )
    assert [each.text for each in (await main.play()).of("progress")] == ["Ask [REDACTED_EMAIL]"] * shown


GUARDED = agent(
    "tools = [erase, sneak, charge]",
    """tools = [
      { name = erase, class = kit.erase }, { name = sneak, class = kit.sneak }
      { name = charge, class = kit.charge, required_scopes = ["orders:charge"] }
    ]""",
)


@pytest.mark.parametrize(
    ("scopes", "offered"),
    [
        (None, ["erase", "sneak", "charge"]),
        (["admin"], ["erase", "sneak", "charge"]),
        (["orders:*"], ["erase", "sneak", "charge"]),
        (["orders:charge", "orders:eras?", "other:*"], ["sneak", "charge"]),
        ([], ["sneak"]),
    ],
)
async def test_scopes_hide_a_tool_and_bar_every_route_to_it(flow, endpoint, scopes, offered):
    endpoint.script = [[Call("erase"), Call("sneak"), Call("charge")], "done"]
    main = flow(GUARDED)
    await turn_for(main, Caller(subject="kim", scopes=None if scopes is None else frozenset([RUN, *scopes])))
    assert endpoint.requests[0].tools == offered
    assert sorted(main.ran) == ["charge"] * ("charge" in offered) + ["erase for kim"] * 2 * (
        "erase" in offered
    )
    with pytest.raises(LookupError):
        current_caller()


@pytest.mark.parametrize(
    "text",
    [
        agent("required_scopes = [x]"),
        agent("required_scopes = [x]", "architecture = workflow"),
        "architecture = workflow, tools = [{ name = erase, class = kit.erase }]",
    ],
)
async def test_scopes_bar_a_front_man_and_a_step(flow, endpoint, text):
    assert (await turn_for(flow(text), Caller(scopes=frozenset([RUN])))).code == Code.BLOCKED
    assert not endpoint.requests


def test_a_reservation_keeps_the_scopes_of_the_registrys_tool(flow):
    catalog = Catalog.load(Settings.load(registry=str(flow(GUARDED).project.registries)))
    nodes = [{"name": "a", "instructions": "a", "tools": ["pay"]}, {"name": "pay", "class": "kit.charge"}]
    reserved = compile_untrusted("r", {"agents": nodes}, (), catalog)
    assert reserved.tools["pay"][0].metadata["required_scopes"] == ("orders:charge",)


async def test_overrides_change_the_model_the_tools_and_the_instructions(flow, endpoint, monkeypatch):
    changed = Overrides(
        {"model_name": "gpt-4o"}, ("erase",), {"desk": "For {{ tenant.name }}, {{ subject.id }}"}
    )
    monkeypatch.setattr(CallerDirectory, "overrides", lambda self, network: changed)
    endpoint.script = [Call("sneak"), "done"]
    main = flow(GUARDED)
    await turn_for(main, replace(Caller(subject="kim"), tenant_info={"name": "Acme"}))
    first = endpoint.requests[0]
    assert (first.model, first.tools, first.system, main.ran) == (
        "gpt-4o",
        ["sneak", "charge"],
        "For Acme, kim",
        [],
    )


def test_a_network_without_templates_does_not_import_jinja(flow):
    main = flow(agent("").replace("instructions = desk", 'instructions = "Say {{ name }} or {% x %}"'))
    code = "import sys, neuro_net; neuro_net.Network.load('registries'); sys.exit('jinja2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=main.project.root).returncode == 0
