"""Tells the log, the metrics and the tracer of a turn, and of each agent, tool and model call in it."""

from __future__ import annotations

import asyncio
import secrets
from contextvars import ContextVar
from time import perf_counter
from typing import TYPE_CHECKING, Self

from langgraph.errors import GraphBubbleUp, GraphInterrupt

from neuro_net.context import Caller
from neuro_net.errors import TurnError
from neuro_net.events import Error, Final, Turn, Usage
from neuro_net.telemetry import metrics
from neuro_net.telemetry.logs import turn_fields

if TYPE_CHECKING:
    from neuro_net.telemetry.spans import Span, Tracer

MAX_FIELD = 200

_current_work: ContextVar[Work | None] = ContextVar("current_work", default=None)


class TurnWatch:
    def __init__(self, turn: Turn, caller: Caller, tracer: Tracer | None) -> None:
        self.tracer = tracer
        self.with_text = bool(tracer and tracer.with_text)
        self.span: Span | None = None
        self._label = metrics.NO_NETWORK
        self._started = perf_counter()
        request_id = caller.headers.get("request_id") or turn.request_id or secrets.token_hex(16)
        fields = {"request_id": request_id[:MAX_FIELD], "tenant": caller.tenant}
        fields["network"] = turn.network[:MAX_FIELD]
        if turn.request_id:
            fields["recorded_as"] = turn.request_id
        self._fields = fields

    def begin(self) -> None:
        """Call it in the turn's own context."""
        metrics.IN_FLIGHT.inc()
        turn_fields.set(self._fields)
        _current_work.set(None)
        if self.tracer:
            self.span = self.tracer.turn(self._fields)
            self._fields["trace_id"] = self.span.trace_id

    def found(self, network: str) -> None:
        """Until now the name was only what the client wrote."""
        self._fields["network"], self._label = network, metrics.network_label(network)
        if self.span:
            self.span.name("workflow", self._label)
            self.span.set("neuro_net.network", network)

    def end(self, last: Final | Error, usage: Usage) -> None:
        outcome = last.code.value if isinstance(last, Error) else "paused" if last.approvals else "ok"
        metrics.IN_FLIGHT.dec()
        metrics.count_turn(self._label, outcome, perf_counter() - self._started)
        if self.span:
            self.span.end_turn(outcome, last, usage, with_text=self.with_text)


class Work:
    """An agent or a tool at work. Which of the two shows only once it has run."""

    def __init__(self, tracer: Tracer | None, network: str, name: str) -> None:
        self.tracer = tracer
        self.label = metrics.network_label(network)
        self.span = tracer.work(name, network) if tracer else None
        self._name = name
        self._token = _current_work.set(self)

    def end(self, error: BaseException | None, *, is_agent: bool) -> None:
        _current_work.reset(self._token)
        outcome, error_type = _judged(error)
        if not is_agent:
            metrics.count_tool_call(self.label, self._name, outcome)
        if self.span:
            self.span.name("agent" if is_agent else "tool", self._name)
            self.span.leave(outcome, error_type)


class ModelCall:
    """Around one request to the model `provider:model`."""

    usage: Usage | None = None

    def __init__(self, model: str) -> None:
        work = _current_work.get()
        self._model = model
        self._network = work.label if work else metrics.NO_NETWORK
        self._span = work.tracer.model_call(model) if work and work.tracer else None
        self._started = perf_counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        outcome, error_type = _judged(error)
        self.seconds = perf_counter() - self._started
        metrics.count_model_call(self._network, self._model, outcome, self.seconds, self.usage)
        if self._span:
            if self.usage:
                self._span.set_usage(self.usage)
            self._span.leave(outcome, error_type)


def _judged(error: BaseException | None) -> tuple[str, str | None]:
    """The outcome, and the type of the error if it is one."""
    match error:
        case GraphInterrupt():
            return "paused", None
        case None | GraphBubbleUp():
            return "ok", None
        case asyncio.CancelledError():
            return "cancelled", "cancelled"
    return "error", error.code.value if isinstance(error, TurnError) else type(error).__name__
