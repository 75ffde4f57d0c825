"""What an agent's model is shown: its instructions, and the messages that `prompt_config` lets through."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from neuro_net.config.schema import PromptSpec
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.middleware.layer import Handler
from neuro_net.runtime.tools.base import as_text

CARRY_ON = "Carry out your instructions."


@dataclass(frozen=True, slots=True)
class Messages:
    """An agent's messages, divided at the one that it was asked."""

    past: Sequence[BaseMessage]
    asked: BaseMessage
    since: Sequence[BaseMessage]

    @classmethod
    def of(cls, frame: Frame, messages: Sequence[BaseMessage]) -> Self:
        """Where middleware has replaced that message, the last one from a user stands for it."""
        ids = [each.id for each in messages]
        users = [at for at, each in enumerate(messages) if each.type == "human"]
        if frame.memo["asked"] not in ids and not users:
            return cls((), HumanMessage(CARRY_ON), messages)
        at = ids.index(frame.memo["asked"]) if frame.memo["asked"] in ids else users[-1]
        return cls(messages[:at], messages[at], messages[at + 1 :])


def with_note(request: Any, note: str) -> Any:
    """Add to the system prompt. Its blocks may carry a provider's cache marks, so they stay apart."""
    content = request.system_message.content if request.system_message else ""
    whole = (
        f"{content}\n\n{note}".lstrip()
        if isinstance(content, str)
        else [*content, {"type": "text", "text": note}]
    )
    return request.override(system_message=SystemMessage(whole))


class Prompt:
    """Beneath all middleware, so that history is kept whole and the examples stay out of it."""

    def __init__(self, spec: PromptSpec) -> None:
        self._spec = spec
        self._examples = [
            message
            for each in spec.few_shot_examples
            for message in (HumanMessage(each.input), AIMessage(as_text(each.output)))
        ]

    async def __call__(self, frame: Frame, request: Any, handler: Handler) -> Any:
        messages, count = Messages.of(frame, request.messages), self._spec.include_history
        notes = [each for each in messages.past if each.type == "system"]
        past = [each for each in messages.past if each.type != "system"]
        if count is not True:
            past = past[-count:] if count else []
            while past and past[0].type == "tool":  # Its call was cut off.
                del past[0]
        now = [messages.asked, *messages.since] if self._spec.include_user_input else list(messages.since)
        if not now or now[0].type != "human":
            now.insert(0, HumanMessage(CARRY_ON))
        return await handler(request.override(messages=[*notes, *self._examples, *past, *now]))
