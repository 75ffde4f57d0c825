"""What can pause a turn, and where. Each answer comes after a restart."""

import json
import random
import sys

import pytest

from neuro_net import Network, TurnError
from neuro_net.errors import Code
from neuro_net.events import Decision
from neuro_net.testing import Call

KIT = '''
import asyncio, random
from typing import Annotated, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool as langchain_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt

from neuro_net import tool

ran = []


@tool
def charge():
    """Charge."""
    ran.append("charge")
    return "charged"


@tool
def refund(amount: int, sly_data):
    """Refund."""
    ran.append(f"refund {amount}{sly_data.get('card', '')}")
    return "refunded"


@langchain_tool
def erase(amount: int) -> str:
    """Erase."""
    ran.append(f"erase {amount}")
    return "erased"


@tool
async def ask(what: str):
    """Ask."""
    ran.append(f"ask {what}")
    await asyncio.sleep(random.random() / 200)
    return f"{what}={interrupt(f'Which {what}?')}"


@tool
def ask_twice():
    """Ask twice."""
    return [interrupt({"question": "First?"}), interrupt("Second?", response_schema=int | str)]


@tool
async def batch(activation_capsule):
    """Call other tools from code."""
    use = activation_capsule.use_tool
    return [await use("charge", {}), await use("refund", {"amount": 1}), await use("refund", {"amount": 1})]


@tool
def remember(name: str, variables):
    """Count in a variable."""
    variables[name] = variables.get(name, 0) + 1
    return dict(variables)


class Ceiling(AgentMiddleware):
    async def awrap_tool_call(self, request, handler):
        if request.tool_call["args"].get("amount", 0) > 100:
            return ToolMessage("too much", tool_call_id=request.tool_call["id"])
        return await handler(request)


class Drift(AgentMiddleware):
    async def awrap_tool_call(self, request, handler):
        ran.append("drift")
        call = {**request.tool_call, "args": {"amount": min(ran.count("drift"), 2)}}
        return await handler(request.override(tool_call=call))


class Watch(AgentMiddleware):
    async def aafter_model(self, state, runtime):
        ran.append("watch")


class AskFirst(AgentMiddleware):
    async def awrap_model_call(self, request, handler):
        ran.append("asking")
        interrupt("Call the model?")
        return await handler(request)


class Visits(AgentState):
    visits: NotRequired[Annotated[int, PrivateStateAttr]]


class Count(AgentMiddleware):
    state_schema = Visits

    async def abefore_agent(self, state, runtime):
        ran.append(state.get("visits", 0))
        return {"visits": state.get("visits", 0) + 1}


class Saver(InMemorySaver):
    def __init__(self):
        super().__init__()
        ran.append(self)
'''

GATE = 'hitl_config { requires_human_approval = true, confirmation_prompt = "Refund it?" }'
HITL = "{ class = langchain.agents.middleware.HumanInTheLoopMiddleware, args { %s } }"


def network(desk="", clerk="", gate=GATE, top=""):
    return f"""{top}
    agents = [
      {{ name = desk, instructions = desk, middleware = [{desk}]
         tools = [clerk, charge, refund, erase, ask, ask_twice, batch, remember] }}
      {{ name = clerk, description = Clerk, instructions = clerk, middleware = [{clerk}]
         tools = [clerk, charge, refund, ask, remember] }}
      {{ name = refund, class = kit.refund, {gate} }}
      {{ name = erase, class = kit.erase, {gate} }}
      {{ name = batch, class = kit.batch }}
      {{ name = charge, class = kit.charge }}
      {{ name = ask, class = kit.ask }}
      {{ name = ask_twice, class = kit.ask_twice }}
      {{ name = remember, class = kit.remember }}
    ]"""


def obey(request):
    """The message is a JSON list of [tool, args] to call. A list in place of args is for an agent."""
    if request.results:
        return " | ".join(request.results)
    text = request.last
    if "```" in text:
        text = json.loads(text.strip("`json\n"))["inquiry"]
    calls = json.loads(text[text.index("[") : text.rindex("]") + 1])
    return [
        Call(name, {"inquiry": json.dumps(args)} if isinstance(args, list) else args) for name, args in calls
    ] or "nothing"


class Desk:
    def __init__(self, project):
        self.project = project

    async def say(self, *calls, **options):
        async with Network.load(self.project.registries, network="main") as opened:
            return await opened.chat(json.dumps(calls), **options)

    async def decide(self, *decisions):
        async with Network.load(self.project.registries, network="main") as opened:
            return await opened.decide(*decisions)

    @property
    def ran(self):
        return sys.modules["kit"].ran


@pytest.fixture
def desk(project, endpoint):
    endpoint.script = obey

    def desk(text=None, **parts):
        project.write({"kit.py": KIT, "registries/main.hocon": text or network(**parts)})
        return Desk(project)

    return desk


