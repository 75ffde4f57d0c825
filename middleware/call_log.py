"""Logs one record for each agent, model and tool call."""

import asyncio
import json
import logging
import secrets
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import BaseMessage

from neuro_net.context import ActivationCapsule
from neuro_net.errors import TurnError
from neuro_net.events import Json

log = logging.getLogger("neuro_net.calls")

_TOKENS = ("input_tokens", "output_tokens")


class LoggingMiddleware(AgentMiddleware):
    """Each record's message is a JSON object, and its `call` attribute is the same as a dict."""

    streams = True

    def __init__(
        self,
        activation_capsule: ActivationCapsule,
        origin: list[Json],
        chat_history: list[BaseMessage],
        *,
        text: bool = False,
    ) -> None:
        path = [step["tool"] for step in origin[:-1]]  # The last step is this middleware.
        turn = activation_capsule.turn_state.setdefault(LoggingMiddleware, secrets.token_hex(6))
        self._place = {"turn": turn, "network": activation_capsule.network, "origin": path}
        self._capsule = activation_capsule
        self._history = chat_history
        self._is_front_man = len(path) == 1
        # What an inner agent says has not yet passed the guards of those above it.
        self._with_text = text and self._is_front_man
        self._question: str | None = None
        self._used = Counter(dict.fromkeys(("model_calls", "tool_calls", *_TOKENS), 0))
        self._earlier_error = sys.exception()
        self._started = perf_counter()

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        if self._with_text and self._question is None:
            self._question = next((each.text for each in request.messages[::-1] if each.type == "human"), "")
        if not self._capsule.has_model:
            return await handler(request)
        with self._recorded("model", getattr(request.model, "model_name", None)) as record:
            response = await handler(request)
            reply = response.result[0]
            counts = getattr(reply, "usage_metadata", None) or {}
            tokens = {name: counts.get(name, 0) for name in _TOKENS}
            self._used.update(tokens)
            record.update(tokens, name=reply.response_metadata.get("model_name") or record["name"])
            return response

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        # A name that is no tool's is the model's own text.
        with self._recorded("tool", request.tool.name if request.tool else None) as record:
            result = await handler(request)
            if getattr(result, "status", None) == "error":
                record["outcome"] = "failed"
            return result

    async def aclose(self) -> None:
        """Unlike `after_agent`, this runs after a failure too, while its exception is being handled."""
        error = None if sys.exception() is self._earlier_error else sys.exception()
        record: Json = {"name": self._place["origin"][-1], **_outcome(error), **self._used}
        if self._is_front_man:
            total = self._capsule.usage
            record["turn_usage"] = {name: getattr(total, name) for name in ("model_calls", *_TOKENS, "cost")}
        if self._with_text and error is None:  # Only now has every guard seen the answer.
            record["question"] = self._capsule.mask(self._question or "")
            record["answer"] = self._capsule.mask(self._history[-1].text if self._history else "")
        self._write("agent", record, self._started)

    @contextmanager
    def _recorded(self, kind: str, name: str | None) -> Iterator[Json]:
        record, started = {"name": name, "outcome": "ok"}, perf_counter()
        self._used[f"{kind}_calls"] += 1
        try:
            yield record
        except BaseException as error:
            record.update(_outcome(error))
            raise
        finally:
            self._write(kind, record, started)

    def _write(self, kind: str, fields: Json, started: float) -> None:
        if log.isEnabledFor(logging.INFO):
            record = {"kind": kind, **self._place, **fields, "seconds": round(perf_counter() - started, 6)}
            log.info("%s", json.dumps(record, ensure_ascii=False), extra={"call": record})


def _outcome(error: BaseException | None) -> Json:
    if error is None:
        return {"outcome": "ok"}
    if isinstance(error, asyncio.CancelledError):
        return {"outcome": "cancelled"}
    if isinstance(error, TurnError):
        return {"outcome": "failed", "error": error.code.value, "error_id": error.error_id}
    return {"outcome": "failed", "error": type(error).__name__}
