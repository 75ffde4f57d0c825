"""A conversation's messages: read from a `chat_context`, kept valid, and written back."""

import operator
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NotRequired

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from neuro_net.errors import Code, TurnError
from neuro_net.events import Json
from neuro_net.runtime.media import media_block, media_in

UNFINISHED = '{"error": "The call did not finish: it was cancelled, or not approved."}'


@with_config(ConfigDict(extra="forbid"))
class _Call(TypedDict):
    id: str
    name: str
    args: Json


@with_config(ConfigDict(extra="forbid"))
class _Media(TypedDict):
    mime_type: str
    data: str
    name: NotRequired[str]


@with_config(ConfigDict(extra="forbid"))
class _Message(TypedDict):
    role: Literal["user", "assistant", "tool"]
    text: str
    tool_calls: NotRequired[list[_Call]]
    tool_call_id: NotRequired[str]
    attachments: NotRequired[list[_Media]]


@with_config(ConfigDict(extra="forbid"))
class _Context(TypedDict):
    messages: NotRequired[list[_Message]]


_CONTEXT = TypeAdapter(_Context)


def read_context(context: Json) -> list[BaseMessage]:
    try:
        entries = _CONTEXT.validate_python(context).get("messages", [])
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, ("chat_context", *first["loc"])))
        raise TurnError(Code.INVALID_REQUEST, f"{field}: {first['msg']}") from None
    return paired([_read(entry, f"history-{index}") for index, entry in enumerate(entries)])


def _read(entry: _Message, id: str) -> BaseMessage:
    if entry["role"] == "user":
        if media := entry.get("attachments"):
            blocks = [media_block(each["mime_type"], each["data"], each.get("name", "")) for each in media]
            return HumanMessage([{"type": "text", "text": entry["text"]}, *blocks], id=id)
        return HumanMessage(entry["text"], id=id)
    if entry["role"] == "tool":
        return ToolMessage(entry["text"], id=id, tool_call_id=entry.get("tool_call_id", ""))
    if calls := entry.get("tool_calls"):
        return AIMessage(entry["text"], id=id, tool_calls=calls)
    return AIMessage(entry["text"], id=id)


def write_context(messages: Sequence[BaseMessage]) -> Json:
    return {"messages": [_write(message) for message in messages]}


def _write(message: BaseMessage) -> Json:
    text = text_of(message)
    if isinstance(message, ToolMessage):
        return {"role": "tool", "text": text, "tool_call_id": message.tool_call_id}
    if not isinstance(message, AIMessage):  # A client may not send system text, so it returns as the user's.
        media = () if type(message.content) is str else media_in(message)
        return {"role": "user", "text": text, **({"attachments": media} if media else {})}
    calls = [{"id": call["id"], "name": call["name"], "args": call["args"]} for call in message.tool_calls]
    return {"role": "assistant", "text": text, **({"tool_calls": calls} if calls else {})}


def text_of(message: BaseMessage) -> str:
    return message.content if type(message.content) is str else str(message.text)


def paired(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Give each tool call exactly one result, straight after it, as providers demand."""
    valid: list[BaseMessage] = []
    for index, message in enumerate(messages):
        if isinstance(message, ToolMessage):
            continue
        valid.append(message)
        if isinstance(message, AIMessage) and message.tool_calls:
            results = _results_after(messages, index)
            ids = dict.fromkeys(call["id"] or "" for call in message.tool_calls)
            valid += [
                results.get(id) or ToolMessage(UNFINISHED, tool_call_id=id, status="error") for id in ids
            ]
    return valid


def _results_after(messages: Sequence[BaseMessage], index: int) -> dict[str, ToolMessage]:
    results: dict[str, ToolMessage] = {}
    for later in range(index + 1, len(messages)):
        if isinstance(message := messages[later], AIMessage):
            break
        if isinstance(message, ToolMessage):
            results[message.tool_call_id] = message
    return results


def without_tools(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Only what the user and the agent said to each other."""
    return [
        each for each in messages if not (isinstance(each, ToolMessage) or getattr(each, "tool_calls", None))
    ]


def newest(messages: list[BaseMessage], count: int | None) -> list[BaseMessage]:
    """The first message and the last `count`."""
    return messages if count is None else [*messages[:1], *messages[1:][-count:]]


@dataclass(slots=True)
class Conversation:
    """What a front man starts from. It brings this up to date when it answers or pauses."""

    messages: list[BaseMessage]
    state: Json
    """Of its middleware."""
    screen: Callable[[Any], Any] = lambda value: value
    """Its output filters, for other things that go to the client."""


class LiveHistory:
    """The injected `chat_history`. It follows the agent's state, and keeps middleware's edits."""

    def __init__(self, earlier: Sequence[BaseMessage], asked: str | Sequence[BaseMessage]) -> None:
        now = [HumanMessage(asked, id=secrets.token_hex(8))] if isinstance(asked, str) else asked
        self.asked_id = now[0].id
        self.given = [*earlier, *now]
        self.messages = list(self.given)
        self._followed = list(self.given)
        self._notes: set[str | None] = set()

    def saved(self) -> list[Any]:
        return [self.messages if self._edited else None, self._followed, list(self._notes)]

    def restore(self, saved: list[Any]) -> None:
        edited, self._followed, notes = saved
        self.messages[:], self._notes = self._followed if edited is None else edited, set(notes)

    @property
    def _edited(self) -> bool:
        return list(map(id, self.messages)) != list(map(id, self._followed))

    def follow(self, state: Sequence[BaseMessage]) -> None:
        if len(state) == len(self._followed) and all(map(operator.is_, state, self._followed)):
            return
        before = {message.id: message for message in self._followed}
        # A note that middleware adds for the model is no part of the conversation; one that stands
        # in for removed messages is.
        if before.keys() <= {message.id for message in state}:
            self._notes.update(each.id for each in state if each.type == "system" and each.id not in before)
        state = [each for each in state if each.id not in self._notes]
        self.messages[:] = self._merged(before, state) if self._edited else state
        self._followed = list(state)

    def _merged(
        self, before: dict[str | None, BaseMessage], state: Sequence[BaseMessage]
    ) -> list[BaseMessage]:
        """Apply to the edited list what has happened in the state since it was last followed."""
        now = {message.id: message for message in state}
        kept = [each for each in self.messages if each.id in now or each.id not in before]
        changed = {
            id: each for id, each in now.items() if each is not before.get(id) and each != before.get(id)
        }
        kept = [changed.get(each.id, each) for each in kept]
        known = before.keys() | {each.id for each in kept}
        first_old = next((index for index, each in enumerate(state) if each.id in before), 0)
        added = [(index, each) for index, each in enumerate(state) if each.id not in known]
        leading = [each for index, each in added if index < first_old]
        return [*leading, *kept, *(each for index, each in added if index >= first_old)]
