import asyncio
import json
from contextlib import aclosing

import pytest
from opentelemetry.trace import SpanKind, StatusCode

from neuro_net import TurnError
from neuro_net.events import Decision
from neuro_net.testing import Call, Reply

DESK = """
    llm_config { model_name = gpt-4o, max_retries = 0 }
    agents = [
      { name = desk, instructions = "Be kind.", tools = [left, right, look, fail, wait, refund] }
      { name = left, description = Left, instructions = "Go left.", tools = [look] }
      { name = right, description = Right, instructions = "Go right." }
    ]
    tools = [
      { name = look, class = kit.look }, { name = fail, class = kit.fail }, { name = wait, class = kit.wait }
      { name = refund, class = kit.look, hitl_config.requires_human_approval = true }
    ]
"""
REDACT = "middleware = [{ class = neuro_net.middleware.RedactionMiddleware, args.types = [email] }]"
PIN = {"pin": "7731-secret"}


def tree(spans, parent=None):
    children = [each for each in spans if (each.parent and each.parent.span_id) == parent]
    return sorted((each.name, tree(spans, each.context.span_id)) for each in children)


def errors(spans):
    failed = [each for each in spans if each.status.status_code is StatusCode.ERROR]
    return {each.name: each.attributes["error.type"] for each in failed}


def named(spans, name):
    return next(each for each in spans if each.name == name)


def exported(spans):
    return "".join(each.to_json() for each in spans)


CHAT = ("chat gpt-4o", [])


def branching(request):
    if request.results or "right" in request.system:
        return Reply("Done.", delay=0.01)
    if "left" in request.system:
        return Call("look")
    return [Call("left", {"inquiry": "a"}), Call("right", {"inquiry": "b"})]


async def test_parallel_branches_and_turns_nest_beneath_their_own_callers(spans, load, endpoint):
    endpoint.script = branching
    network = await load(DESK)
    await asyncio.gather(network.chat("Hi", session_id="talk"), network.chat("Hi"))
    left = ("invoke_agent left", [CHAT, CHAT, ("execute_tool look", [])])
    desk = ("invoke_agent desk", [CHAT, CHAT, left, ("invoke_agent right", [CHAT])])
    assert tree(spans()) == [("invoke_workflow main", [desk])] * 2
    assert not errors(spans())
    chat = named(spans(), "chat gpt-4o")
    assert chat.kind is SpanKind.CLIENT
    assert {name: value for name, value in chat.attributes.items() if name.startswith("gen_ai")} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
    }
    assert named(spans(), "execute_tool look").attributes["gen_ai.tool.name"] == "look"
    assert named(spans(), "invoke_agent left").attributes["gen_ai.agent.name"] == "left"
    assert {each.attributes.get("gen_ai.conversation.id") for each in spans()} == {"talk", None}


async def test_a_workflows_steps_are_siblings(spans, load):
    network = await load("""
        llm_config.model_name = gpt-4o
        agents = [{ name = a, instructions = A }, { name = b, instructions = B }]
        tools = [{ name = look, class = kit.look }]
        edges = [{ from = START, to = [a, b] }, { from = [a, b], to = look }, { from = look, to = END }]
    """)
    await network.chat("Hi")
    steps = [("invoke_agent a", [CHAT]), ("invoke_agent b", [CHAT])]
    steps += [("invoke_agent look", [("execute_tool look", [])])]
    assert tree(spans()) == [("invoke_workflow main", [("invoke_agent workflow", steps)])]


async def test_a_turn_is_part_of_the_programs_own_span(spans, provider, load, endpoint):
    endpoint.script = ["Hello."]
    network = await load(DESK)
    with provider.get_tracer("app").start_as_current_span("request"):
        await network.chat("Hi")
        provider.get_tracer("app").start_span("after").end()
    turn = ("invoke_workflow main", [("invoke_agent desk", [CHAT])])
    assert tree(spans()) == [("request", [("after", []), turn])]


