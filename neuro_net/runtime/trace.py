"""Tells a tracing client what an agent's model was shown, and what its middleware let out."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages import ToolCall as Call

from neuro_net.events import Message, ToolCall, ToolResult
from neuro_net.runtime.frame import WITHHELD, Frame
from neuro_net.runtime.history import text_of
from neuro_net.runtime.middleware.traits import Reach


class Trace:
    """Reports each message once, and only after every hook that could change it has run."""

    def __init__(self, frame: Frame, history: Sequence[BaseMessage]) -> None:
        self._frame = frame
        self._started = perf_counter()
        # In a workflow, only the steps that have a model say what they were asked.
        self._opened = not frame.has_model and frame.network.spec.architecture == "workflow"
        self._told = {message.id for message in history}
        self._calls: dict[str | None, tuple[str, float]] = {}
        """The tool and the seconds of each call whose result is still to be reported."""
        self._veiled_results: dict[str | None, str] = {}
        layers = frame.layers or ()
        self._rewrites_late = any(
            "after_agent" in each.plan.hooks and each.reach & Reach.TOKENS for each in layers
        )

    def model_input(self, request: Any) -> None:
        if not self._opened:
            self._opened = True
            if request.system_message:
                self._frame.emit(Message(role="system", text=text_of(request.system_message)))
            if asked := next((each for each in reversed(request.messages) if each.type == "human"), None):
                self._frame.emit(Message(role="user", text=text_of(asked)))
        for message in request.messages:
            if isinstance(message, ToolMessage) and message.tool_call_id in self._calls:
                self._result(message)

    def tool_call(self, call: Call, state: Sequence[BaseMessage]) -> None:
        if call["id"] in self._calls:
            return
        if not self._rewrites_late:
            self._remarks(state)
        self._calls[call["id"]] = (call["name"], 0.0)
        self._frame.emit(ToolCall(id=call["id"] or "", tool=call["name"], args=call["args"]))

    def tool_ran(self, call: Call, seconds: float, veiled_result: str | None) -> None:
        self._calls[call["id"]] = (call["name"], seconds)
        if veiled_result is not None:
            self._veiled_results[call["id"]] = veiled_result

    def answer(self, messages: Sequence[BaseMessage], text: str) -> None:
        for message in messages:
            if isinstance(message, ToolMessage) and message.tool_call_id in self._calls:
                self._result(message)
        self._remarks(messages[:-1])
        for frame in self._frame.lineage() if self._frame.veiled else ():
            frame.spoke_veiled = True
        usage = self._frame.usage.copy()
        self._frame.emit(
            Message(role="assistant", text=text, usage=usage, seconds=perf_counter() - self._started)
        )

    def _remarks(self, messages: Sequence[BaseMessage]) -> None:
        """What the model said beside its tool calls."""
        for message in messages:
            if isinstance(message, AIMessage) and message.tool_calls and message.id not in self._told:
                self._told.add(message.id)
                if text := text_of(message):
                    self._frame.emit(Message(role="assistant", text=text))

    def _result(self, message: ToolMessage) -> None:
        id, text = message.tool_call_id, text_of(message)
        tool, seconds = self._calls.pop(id)
        # An answer that was withheld from its own agent's trace is not shown here either.
        text = WITHHELD if self._veiled_results.pop(id, None) == text else text
        self._frame.emit(
            ToolResult(id=id, tool=tool, text=text, failed=message.status == "error", seconds=seconds)
        )
