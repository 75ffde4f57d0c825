"""One call of an agent. LangChain's graph drives it, and hands each step back here."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from operator import or_
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tools import BaseTool

from neuro_net.errors import Code, TurnError
from neuro_net.events import Json
from neuro_net.runtime.approvals import asking, pause
from neuro_net.runtime.checkpoints import GraphResult, freeze, run_graph, thaw
from neuro_net.runtime.frame import WITHHELD, Frame
from neuro_net.runtime.history import Conversation, LiveHistory, text_of, without_tools
from neuro_net.runtime.middleware.graph import Step
from neuro_net.runtime.middleware.layer import Handler
from neuro_net.runtime.middleware.stack import StepState, wrap_model_call
from neuro_net.runtime.middleware.traits import Reach
from neuro_net.runtime.showing import show_reasoning
from neuro_net.runtime.tokens import TokenStream
from neuro_net.runtime.tool_calls import ToolCalls
from neuro_net.runtime.trace import Trace

if TYPE_CHECKING:
    from neuro_net.runtime.agent import Agent


class AgentStopped(TurnError):  # noqa: N818
    """An agent passed a limit of its own. A calling agent is told, and may go on without it."""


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
        node, streaming = agent.node, frame.streaming
        is_held = Reach.TOKENS in self._reach or node.error_fragments or node.structured_output
        self._tokens = frame.tokens = (
            None if is_held or (streaming and not streaming.enable_streaming) else tokens
        )
        self._model, self._system_message = agent.briefed(frame)
        self._shows_reasoning = bool(streaming and streaming.show_reasoning)
        self._trace = Trace(frame, history.messages) if frame.tracing else None
        self._tool_calls = ToolCalls(frame, tools, self._trace)
        self._graph = agent.stack.graph(self._layers, tools, may_pause=agent.body is not None)
        self._asked_model = False
        self._state: Json = {}

    async def run(self, conversation: Conversation | None) -> str:
        """Return the answer, or pause. Either way the conversation is brought up to date."""
        frame, history = self._frame, self._history
        if saved := frame.memo.pop("call", None):
            self._asked_model, calls, edited, frame.model_saw = thaw(saved)
            self._tool_calls.restore(calls)
            history.restore(edited)
        frame.memo.setdefault("asked", history.asked_id)
        try:
            result = await self._run_graph(conversation)
        finally:
            # LangChain's shell middleware stops its process in after_agent alone, which a failure skips.
            if (shell := self._state.get("shell_session_resources")) and shell.finalizer.alive:
                await frame.run.resources.threads.run(shell.finalizer)
        frame.run.check()
        messages = result.state["messages"]
        history.follow(messages)
        if result.paused:
            kept = [self._asked_model, self._tool_calls.saved(), history.saved(), list(frame.model_saw)]
            frame.memo["call"] = freeze(kept)
            # A message that hooks are still working on is not yet part of the conversation.
            settled = history.messages[:-1] if isinstance(messages[-1], AIMessage) else history.messages
            if conversation and self._asked_model:
                conversation.messages = self._public(settled)
            raise pause()
        text = self._answer(messages)
        if self._shows_reasoning and Reach.TOKENS in self._reach:  # Only now has every guard read it.
            show_reasoning(
                frame, [each for each in messages if all(each.id != old.id for old in history.given)]
            )
        if conversation:
            conversation.messages = self._public(history.messages, messages[-1])
            conversation.state = {key: value for key, value in result.values.items() if key != "messages"}
        if self._trace:
            self._trace.answer(self._seen(messages, messages[-1]), text)
        return text

    async def _run_graph(self, conversation: Conversation | None) -> GraphResult:
        frame, stack = self._frame, self._agent.stack
        seed = conversation.state if conversation else {}
        if thread := stack.thread(frame):
            seed = await thread.load()
            if conversation:  # Its messages come from the client or the session.
                seed.pop("messages", None)
        given, is_resuming = self._history.given, "graph" in frame.memo
        result = await run_graph(
            frame,
            self._graph,
            {"messages": given if is_resuming else await self._outside_graph("before_agent", given)},
            context=self,
            max_steps=self._agent.node.max_steps,
            layout=stack.layout,
            seed=seed,
        )
        if not result.paused:
            result.state["messages"] = await self._outside_graph("after_agent", result.state["messages"])
            if thread:
                await thread.save(result.values)
        return result

    async def _outside_graph(self, hook: str, messages: list[BaseMessage]) -> list[BaseMessage]:
        if (step := self._agent.stack.outside.get(hook)) is None:
            return messages
        state = StepState({"messages": messages}, self._graph.channels, self._history)
        await self._agent.stack.run_step(step, self._layers, state, None)
        if others := state.updates.keys() - {"messages"}:
            message = f"a {hook} with outside_graph can change only messages, and not {', '.join(others)}"
            raise TurnError(Code.MIDDLEWARE_ERROR, message)
        return list(state.view()["messages"])

    async def step(self, step: Step, state: Any, runtime: Any) -> Any:
        step_state = StepState(state, self._graph.channels, self._history)
        with asking(self._frame, self._agent.node.name):
            return await self._agent.stack.run_step(step, self._layers, step_state, runtime)

    async def call_model(self, request: Any, handler: Handler) -> Any:
        agent, self._state = self._agent, request.state
        self._tool_calls.check_attempts(agent.node.max_attempts)
        self._history.follow(request.messages)
        request = request.override(
            model=self._model, system_message=self._system_message, tools=list(self._tools)
        )
        with asking(self._frame, agent.node.name):
            response = await wrap_model_call(self._model_wrappers, request, partial(self._ask_model, handler))
        if agent.inner or agent.body or self._shows_reasoning:
            self._note((response if isinstance(response, ModelResponse) else response.model_response).result)
        return response

    def _note(self, result: Sequence[BaseMessage]) -> None:
        if calls := [call["name"] for each in result for call in getattr(each, "tool_calls", ())]:
            self._frame.memo.setdefault("rounds", []).append(calls)
        if self._shows_reasoning and Reach.TOKENS not in self._reach:
            show_reasoning(self._frame, result)

    async def call_tool(self, request: Any, handler: Handler) -> Any:
        return await self._tool_calls.run(request, handler)

    async def _ask_model(self, handler: Handler, request: Any) -> ModelResponse[Any]:
        """The innermost handler. Only here is it known that a model call is the agent's own."""
        self._asked_model = True
        self._tool_calls.unseen.clear()
        if self._trace:
            self._trace.model_input(request)
        model = self._frame.network.models.adopt(request.model)
        if self._tokens:
            self._tokens.start_reply()
            model = model.streaming_to(self._tokens.feed)
        if body := self._agent.body:
            handler = partial(body, self._frame)
        for inner in reversed(self._agent.inner):
            handler = partial(inner, self._frame, handler=handler)
        response: ModelResponse[Any] = await handler(
            request if model is request.model else request.override(model=model)
        )
        reply = response.result[0]
        assert isinstance(reply, AIMessage)
        self._tool_calls.admit(reply, request.tools)
        if self._tokens:
            self._tokens.end_reply(is_answer=not reply.tool_calls)
        await self._frame.run.resources.replies.enter()
        return response

    def _answer(self, messages: Sequence[BaseMessage]) -> str:
        asked, name = self._history.given, self._frame.agent
        last = messages[-1] if messages else asked[-1]
        direct = [tool.name for tool in self._tools if tool.return_direct]
        is_direct = isinstance(last, ToolMessage) and last.name in direct
        is_new = isinstance(last, AIMessage) and all(last.id != old.id for old in asked)
        if not (is_direct or is_new) or (getattr(last, "tool_calls", None) and not text_of(last)):
            raise TurnError(Code.BLOCKED, f"{name}'s middleware ended it without an answer")
        if not (text := text_of(last)).strip():
            raise AgentStopped(Code.MODEL_ERROR, f"{name} gave an empty reply")
        return text

    def _seen(self, messages: Sequence[BaseMessage], answer: BaseMessage | None) -> list[BaseMessage]:
        """Withhold the tool results that have not been through the middleware."""
        unseen = self._tool_calls.unseen if self._layers else ()
        return [
            each.model_copy(update={"content": WITHHELD})
            if isinstance(each, ToolMessage) and each.tool_call_id in unseen and each is not answer
            else each
            for each in messages
        ]

    def _public(
        self, messages: Sequence[BaseMessage], answer: BaseMessage | None = None
    ) -> list[BaseMessage]:
        # A guard on the model's words has not read the tool results that they were made from.
        return without_tools(messages) if self._reach == Reach.OUTPUT else self._seen(messages, answer)
