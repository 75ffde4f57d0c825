"""What other people's protocols do alike: MCP, A2A, AG-UI and OpenAI's."""

import hashlib
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Any, NotRequired

from pydantic import ConfigDict, StrictBool, TypeAdapter, with_config
from typing_extensions import TypedDict

from neuro_net import jsonish
from neuro_net.config.schema import NetworkSpec
from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError
from neuro_net.events import Approval, Decision, Error, Event, Final, Json, Progress, Token, Turn
from neuro_net.service import Service
from neuro_net.transports.http.bodies import checked, encode


# A misspelt key must not turn an edit into a plain approval.
@with_config(ConfigDict(extra="forbid"))
class Answer(TypedDict):
    approved: StrictBool
    editedArgs: NotRequired[Json | None]
    text: NotRequired[str]


ANSWER = TypeAdapter(Answer)


def decision(id: str, answer: Any) -> Decision:
    read = checked(ANSWER, answer, "the answer to an approval")
    return Decision(id, read["approved"], read.get("editedArgs"), read.get("text", ""))


def question(approval: Approval) -> str:
    """For a person, who must see what they approve."""
    call = f"{approval.tool} {jsonish.dumps(approval.args).decode()}"
    return f"{approval.prompt}\n{call}".lstrip()


def summary(approval: Approval) -> Json:
    return {"id": approval.id, "tool": approval.tool, "args": approval.args, "prompt": approval.prompt}


def beside_text(final: Final) -> Json:
    fields = {"structure": final.structure, "sly_data": final.sly_data, "variables": final.variables}
    return {name: value for name, value in fields.items() if value}


def digest(*parts: object) -> str:
    """Makes one id, of a fixed length, from several."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


async def offering(service: Service, name: str, protocol: str, caller: Caller) -> NetworkSpec:
    """Raises TurnError unless the network offers the protocol."""
    spec = await service.spec(name, caller)
    if protocol not in spec.protocols:
        raise TurnError(Code.NOT_FOUND, f"the network '{name}' does not list '{protocol}' in its protocols")
    return spec


async def without_known_history(service: Service, turn: Turn, caller: Caller) -> Turn:
    """For clients that send every message each time. A session's own history is fuller, if it has one."""
    if turn.session_id is None or not turn.chat_context:
        return turn
    try:
        session = await service.session(turn.session_id, caller)
    except TurnError as error:
        if error.code is Code.NOT_FOUND:
            return turn
        raise
    return replace(turn, chat_context=None) if session.messages else turn


async def sendable(events: AsyncGenerator[Event, None], limit: int) -> AsyncGenerator[Event, None]:
    """The SDKs take only plain JSON. An event that has no such form, or is too large, ends the turn."""
    async with aclosing(events):
        async for event in events:
            try:
                plain = _plain(event, limit)
            except TurnError as error:
                yield Error.of(error)
                return
            yield plain


_FREE_FIELDS = {
    Token: ("text",),
    Progress: ("text", "structure"),
    Approval: ("args", "prompt"),
    Final: ("text", "structure", "sly_data", "variables", "chat_context"),
    Error: ("message",),
}


def _plain(event: Event, limit: int) -> Event:
    free = {name: getattr(event, name) for name in _FREE_FIELDS.get(type(event), ())}
    changes = jsonish.loads(encode(free, limit))
    if isinstance(event, Final):
        changes["approvals"] = tuple(_plain(each, limit) for each in event.approvals)
    return replace(event, **changes)
