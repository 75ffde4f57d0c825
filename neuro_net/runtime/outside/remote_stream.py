"""Makes sense of the messages that a network on another server streams, in neuro-san's protocol."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from neuro_net.events import Json, Message, Progress, Usage
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.outside.hops import MAX_AMOUNT, speaker_at
from neuro_net.runtime.structure_formats import split_structure
from neuro_net.runtime.tools.base import ToolFailure, as_text

Amount = Annotated[float, Field(ge=0, le=MAX_AMOUNT)]

_ROLES: dict[str | int, Literal["system", "user", "assistant"]] = {
    "SYSTEM": "system",
    "HUMAN": "user",
    "AI": "assistant",
}
_FAILED = re.compile(r"Error from \S+: |Agent stopped due to exception")


class _Step(BaseModel):
    tool: str
    instantiation_index: int = Field(default=1, ge=0, lt=2**32)


class ChatMessage(BaseModel):
    type: str | int = ""
    text: str | None = None
    origin: list[_Step] | None = None
    structure: Json | None = None
    chat_context: Json | None = None
    sly_data: Json | None = None


class _Line(BaseModel):
    response: ChatMessage | None = None
    error: Any = None


class _Accounting(BaseModel):
    total_tokens: Amount
    prompt_tokens: Amount = 0
    completion_tokens: Amount = 0
    successful_requests: Amount = 0
    total_cost: Amount = 0
    models: dict[str, dict[str, "_Accounting"]] = {}


class Stream:
    """One call's messages. Only the last answer and the last accounting are kept."""

    def __init__(self, frame: Frame, *, relayed: bool) -> None:
        self._frame = frame
        self._relayed = relayed
        self._final: ChatMessage | None = None
        self._accounting: _Accounting | None = None

    def take(self, line: bytes) -> None:
        try:
            parsed = _Line.model_validate_json(line)
            if parsed.error:
                raise ToolFailure(as_text(parsed.error))
            if (message := parsed.response) is None:
                return
            if message.type == "AGENT_FRAMEWORK" and not message.origin:
                self._final = message
            elif message.type == "AGENT" and not message.text and "total_tokens" in (message.structure or ()):
                if len(message.origin or ()) <= 1:
                    self._accounting = _Accounting.model_validate(message.structure)
            elif self._relayed and (message.text or message.structure):
                self._relay(message)
        except ValidationError:
            raise ToolFailure("its reply is not a stream of chat messages") from None

    def answer(self) -> ChatMessage:
        """The protocol sends a failure as an answer, which only its shape gives away."""
        if (final := self._final) is None:
            raise ToolFailure("its reply ended without an answer")
        text = final.text or ""
        structure = final.structure or (split_structure(text)[1] if text.startswith("```json") else None)
        if structure and structure.keys() >= {"error", "tool"}:
            raise ToolFailure(as_text(structure["error"]))
        if _FAILED.match(text) or (final.chat_context == {} and text != "Event acknowledged"):
            raise ToolFailure(text or "it gave no reason")
        if not text.strip() and final.structure is None:
            raise ToolFailure("its answer is empty")
        return final

    def count_usage(self, label: str) -> None:
        """Add what the other server reported to the turn. Raises TurnError past a budget."""
        if (total := self._accounting) is None:
            return
        self._frame.agent = label
        by_model = {
            f"{p}:{name}": each for p, models in total.models.items() for name, each in models.items()
        }
        for model, used in (by_model or {label: total}).items():
            if used.successful_requests or used.total_tokens:
                self._frame.start_model_call()  # This pair counts one call, and the usage the others.
                tokens = map(int, (used.prompt_tokens, used.completion_tokens, used.total_tokens))
                usage = Usage(max(0, int(used.successful_requests) - 1))
                usage.input_tokens, usage.output_tokens, usage.total_tokens = tokens
                usage.cost = used.total_cost
                self._frame.record_usage(model, usage)

    def _relay(self, message: ChatMessage) -> None:
        steps = message.origin or ()
        origin, instances = (each.tool for each in steps), (each.instantiation_index for each in steps)
        speaker = speaker_at(self._frame, tuple(origin), tuple(instances))
        text, structure = message.text or "", message.structure
        if message.type == "AGENT_PROGRESS":
            speaker.emit(Progress(text=text, structure=structure))
        elif speaker.tracing:
            speaker.emit(Message(role=_ROLES.get(message.type, "note"), text=text, structure=structure))
