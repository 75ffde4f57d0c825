"""A supervisor's workers are its tools. Unlike other agents that it calls, they see the conversation."""

from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool

from neuro_net.config.schema import NodeSpec
from neuro_net.events import Json
from neuro_net.runtime.agent import Agent
from neuro_net.runtime.agent_call import AgentStopped
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.history import text_of
from neuro_net.runtime.middleware.layer import Handler
from neuro_net.runtime.prompts import Messages, with_note
from neuro_net.runtime.showing import heard
from neuro_net.runtime.tools.base import NodeTool, ToolFailure
from neuro_net.runtime.workflows.briefing import briefing, notes_for

_TASK: Json = {
    "type": "object",
    "properties": {"inquiry": {"type": "string", "description": "What this worker should do now."}},
}
_RETURNS = "Each reports back to you. Judge its work, hand over again if need be, then answer the user."
_ANSWERS = "The one that you call answers the user in your place."


async def supervising(node: NodeSpec, frame: Frame, request: Any, handler: Handler) -> Any:
    frame.model_saw = request.messages  # As the supervisor's middleware let them through.
    note = (
        "Some of your tools are workers that you supervise. They see the conversation and each other's work."
    )
    return await handler(with_note(request, f"{note} {_RETURNS if node.return_to_supervisor else _ANSWERS}"))


def handoff(supervisor: NodeSpec, worker: Agent, guarded: BaseTool) -> NodeTool:
    """`guarded` is the worker as a tool, whose gate and scopes a handoff keeps."""
    description = guarded.description or f"Hands over to {guarded.name}."
    tool = NodeTool.of("agent", guarded.name, description, _TASK, partial(_hand_over, supervisor, worker))
    return tool.model_copy(update={"metadata": guarded.metadata})


async def _hand_over(supervisor: NodeSpec, worker: Agent, frame: Frame, args: Json) -> str:
    above = frame.nearest_agent
    messages = Messages.of(above, above.model_saw or above.chat_history)
    calls = (call for each in messages.since if isinstance(each, AIMessage) for call in each.tool_calls)
    workers = {call["id"]: call["name"] for call in calls if call["name"] in supervisor.supervised_agents}
    outputs = [
        (frame.network.agents[workers[each.tool_call_id]].node, text_of(each))
        for each in messages.since
        if isinstance(each, ToolMessage) and each.tool_call_id in workers
    ]
    notes = [text_of(each) for each in messages.since if each.type == "human"]
    notes += notes_for(worker.node, outputs)
    if task := args.get("inquiry"):
        notes.append(f"Your task, from {supervisor.name}: {task}")
    alone = len(above.memo.get("rounds", [()])[-1]) == 1
    is_answer = alone and (worker.node.return_direct or not supervisor.return_to_supervisor)
    # A guard on the supervisor's tool results has yet to read what the worker says.
    alone = alone and not any(layer.reach for layer in above.layers or ())
    try:
        text = await heard(
            worker, frame, *briefing(worker.node, messages, notes), alone=alone, is_answer=is_answer
        )
    except AgentStopped as error:
        raise ToolFailure(error.message) from None
    if is_answer and frame.memo.get("structured"):
        above.memo["structured"] = True
    return text
