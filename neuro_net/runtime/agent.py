"""An LLM agent, as it is fixed at load, and how another agent calls it."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Protocol

from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt, GraphRecursionError

from neuro_net.config.inheritance import inheritable_llm_config
from neuro_net.config.schema import NodeSpec
from neuro_net.errors import Code, ConfigError, TurnError
from neuro_net.events import Json
from neuro_net.runtime.agent_call import AgentCall, AgentStopped
from neuro_net.runtime.approvals import may_use
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.history import Conversation, LiveHistory
from neuro_net.runtime.injection import origin_text
from neuro_net.runtime.middleware.layer import Handler, Layer
from neuro_net.runtime.middleware.stack import Stack
from neuro_net.runtime.middleware.traits import REFUSALS
from neuro_net.runtime.models import ManagedModel, Models
from neuro_net.runtime.models.host import current_host
from neuro_net.runtime.showing import announce, heard
from neuro_net.runtime.templates import Template
from neuro_net.runtime.tokens import TokenStream
from neuro_net.runtime.tools.base import INQUIRY, NodeTool, ToolFailure, ToolSource, as_text
from neuro_net.runtime.tools.external import report_missing


class Inner(Protocol):
    """Wraps the model call beneath all middleware, so every guard reads what it returns."""

    def __call__(self, frame: Frame, request: Any, handler: Handler) -> Awaitable[Any]: ...


@dataclass(eq=False)
class Agent:
    node: NodeSpec
    model: ManagedModel
    stack: Stack
    tools: list[BaseTool] = field(default_factory=list)
    sources: list[ToolSource] = field(default_factory=list)
    template: Template | None = None
    inner: Sequence[Inner] = ()
    body: Callable[[Frame, Any], Awaitable[Any]] | None = None
    """Answers in the place of the model."""
    record: Callable[[Frame, str], None] | None = None

    def __post_init__(self) -> None:
        self._system_message = SystemMessage(self.node.instructions) if self.node.instructions else None
        self._tenants_models: deque[ManagedModel] = deque(maxlen=64)  # The registry holds them only weakly.

    def briefed(self, frame: Frame) -> tuple[ManagedModel, SystemMessage | None]:
        """The model and the instructions for one call."""
        model, system_message, template = self.model, self._system_message, self.template
        if overrides := frame.run.overrides(frame.network.spec.name):
            model = self.model_with(frame.network.models, overrides.llm_config)
            if text := overrides.instructions.get(self.node.name):
                system_message, template = SystemMessage(text), frame.network.template_of(text)
        # Guards read messages and not the system prompt, so what goes into it passes their filters here.
        return model, SystemMessage(template.text(frame, frame.screen)) if template else system_message

    def model_with(self, models: Models, llm_config: Json | None) -> ManagedModel:
        """Its model, under a tenant's override."""
        if not llm_config:
            return self.model
        try:
            model = models.get(inheritable_llm_config(self.node.llm_config, llm_config) | llm_config)
        except ConfigError as error:
            raise TurnError(Code.BROKEN_NETWORK, f"the tenant's model override is wrong: {error}") from None
        if all(model is not each for each in self._tenants_models):
            self._tenants_models.append(model)
        return model

    def as_tool(self) -> NodeTool:
        function, name = self.node.function, self.node.tool_name or self.node.name
        return NodeTool.of(
            "agent", name, function.description, function.parameters or INQUIRY, self._delegate
        )

    async def _delegate(self, frame: Frame, args: Json) -> str:
        lines = [
            _sentence(name, value) for name, value in (args | self.node.args).items() if value is not None
        ]
        request = "\n".join(filter(None, (*lines, self.node.command))) or "Carry out your instructions."
        try:
            return await (
                heard(self, frame, request) if self.node.shows_output else self.reply(frame, request)
            )
        except AgentStopped as error:
            raise ToolFailure(error.message) from None

    async def reply(
        self,
        frame: Frame,
        asked: str | Sequence[BaseMessage],
        conversation: Conversation | None = None,
        tokens: TokenStream | None = None,
    ) -> str:
        """Answer one message, or pause. Any failure is a TurnError."""
        live_history = LiveHistory(conversation.messages if conversation else (), asked)
        if conversation:
            conversation.screen = frame.screen
        frame.agent, frame.chat_history = frame.prefix + self.node.name, live_history.messages
        frame.streaming, frame.has_model = self.node.streaming_config, self.body is None
        # Each agent's graph is a root of its own, not a subgraph that inherits its caller's config.
        host, config = current_host.set(frame), var_child_runnable_config.set(None)
        seconds = self.node.max_execution_seconds
        try:
            async with AsyncExitStack() as closing, asyncio.timeout(seconds) as deadline:
                layers = self.stack.open(frame, closing)
                if frame.streaming:
                    announce(frame, self.node, frame.streaming)
                tools = await self._tools_for(frame, layers)
                answer = await AgentCall(self, frame, tools, live_history, tokens).run(conversation)
                if self.node.structured_output:
                    frame.memo["structured"] = True
                if self.record:
                    self.record(frame, answer)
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

    async def _tools_for(self, frame: Frame, layers: Sequence[Layer]) -> list[BaseTool]:
        if self.node.tool_choice == "none":
            return []
        tools = (
            [] if self.body else [tool for layer in layers for tool in getattr(layer.instance, "tools", ())]
        )
        tools += self.tools
        if self.sources:
            named = {tool.name: tool for tool in tools}
            for tool in chain(*await asyncio.gather(*(each.tools(frame) for each in self.sources))):
                if named.setdefault(tool.name, tool) is not tool:  # It would take that tool's calls.
                    report_missing(frame, f"an outside tool {tool.name}", ValueError("the name is taken"))
            tools = list(named.values())
        is_free = frame.run.caller.scopes is None and not frame.run.overrides(frame.network.spec.name)
        return tools if is_free else [tool for tool in tools if may_use(frame, tool)]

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
