"""Which tools an agent's model must call, how often it may, and which of them end its work."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from neuro_net.config.schema import NodeSpec
from neuro_net.errors import Code
from neuro_net.runtime.agent_call import AgentStopped
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.history import text_of
from neuro_net.runtime.middleware.layer import Handler
from neuro_net.runtime.models.calls import new_id
from neuro_net.runtime.tool_calls import EDITED

# HumanInTheLoopMiddleware's own note of an edit.
_EDIT_NOTICE = re.compile(r"\A.{1,1000}? Executed instead: \S+ with arguments .*\n\nTool response:\n")


def last_results(frame: Frame, messages: Sequence[BaseMessage]) -> list[tuple[str, ToolMessage]]:
    """The results of the calls that this agent has just made, each with its tool's name."""
    last = next((each for each in reversed(messages) if isinstance(each, AIMessage)), None)
    if not (last and frame.memo.get("rounds")):
        return []
    results = {each.tool_call_id: each for each in messages if isinstance(each, ToolMessage)}
    return [(call["name"], results[call["id"]]) for call in last.tool_calls if call["id"] in results]


def result_text(result: ToolMessage) -> str:
    """A result as an answer, without what was added for a model to read."""
    return _EDIT_NOTICE.sub("", text_of(result).removeprefix(EDITED)) or "(empty)"


def as_reply(text: str, **fields: Any) -> ModelResponse[Any]:
    """Text that stands for a model's reply, so that every guard on replies reads it."""
    return ModelResponse([AIMessage(text, id=new_id("lc_run--"), **fields)])


class ToolControl:
    def __init__(self, node: NodeSpec, enders: Collection[str]) -> None:
        self._node = node
        self._enders = enders

    async def __call__(self, frame: Frame, request: Any, handler: Handler) -> Any:
        node, rounds = self._node, frame.memo.get("rounds", ())
        results = last_results(frame, request.messages) if self._enders else ()
        if ends := [
            result_text(each) for name, each in results if name in self._enders and each.status != "error"
        ]:
            return as_reply("\n\n".join(ends))
        offered = [getattr(tool, "name", None) for tool in request.tools]
        handoffs = sum(name in node.supervised_agents for names in rounds for name in names)
        is_spent = len(rounds) >= (node.max_iterations or float("inf"))
        if offered and (
            is_spent or (handoffs >= node.max_handoffs and {*offered} <= {*node.supervised_agents})
        ):
            request = request.override(tool_choice="none")
        elif handoffs >= node.max_handoffs:
            others = [
                each for each in request.tools if getattr(each, "name", None) not in node.supervised_agents
            ]
            request = request.override(tools=others)
        elif offered and not (rounds or request.tool_choice) and node.tool_choice in ("required", *offered):
            # Only until a tool has run, or the model could never answer.
            request = request.override(
                tool_choice="any" if node.tool_choice == "required" else node.tool_choice
            )
        response = await handler(request)
        reply = response.result[0]
        calls = [call["name"] for call in (*reply.tool_calls, *reply.invalid_tool_calls)]
        if calls and is_spent:
            message = f"{frame.agent} needs more than {len(rounds)} rounds of tool calls, its max_iterations"
            raise AgentStopped(Code.LIMIT_EXCEEDED, message)
        if handoffs + sum(name in node.supervised_agents for name in calls) > node.max_handoffs:
            message = f"{frame.agent} needs more than {node.max_handoffs} handoffs, its max_handoffs"
            raise AgentStopped(Code.LIMIT_EXCEEDED, message)
        return response