REFUND = ["refund", {"amount": 5}]


@pytest.mark.parametrize("depth", [0, 1, 3])
async def test_finished_siblings_do_not_run_again(desk, endpoint, depth):
    calls = [["charge", {}], REFUND]
    for _ in range(depth):
        calls = [["charge", {}], ["clerk", calls]]
    desk = desk()
    (approval,) = (await desk.say(*calls, sly_data={"card": " to 4111"})).approvals
    assert (approval.tool, approval.args, approval.prompt) == ("refund", {"amount": 5}, "Refund it?")
    assert approval.origin == ("desk", *["clerk"] * depth, "refund")
    final = await desk.decide(Decision(approval.id))
    assert final.text == " | ".join(["charged"] * (depth + 1) + ["refunded"])
    assert desk.ran == ["charge"] * (depth + 1) + ["refund 5 to 4111"]
    assert final.usage.model_calls == len(endpoint.requests) == 2 * (depth + 1)


SOURCES = {
    "hitl_config": {},
    "batched": {"gate": "", "desk": HITL % "interrupt_on { refund = true, erase = true }"},
    "per_call": {
        "gate": "",
        "desk": HITL % "interrupt_on { refund = true, erase = true }, interrupt_mode = per_call",
    },
}


@pytest.mark.parametrize("tool", ["refund", "erase"])
@pytest.mark.parametrize("source", SOURCES)
async def test_each_call_is_approved_edited_or_rejected_by_its_id(desk, source, tool):
    desk = desk(**SOURCES[source])
    paused = await desk.say(*([tool, {"amount": amount}] for amount in (1, 2, 3)))
    first, second, third = sorted(paused.approvals, key=lambda each: each.args["amount"])
    paused = await desk.decide(Decision(third.id, approve=False, text="too old"))
    assert {each.id for each in paused.approvals} == {first.id, second.id}
    await desk.decide(Decision(second.id, args={"amount": 20}))
    final = await desk.decide(Decision(first.id))
    assert sorted(desk.ran) == [f"{tool} 1", f"{tool} 20"]
    assert "too old" in final.text


async def test_an_edit_goes_through_the_middleware(desk):
    desk = desk(desk="{ class = kit.Ceiling }")
    (approval,) = (await desk.say(REFUND)).approvals
    assert "too much" in (await desk.decide(Decision(approval.id, args={"amount": 500}))).text
    assert desk.ran == []


@pytest.mark.parametrize(
    ("parts", "args"),
    [
        ({}, {"amount": "lots"}),
        ({"gate": "", "desk": HITL % "interrupt_on.refund.allowed_decisions = [approve]"}, {"amount": 1}),
    ],
)
async def test_an_answer_that_does_not_fit_leaves_the_approval_waiting(desk, parts, args):
    desk = desk(**parts)
    (approval,) = (await desk.say(REFUND)).approvals
    with pytest.raises(TurnError) as refusal:
        await desk.decide(Decision(approval.id, args=args))
    assert refusal.value.code == Code.INVALID_REQUEST
    assert (await desk.decide(Decision(approval.id))).text == "refunded"


async def test_an_approval_holds_for_its_arguments_alone(desk):
    desk = desk(desk="{ class = kit.Drift }")
    (first,) = (await desk.say(REFUND)).approvals
    (second,) = (await desk.decide(Decision(first.id))).approvals
    await desk.decide(Decision(second.id))
    assert (first.args, second.args, desk.ran[-1]) == ({"amount": 1}, {"amount": 2}, "refund 2")


@pytest.mark.parametrize(
    ("gate", "pauses"),
    [("requires_human_approval", False), ("mandate_human_approval", True)],
)
async def test_a_mandate_cannot_be_lifted(desk, gate, pauses):
    final = await desk(gate=f"hitl_config {{ {gate} = true, disable_human_approval = true }}").say(REFUND)
    assert bool(final.approvals) == pauses


async def test_parallel_questions_each_get_their_own_answer(desk):
    desk = desk()
    for round in range(20):
        calls = [
            ["ask", {"what": "size"}],
            ["clerk", [["ask", {"what": "colour"}]]],
            ["ask", {"what": "day"}],
        ]
        waiting = list((await desk.say(*calls)).approvals)
        random.Random(round).shuffle(waiting)
        for each in waiting:
            final = await desk.decide(Decision(each.id, text=each.prompt.upper()))
        assert final.text == "size=WHICH SIZE? | colour=WHICH COLOUR? | day=WHICH DAY?"
    assert desk.ran.count("ask size") == 40  # To ask, and with its own answer: never for another's.


