"""Keeps middleware that retries a model call from running a whole graph again."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import ModelResponse
from langgraph.errors import GraphInterrupt

from neuro_net.errors import Code, TurnError
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.tool_control import as_reply

MAX_REPEATS = 10


async def once(
    work: Callable[[Frame, Any], Awaitable[str]], frame: Frame, request: Any
) -> ModelResponse[Any]:
    """Asked again, it gives the first answer or the first failure. Only a pause lets the work go on."""
    state = frame.memo.setdefault("once", {"begun": False, "repeats": 0})
    if state["begun"]:
        state["repeats"] += 1
        if "answer" in state and state["repeats"] <= MAX_REPEATS:
            return as_reply(state["answer"])
        message = f"middleware asked {frame.agent} to answer again, which would run its tools twice"
        raise frame.run.state.get((once, id(state))) or TurnError(Code.BLOCKED, message)
    state["begun"] = True
    try:
        state["answer"] = await work(frame, request)
    except GraphInterrupt:
        state["begun"] = False
        raise
    except Exception as error:
        frame.run.state[once, id(state)] = error
        raise
    return as_reply(state["answer"])
