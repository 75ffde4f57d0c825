"""Runs the tool calls of one agent call through its middleware, and turns failures into results."""

from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.messages import ToolCall as Call
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp

from neuro_net.errors import Code, TurnError
from neuro_net.events import Json, Progress
from neuro_net.runtime.approvals import Refused, asking, pass_gate, pause, refuse_if_rejected, take_edit
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.history import text_of
from neuro_net.runtime.middleware.layer import Handler
from neuro_net.runtime.tools.base import BadArguments, NodeTool, ToolFailure, as_text
from neuro_net.runtime.trace import Trace

MALFORMED = "malformed_arguments"
EDITED = "A person changed this call's arguments before it ran. Its result:\n"
_TOOL = "a tool"
_LANGCHAIN_REFUSAL = "Error invoking tool"


class ToolCalls:
    def __init__(self, frame: Frame, tools: Sequence[BaseTool], trace: Trace | None) -> None:
        self._frame = frame
        self._tools = {tool.name: tool for tool in tools}
        self._trace = trace
        self._layers = [layer for layer in frame.layers or () if "wrap_tool_call" in layer.plan.hooks]
        self._not_offered: set[str | None] = set()
        self._fault: str | None = None
        self._bad_replies = 0
        self.unseen: set[str | None] = set()
        """Calls whose results have not yet passed the hooks before the model."""

    def admit(self, reply: AIMessage, offered: Sequence[Any]) -> None:
        """Note the calls that must not run, and make each broken one a call that gets an error result."""
        for broken in reply.invalid_tool_calls:
            args = {MALFORMED: (broken["args"] or "")[:1000]}
            reply.tool_calls.append(
                Call(name=broken["name"] or "unknown", args=args, id=broken["id"], type="tool_call")
            )
        if reply.invalid_tool_calls:
            reply.invalid_tool_calls = []
            reply.additional_kwargs.pop("tool_calls", None)
        if reply.tool_calls:
            ids: set[str | None] = set()
            for call in reply.tool_calls:  # Results and approvals go by id, and some models repeat one.
                call["id"] = f"{call['id']}_{len(ids)}" if call["id"] in ids else call["id"]
                ids.add(call["id"])
            hidden = self._tools.keys() - {tool.name for tool in offered if isinstance(tool, BaseTool)}
            self._not_offered = {call["id"] for call in reply.tool_calls if call["name"] in hidden}

    def saved(self) -> list[Any]:
        return [list(self._not_offered), list(self.unseen)]

    def restore(self, saved: list[Any]) -> None:
        self._not_offered, self.unseen = map(set, saved)

    def check_attempts(self, max_attempts: int) -> None:
        fault, self._fault = self._fault, None
        self._bad_replies = self._bad_replies + 1 if fault else 0
        if self._bad_replies >= max_attempts:
            message = f"{self._frame.agent}'s model made {max_attempts} bad tool calls in a row"
            raise TurnError(Code.BAD_TOOL_CALL, f"{message}, its max_attempts; the last was {fault}")

    async def run(self, request: Any, execute: Handler) -> Any:
        call, memos = request.tool_call, self._frame.memo.setdefault("calls", {})
        memo = memos.setdefault(call["id"], {})
        if self._frame.run.approvals.still_waits(memo):
            raise pause()
        self.unseen.add(call["id"])
        request.runtime.tools, request.runtime.context = list(self._tools.values()), None
        if (edit := take_edit(self._frame, memo)) is not None:
            call = {**call, "args": edit}
        with asking(self._frame, call["name"], memo):
            handler = self._wrapped(partial(self._execute, execute, memo))
            result = await handler(request.override(tool=self._tools.get(call["name"]), tool_call=call))
        memos.pop(call["id"], None)
        if edit is not None and isinstance(result, ToolMessage) and isinstance(result.content, str):
            result.content = EDITED + result.content
        if self._trace:  # Middleware may have answered in the tool's place.
            self._trace.tool_call(call, request.state["messages"])
        return result

    def _wrapped(self, handler: Handler) -> Handler:
        # Middleware sees a failure as a result, which it can redact, unless it has asked for exceptions.
        catchers = [
            index for index, layer in enumerate(self._layers) if layer.plan.traits.catches_tool_errors
        ]
        inside = catchers[0] if catchers else len(self._layers)
        for layer in reversed(self._layers[inside:]):
            handler = partial(layer.wrap, "wrap_tool_call", handler=handler)
        handler = partial(self._as_result, handler)
        for layer in reversed(self._layers[:inside]):
            handler = partial(layer.wrap, "wrap_tool_call", handler=handler)
        return handler

    async def _as_result(self, handler: Handler, request: Any) -> Any:
        try:
            result = await handler(request)
        except (TurnError, GraphBubbleUp):
            raise
        except (Exception, SystemExit) as error:
            if self._frame.run.culprits.get(error, _TOOL) != _TOOL:  # A hook's own fault fails the turn.
                raise
            own = isinstance(error, ToolFailure)
            return _error(
                request.tool_call, self._frame.run.mask(str(error)) if own else self._frame.explain(error)
            )
        if isinstance(result, ToolMessage) and result.status == "error":
            result.content = self._frame.run.mask(text_of(result))
        return result

    async def _execute(self, execute: Handler, memo: Json, request: Any) -> Any:
        call, tool = request.tool_call, request.tool
        self._frame.run.check()
        if self._trace:
            self._trace.tool_call(call, request.state["messages"])
        if tool is None or call["id"] in self._not_offered:
            return self._refuse(call, "an unknown tool", f"There is no tool '{call['name']}' here.")
        if MALFORMED in call["args"]:
            return self._refuse(
                call, f"broken JSON for {tool.name}", "The arguments are not a valid JSON object."
            )
        frame, started, text = self._frame.child(tool.name, memo), perf_counter(), None
        if (streaming := self._frame.streaming) and streaming.show_tool_to_user and "waiting" not in memo:
            self._frame.emit(Progress(text=f"Using {tool.name}", structure={"tool": tool.name}))
        try:
            refuse_if_rejected(frame)
            with asking(self._frame, tool.name, memo, is_tool=True):
                if isinstance(tool, NodeTool):
                    text = await tool.call(frame, tool.check(call["args"]))
                    return ToolMessage(text, tool_call_id=call["id"], name=tool.name)
                pass_gate(frame, tool, call["args"])
                with frame.working():
                    result = await execute(request)
            if getattr(result, "status", None) == "error" and text_of(result).startswith(_LANGCHAIN_REFUSAL):
                self._fault = f"invalid arguments for {tool.name}"
            return result
        except Refused as error:
            return _error(call, str(error))
        except BadArguments as error:
            return self._refuse(call, f"invalid arguments for {tool.name}", f"Invalid arguments: {error}.")
        except (Exception, SystemExit) as error:
            self._frame.run.culprits.setdefault(error, _TOOL)
            raise
        finally:
            if self._trace:
                self._trace.tool_ran(call, perf_counter() - started, text if frame.spoke_veiled else None)

    def _refuse(self, call: Call, fault: str, advice: str) -> ToolMessage:
        self._fault = fault
        return _error(call, f"{advice} Correct the call and try again.")


def _error(call: Call, text: str) -> ToolMessage:
    return ToolMessage(as_text({"error": text}), tool_call_id=call["id"], name=call["name"], status="error")