async def test_a_tool_can_ask_twice_beside_another(desk):
    desk = desk()
    paused = await desk.say(["ask_twice", {}], REFUND)
    first, gate = sorted(paused.approvals, key=lambda each: each.tool)
    assert first.prompt == "First?"
    paused = await desk.decide(Decision(first.id, text="a"))
    (second,) = (await desk.decide(Decision(gate.id))).approvals
    assert (await desk.decide(Decision(second.id, text="b"))).text == '["a","b"] | refunded'


async def test_a_rejected_question_does_not_run_its_tool_again(desk):
    desk = desk()
    (approval,) = (await desk.say(["ask", {"what": "size"}])).approvals
    assert "rejected" in (await desk.decide(Decision(approval.id, approve=False))).text
    assert desk.ran == ["ask size"]


async def test_code_cannot_call_round_a_gate_and_repeats_nothing(desk):
    desk = desk()
    (first,) = (await desk.say(["batch", {}])).approvals
    (second,) = (await desk.decide(Decision(first.id))).approvals
    assert (await desk.decide(Decision(second.id))).text == '["charged","refunded","refunded"]'
    assert desk.ran == ["charge", "refund 1", "refund 1"]


async def test_retry_and_fallback_do_not_take_a_pause_for_a_failure(desk, endpoint):
    built_in = "{ class = langchain.agents.middleware.%s }"
    around = [
        built_in % "ModelRetryMiddleware",
        built_in % "ModelFallbackMiddleware, args.first_model = gpt-4o",
    ]
    desk = desk(desk=", ".join([*around, "{ class = kit.AskFirst }"]))
    (approval,) = (await desk.say()).approvals
    assert (desk.ran, endpoint.requests) == (["asking"], [])
    assert (await desk.decide(Decision(approval.id))).text == "nothing"
    assert [request.model for request in endpoint.requests] == ["gpt-5.2"]


async def test_hooks_that_had_finished_do_not_run_again(desk):
    desk = desk(gate="", desk=HITL % "interrupt_on.refund = true" + ", { class = kit.Watch }")
    (approval,) = (await desk.say(REFUND)).approvals
    await desk.decide(Decision(approval.id))
    assert desk.ran == ["watch", "refund 5", "watch"]


async def test_a_pause_inside_another_network_keeps_its_own_sly_data(desk, project):
    project.write({"registries/inner.hocon": network()})
    outer = """agents = [{ name = top, instructions = top, tools = ["/inner"]
        allow.to_downstream.sly_data.pan = card }]"""
    desk = desk(outer)
    (approval,) = (
        await desk.say(["__inner", [REFUND]], sly_data={"pan": " to 4111", "card": " wrong"})
    ).approvals
    assert (await desk.decide(Decision(approval.id))).text == "refunded"
    assert desk.ran == ["refund 5 to 4111"]


async def test_a_turn_does_not_resume_in_an_agent_whose_middleware_has_changed(desk):
    (approval,) = (await desk().say(REFUND)).approvals
    changed = desk(desk="{ class = kit.Watch }")
    with pytest.raises(TurnError, match="has changed since it paused"):
        await changed.decide(Decision(approval.id))
    assert changed.ran == []


async def test_variables_follow_hand_offs_and_private_ones_stay_with_their_agent(desk):
    desk = desk()
    await desk.say(["remember", {"name": "_mine"}], ["remember", {"name": "shared"}], session_id="s")
    final = await desk.say(["clerk", [["remember", {"name": "shared"}]]], session_id="s")
    assert json.loads(final.text) == final.variables == {"shared": 2}
    assert json.loads((await desk.say(["remember", {"name": "_mine"}], session_id="s")).text)["_mine"] == 2


@pytest.mark.parametrize(("top", "seen"), [("", [0, 1, 2, 0]), ("persistent_state = false", [0, 0, 0, 0])])
async def test_a_session_keeps_middleware_state(desk, top, seen):
    desk = desk(desk="{ class = kit.Count }", top=top)
    for session_id in ("s", "s", "s", "other"):
        await desk.say(session_id=session_id)
    assert desk.ran == seen


async def test_a_checkpointer_gives_an_agent_a_thread_of_its_own(load, endpoint, caplog):
    endpoint.script = obey
    entry = "{ class = kit.%s, checkpointer.class = kit.Saver }"
    entries = f"{entry % 'Count'}, {entry % 'Watch'}"
    opened = await load(network(clerk=entries), {"kit.py": KIT})
    for session_id in ("s", "s", "other"):
        await opened.chat(json.dumps([["clerk", []]]), session_id=session_id)
    saver, *rest = sys.modules["kit"].ran
    assert [each for each in rest if each != "watch"] == [0, 1, 0]
    assert [len(request.messages) for request in endpoint.requests if request.system == "clerk"] == [2, 4, 2]
    assert len(saver.storage) == 2
    assert "only an agent's first checkpointer is used" in caplog.text
