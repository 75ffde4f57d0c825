"""An LLM agent, as it is fixed at load, and how another agent calls it."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from langchain_core.messages import SystemMessage
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt, GraphRecursionError

from neuro_net.config.schema import NodeSpec
from neuro_net.errors import Code, TurnError
from neuro_net.events import Json
from neuro_net.runtime.agent_call import AgentCall, AgentStopped
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.history import Conversation, LiveHistory
from neuro_net.runtime.injection import origin_text
from neuro_net.runtime.middleware.stack import Stack
from neuro_net.runtime.middleware.traits import REFUSALS
from neuro_net.runtime.models import ManagedModel
from neuro_net.runtime.models.host import current_host
from neuro_net.runtime.tokens import TokenStream
from neuro_net.runtime.tools.base import INQUIRY, NodeTool, ToolFailure, ToolSource, as_text


@dataclass(eq=False)
class Agent:
    node: NodeSpec
    model: ManagedModel
    stack: Stack
    tools: list[BaseTool] = field(default_factory=list)
    sources: list[ToolSource] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.system_message = SystemMessage(self.node.instructions)

    def as_tool(self) -> NodeTool:
        function = self.node.function
        return NodeTool.of(
            "agent", self.node.name, function.description, function.parameters or INQUIRY, self._delegate
        )

    async def _delegate(self, frame: Frame, args: Json) -> str:
        lines = [
            _sentence(name, value) for name, value in (args | self.node.args).items() if value is not None
        ]
        request = "\n".join(filter(None, (*lines, self.node.command))) or "Carry out your instructions."
        try:
            return await self.reply(frame, request)
        except AgentStopped as error:
            raise ToolFailure(error.message) from None

    async def reply(
        self,
        frame: Frame,
        text: str,
        conversation: Conversation | None = None,
        tokens: TokenStream | None = None,
    ) -> str:
        """Answer one message, or pause. Any failure is a TurnError."""
        live_history = LiveHistory(conversation.messages if conversation else (), text)
        if conversation:
            conversation.screen = frame.screen
        frame.agent, frame.chat_history = frame.prefix + self.node.name, live_history.messages
        # Each agent's graph is a root of its own, not a subgraph that inherits its caller's config.
        host, config = current_host.set(frame), var_child_runnable_config.set(None)
        seconds = self.node.max_execution_seconds
        try:
            async with AsyncExitStack() as closing, asyncio.timeout(seconds) as deadline:
                layers = self.stack.open(frame, closing)
                tools = [tool for layer in layers for tool in getattr(layer.instance, "tools", ())]
                tools += self.tools
                if self.sources:
                    tools += chain(*await asyncio.gather(*(each.tools(frame) for each in self.sources)))
                answer = await AgentCall(self, frame, tools, live_history, tokens).run(conversation)
                return self._marked(answer, frame)
        except GraphInterrupt:
            raise
        except Exception as error:
            if isinstance(error, TimeoutError) and deadline.expired():
                message = f"{frame.agent} took more than {seconds:g} s, its max_execution_seconds"
                raise AgentStopped(Code.TIMEOUT, message) from None
            raise self._failure(frame, error)  # noqa: B904
        finally:
            var_child_runnable_config.reset(config)
            current_host.reset(host)

    def _marked(self, answer: str, frame: Frame) -> str:
        """An answer that holds one of the `error_fragments` says that it is an error, and whose."""
        if not any(fragment in answer for fragment in self.node.error_fragments):
            return answer
        if self.node.error_formatter == "json":
            return f"```json\n{as_text({'error': answer, 'tool': origin_text(frame)})}\n```"
        return f"Error from {origin_text(frame)}: {answer}"

    def _failure(self, frame: Frame, error: Exception) -> TurnError:
        if isinstance(error, GraphRecursionError):
            message = f"{frame.agent} needs more than {self.node.max_steps} steps, its max_steps"
            return AgentStopped(Code.LIMIT_EXCEEDED, message)
        if isinstance(error, TurnError):
            failure = error
        else:
            culprit = frame.run.culprits.get(error)
            code = REFUSALS.get(type(error).__name__, Code.MIDDLEWARE_ERROR if culprit else Code.INTERNAL)
            failure = TurnError(
                code, f"{frame.agent}: {culprit or 'the agent'} raised {frame.explain(error)}"
            )
            failure.__cause__ = error
        failure.origin = failure.origin or frame.origin
        failure.message = frame.screen(frame.run.mask(failure.message))
        return failure


def _sentence(name: str, value: Any) -> str:
    if isinstance(value, list):
        return f"The {name} are {', '.join(map(as_text, value))}."
    if isinstance(value, dict):
        return f"The {name} is {as_text(value)[1:-1]}."
    return f"The {name} is '{value}'." if isinstance(value, str) else f"The {name} is {value}."
