"""One call of an agent. LangChain's graph drives it, and hands each step back here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tools import BaseTool

from neuro_net.errors import Code, TurnError
from neuro_net.runtime.frame import WITHHELD, Frame
from neuro_net.runtime.history import LiveHistory, paired, text_of, without_tools
from neuro_net.runtime.middleware.graph import Step
from neuro_net.runtime.middleware.layer import Handler
from neuro_net.runtime.middleware.stack import StepState, wrap_model_call
from neuro_net.runtime.middleware.traits import Reach
from neuro_net.runtime.tokens import TokenStream
from neuro_net.runtime.tool_calls import ToolCalls
from neuro_net.runtime.trace import Trace

if TYPE_CHECKING:
    from neuro_net.runtime.agent import Agent


class AgentStopped(TurnError):  # noqa: N818
    """An agent passed a limit of its own. A calling agent is told, and may go on without it."""


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    history: list[BaseMessage]
    """The conversation, as it may be kept and shown."""


class AgentCall:
    def __init__(
        self,
        agent: Agent,
        frame: Frame,
        tools: Sequence[BaseTool],
        history: LiveHistory,
        tokens: TokenStream | None,
    ) -> None:
        self._agent = agent
        self._frame = frame
        self._tools = tools
        self._history = history
        self._layers = frame.layers or ()
        self._model_wrappers = [layer for layer in self._layers if "wrap_model_call" in layer.plan.hooks]
        self._reach = reduce(or_, (layer.reach for layer in self._layers), Reach.NONE)
        self._tokens = None if Reach.TOKENS in self._reach else tokens
        self._trace = Trace(frame, history.messages) if frame.tracing else None
        self._tool_calls = ToolCalls(frame, tools, self._trace)
        self._graph = agent.stack.graph(self._layers, tools)
        self._model_replied = False

    async def run(self) -> Reply:
        asked = self._history.given
        config: Any = {"recursion_limit": self._agent.node.max_steps}
        state = await self._graph.ainvoke({"messages": asked}, config, context=self)
        self._frame.run.check()
        if "__interrupt__" in state:
            raise TurnError(Code.MIDDLEWARE_ERROR, f"{self._frame.agent} paused, and nothing can resume it")
        messages = state["messages"]
        text = self._answer(messages, asked)
        self._history.follow(messages)
        history = self._public(self._history.messages, messages[-1])
        if self._trace:
            self._trace.answer(self._public(messages, messages[-1], keep_tools=True), text)
            if self._frame.veiled:
                for frame in self._frame.lineage():
                    frame.spoke_veiled = True
        return Reply(text, history)

    async def step(self, step: Step, state: Any, runtime: Any) -> Any:
        step_state = StepState(state, self._graph.channels, self._history)
        return await self._agent.stack.run_step(step, self._layers, step_state, runtime)

    async def call_model(self, request: Any, handler: Handler) -> Any:
        agent = self._agent
        self._tool_calls.check_attempts(agent.node.max_attempts)
        self._history.follow(request.messages)
        request = request.override(
            model=agent.model, system_message=agent.system_message, tools=list(self._tools)
        )
        return await wrap_model_call(self._model_wrappers, request, partial(self._ask_model, handler))

    async def call_tool(self, request: Any, handler: Handler) -> Any:
        return await self._tool_calls.run(request, handler)

    async def _ask_model(self, handler: Handler, request: Any) -> ModelResponse[Any]:
        """The innermost handler. Only here is it known that a model call is the agent's own."""
        self._tool_calls.unseen.clear()
        if self._trace:
            self._trace.model_input(request)
        model = self._frame.network.models.adopt(request.model)
        if self._tokens:
            self._tokens.start_reply()
            model = model.streaming_to(self._tokens.feed)
        response: ModelResponse[Any] = await handler(
            request if model is request.model else request.override(model=model)
        )
        reply, self._model_replied = response.result[0], True
        assert isinstance(reply, AIMessage)
        self._tool_calls.admit(reply, request.tools)
        if self._tokens:
            self._tokens.end_reply(is_answer=not reply.tool_calls)
        return response

    def _answer(self, messages: Sequence[BaseMessage], asked: Sequence[BaseMessage]) -> str:
        last, name = messages[-1] if messages else asked[-1], self._frame.agent
        is_direct = isinstance(last, ToolMessage) and any(
            t.return_direct and t.name == last.name for t in self._tools
        )
        is_new = isinstance(last, AIMessage) and all(last.id != old.id for old in asked)
        if not (is_direct or is_new) or (getattr(last, "tool_calls", None) and not text_of(last)):
            raise TurnError(Code.BLOCKED, f"{name}'s middleware ended it without an answer")
        if not (text := text_of(last)).strip():
            raise AgentStopped(Code.MODEL_ERROR, f"{name} gave an empty reply")
        return text

    def _public(
        self, messages: Sequence[BaseMessage], answer: BaseMessage, keep_tools: bool = False
    ) -> list[BaseMessage]:
        """Leave out what has not been through the middleware."""
        unseen = self._tool_calls.unseen
        shown = [
            each.model_copy(update={"content": WITHHELD})
            if isinstance(each, ToolMessage) and each.tool_call_id in unseen and each is not answer
            else each
            for each in messages
        ]
        # A guard on the model's words has not read the tool results that they were made from.
        return paired(shown) if keep_tools or self._reach != Reach.OUTPUT else without_tools(shown)
