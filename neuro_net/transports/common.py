"""What MCP, A2A and AG-UI do alike."""

import hashlib
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Any, NotRequired, TypeVar

from pydantic import ConfigDict, StrictBool, TypeAdapter, ValidationError, with_config
from starlette.requests import Request
from starlette.responses import Response
from typing_extensions import TypedDict

from neuro_net import jsonish
from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError
from neuro_net.events import Approval, Decision, Error, Event, Final, Json, Progress, Token
from neuro_net.service import Service
from neuro_net.transports.http.bodies import encode, json_response
from neuro_net.transports.http.failures import STATUSES, failure_of

T = TypeVar("T")

ANY_JSON: TypeAdapter[Any] = TypeAdapter(Any)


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


def checked(shape: TypeAdapter[T], value: Any, what: str) -> T:
    """Raise a TurnError that names the field at fault, and never quotes the value."""
    try:
        return shape.validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise TurnError(Code.INVALID_REQUEST, ": ".join(filter(None, (what, field, first["msg"])))) from None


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


async def offering(service: Service, protocol: str, request: Request, caller: Caller) -> str:
    """The name of the network in the request's path. Raises TurnError unless it offers the protocol."""
    name: str = request.path_params["network"]
    if protocol not in (await service.spec(name, caller)).protocols:
        raise TurnError(Code.NOT_FOUND, f"the network '{name}' does not list '{protocol}' in its protocols")
    return name


async def sendable(events: AsyncGenerator[Event, None], limit: int) -> AsyncGenerator[Event, None]:
    """The SDKs take only plain JSON. An event that has no such form, or is too large, ends the turn."""
    async with aclosing(events):
        async for event in events:
            if names := _FREE_FIELDS.get(type(event)):
                try:
                    plain = jsonish.loads(encode({name: getattr(event, name) for name in names}, limit))
                except TurnError as error:
                    yield Error.of(error)
                    return
                event = replace(event, **plain)
            yield event


_FREE_FIELDS = {
    Token: ("text",),
    Progress: ("text", "structure"),
    Final: ("text", "structure", "sly_data", "variables", "chat_context"),
}


def unreadable(error: TurnError) -> Response:
    """The JSON-RPC reply to a body that is not JSON, or is too large."""
    code = -32600 if error.code is Code.TOO_LARGE else -32700
    fault = {"code": code, "message": error.message, "data": failure_of(error)}
    return json_response({"jsonrpc": "2.0", "id": None, "error": fault}, STATUSES[error.code])