async def test_failures_are_marked_and_no_text_is_exported(spans, load, endpoint):
    endpoint.script = [Reply("Plum.", [Call("fail"), Call("look")]), Reply("Pear", status=500)]
    with pytest.raises(TurnError) as failure:
        await (await load(DESK)).chat("Quince", sly_data=PIN)
    marked = errors(spans())
    assert marked.pop("chat gpt-4o")
    assert marked == {
        "execute_tool fail": "KeyError",
        "invoke_agent desk": "model_error",
        "invoke_workflow main": "model_error",
    }
    assert named(spans(), "invoke_workflow main").attributes["neuro_net.error_id"] == failure.value.error_id
    for text in ("Plum", "Pear", "Quince", "kind.", "example.org", PIN["pin"]):
        assert text not in exported(spans())


async def test_a_cancellation_is_marked(spans, load, endpoint):
    endpoint.script = [Call("wait")]
    network = await load(DESK)
    async with aclosing(network.stream("Hi")) as events:
        assert (await anext(events)).text == "waiting"
    await network.aclose()
    names = ("execute_tool wait", "invoke_agent desk", "invoke_workflow main")
    assert errors(spans()) == dict.fromkeys(names, "cancelled")


async def test_a_pause_is_no_error(spans, load, endpoint):
    endpoint.script = [Call("refund"), "Done."]
    network = await load(DESK)
    paused = await network.chat("Hi")
    await network.decide(Decision(paused.approvals[0].id))
    assert not errors(spans())
    turns = [each for each in spans() if each.name == "invoke_workflow main"]
    assert [each.attributes["neuro_net.outcome"] for each in turns] == ["paused", "ok"]


async def test_text_is_what_the_middleware_let_through(spans, load, endpoint):
    endpoint.script = [[Call("look"), Call("fail")], "Write to ann@example.org \N{PEAR}"]
    network = await load(REDACT + DESK, otel_text=True)
    events = [each async for each in network.stream("I am bo@example.org", sly_data=PIN)]
    assert {each.type for each in events} == {"token", "final"}
    attributes = named(spans(), "invoke_agent desk").attributes
    assert json.loads(attributes["gen_ai.system_instructions"]) == [{"type": "text", "content": "Be kind."}]
    asked, looked, _ = json.loads(attributes["gen_ai.input.messages"])
    assert asked == {"role": "user", "parts": [{"type": "text", "content": "I am [REDACTED_EMAIL]"}]}
    assert looked["parts"][0]["response"] == "[REDACTED_EMAIL], pin ***"
    *calls, answer = json.loads(attributes["gen_ai.output.messages"])
    assert sorted(each["parts"][0]["name"] for each in calls) == ["fail", "look"]
    assert answer["parts"][0]["content"] == "Write to [REDACTED_EMAIL] \N{PEAR}"
    assert "example.org" not in exported(spans())
    assert PIN["pin"] not in exported(spans())


async def test_text_is_withheld_beneath_a_guard_that_has_not_read_it(spans, load, endpoint):
    endpoint.script = branching
    guard = """middleware = [{ class = langchain.agents.middleware.PIIMiddleware
        args { pii_type = email, apply_to_tool_results = true, apply_to_output = true } }]"""
    network = await load(DESK.replace("name = desk,", f"name = desk, {guard},"), otel_text=True)
    await network.chat("Hi")
    assert "[withheld]" in named(spans(), "invoke_agent left").attributes["gen_ai.input.messages"]
    assert "example.org" not in exported(spans())


async def test_sly_data_is_shown_as_allowed(spans, load, endpoint):
    endpoint.script = ["Hello."]
    network = await load(DESK.replace("name = desk,", "name = desk, allow.to_tracing.sly_data = [plan],"))
    await network.chat("Hi", sly_data=PIN | {"plan": "gold"})
    assert named(spans(), "invoke_agent desk").attributes["neuro_net.sly_data"] == '{"plan":"gold"}'
    assert PIN["pin"] not in exported(spans())
