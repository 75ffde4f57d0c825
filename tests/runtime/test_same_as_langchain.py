"""Random middleware lists must behave here exactly as in a plain `create_agent`."""

import json
import random
import sys

import pytest
from langchain.agents import create_agent

from neuro_net.testing import ScriptedModel

RANDOM_MIDDLEWARE = '''
import operator
from typing import Annotated, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ExtendedModelResponse, hook_config
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command

from neuro_net.testing import Call

log = []


class State(AgentState):
    marks: NotRequired[Annotated[list[str], operator.add]]
    last: NotRequired[str]
    peak: NotRequired[Annotated[int | None, lambda a, b: max(a or 0, b)]]


def note(where, state):
    messages = [(each.type, each.text) for each in state["messages"]]
    log.append((where, messages, state.get("marks", []), state.get("last"), state.get("peak")))


def node_hook(where, action):
    async def hook(self, state, runtime):
        note(where, state)
        first_time, last = where not in state.get("marks", []), state["messages"][-1]
        if action == "state":
            return {"marks": [where], "last": where, "peak": len(log) % 7}
        if action == "rewrite":
            return {"messages": [last.model_copy(update={"content": f"{last.text}+{where}"})]}
        if action == "remove" and state["messages"][0].text.startswith("old"):
            return {"messages": [RemoveMessage(state["messages"][0].id)]}
        if action in ("end", "model") and first_time and not getattr(last, "tool_calls", None):
            return {"jump_to": action, "marks": [where], "messages": [{"role": "ai", "content": where}]}
        if action == "tools" and getattr(last, "tool_calls", None):
            return {"jump_to": action}

    return hook_config(can_jump_to=[action])(hook) if action in ("end", "model", "tools") else hook


def model_wrapper(where, action):
    async def hook(self, request, handler):
        note(where, request.state)
        if action == "twice":
            await handler(request)
        response = await handler(request.override(messages=[HumanMessage(where), *request.messages]))
        command = Command(update={"marks": [where]})
        return ExtendedModelResponse(response, command) if action == "state" else response

    return hook


def tool_wrapper(where, action):
    async def hook(self, request, handler):
        note(where, request.state)
        if action == "answer":
            return ToolMessage(where, tool_call_id=request.tool_call["id"])
        result = await handler(request)
        if action == "state" and isinstance(result, ToolMessage):
            return Command(update={"messages": [result], "marks": [where]})
        return result

    return hook


def make(name, hooks, outside_graph):
    makers = {"wrap_model_call": model_wrapper, "wrap_tool_call": tool_wrapper}
    methods = {f"a{hook}": makers.get(hook, node_hook)(f"{name}.{hook}", do) for hook, do in hooks.items()}
    declared = {"state_schema": State, "outside_graph": outside_graph}
    globals()[name] = type(name, (AgentMiddleware,), declared | methods)


@tool
def ping() -> str:
    """Ping."""
    log.append("ping")
    return "pong"


def script(request):
    log.append([(each["role"], each["content"]) for each in request.messages])
    return "done" if any(each["role"] == "tool" for each in request.messages) else Call("ping")
'''

QUIET = ["pass", "state", "state", "rewrite", "remove"]
ACTIONS = {
    "before_agent": [*QUIET, "end", "model"],
    "before_model": [*QUIET, "end", "model"],
    "after_model": [*QUIET, "end", "model", "tools"],
    "after_agent": [*QUIET, "model"],
    "wrap_model_call": ["pass", "state", "twice"],
    "wrap_tool_call": ["pass", "state", "answer"],
}


def random_list(rng, only=None):
    lists = [
        {hook: rng.choice(only or actions) for hook, actions in ACTIONS.items() if rng.random() < 0.6}
        for _ in range(rng.randint(1, 5))
    ]
    # LangChain's first before_model node cannot jump to itself.
    first = next((hooks for hooks in lists if "before_model" in hooks), {})
    if first.get("before_model") == "model":
        first["before_model"] = "state"
    return lists


@pytest.mark.parametrize("seed", range(80))
async def test_hooks_see_and_do_the_same(load, seed):
    outside_graph = seed >= 60
    lists = random_list(random.Random(seed), ["pass", "rewrite", "remove"] if outside_graph else None)
    made = "".join(f"make('M{index}', {hooks}, {outside_graph})\n" for index, hooks in enumerate(lists))
    spec = {
        "llm_config": {"class": "neuro_net.testing.ScriptedModel", "script": "randoms.script"},
        "agents": [
            {
                "name": "desk",
                "instructions": "desk",
                "tools": ["ping"],
                "middleware": [{"class": f"randoms.M{i}"} for i in range(len(lists))],
            },
            {"name": "ping", "class": "randoms.ping"},
        ],
    }
    network = await load(json.dumps(spec), {"randoms.py": RANDOM_MIDDLEWARE + made})
    module = sys.modules["randoms"]
    final = await network.chat("hi", chat_context={"messages": [{"role": "user", "text": "old"}]})
    ours, module.log[:] = list(module.log), []

    middleware = [getattr(module, f"M{index}")() for index in range(len(lists))]
    plain = create_agent(
        ScriptedModel(script=module.script), [module.ping], system_prompt="desk", middleware=middleware
    )
    state = await plain.ainvoke({"messages": [("user", "old"), ("user", "hi")]})
    assert ours == module.log
    assert final.text == state["messages"][-1].text
