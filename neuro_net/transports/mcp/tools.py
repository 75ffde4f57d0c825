"""Networks as MCP tools. A call has the arguments and the result that neuro-san's have."""

import itertools
import logging
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import TypeAdapter

from neuro_net.config.registry import Entry
from neuro_net.config.schema import NetworkSpec
from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError
from neuro_net.events import Approval, Decision, Error, Final, Json, Progress, Token, Turn
from neuro_net.neuro_san.wire import messages
from neuro_net.neuro_san.wire.shapes import ChatRequest
from neuro_net.runtime.tools.external import result_text, tool_name
from neuro_net.service import Service
from neuro_net.telemetry.tracing import incoming
from neuro_net.transports.common import beside_text, decision, digest, question, sendable, summary
from neuro_net.transports.http.bodies import checked
from neuro_net.transports.http.failures import failure_of

Context = ServerRequestContext[Any, Any]

# The package logs requests that it cannot read, which may hold sly_data. Their client is told instead.
logging.getLogger("mcp.server").setLevel(logging.CRITICAL)

_ARGUMENTS = TypeAdapter(ChatRequest)
_INPUT_SCHEMA = {
    "type": "object",
    "properties": {
        "user_message": {
            "type": "object",
            "properties": {"text": {"type": "string", "description": "What to say or ask."}},
            "required": ["text"],
        },
        "session_id": {
            "type": "string",
            "description": "Any unique name. Calls of this tool with the same one are one conversation.",
        },
        "sly_data": {"type": "object", "description": "Data for its tools, which its models do not see."},
        "chat_context": {"type": "object", "description": "From the last result, in place of a session."},
    },
    "required": ["user_message"],
}
_FORM = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean", "title": "Approve", "default": True},
        "text": {"type": "string", "title": "Your answer, or your reason to reject"},
    },
}


@dataclass(frozen=True, slots=True)
class Peer:
    caller: Caller
    connection: str | None = None
    """MCP's own session, which it had until 2026."""
    request_id: str | None = None
    """Record the turn under this name, so that another request can cancel it."""


def make_server(service: Service, peer_of: Callable[[Context], Peer]) -> Server[Any]:
    async def list_tools(context: Context, _: object) -> types.ListToolsResult:
        caller, tools = peer_of(context).caller, dict[str, types.Tool]()
        for entry in service.entries:
            if (name := _name(entry)) not in tools and (spec := await _offered(service, entry, caller)):
                description = spec.front_man.function.description or str(spec.metadata.get("description", ""))
                # neuro-san's client finds a network by its title.
                tools[name] = types.Tool(
                    name=name, title=entry.name, description=description, input_schema=_INPUT_SCHEMA
                )
        return types.ListToolsResult(tools=list(tools.values()))

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        peer, meta = peer_of(context), context.meta or {}
        incoming.set(meta if "traceparent" in meta else getattr(context.request, "headers", None))
        for entry in service.entries:
            if _name(entry) == params.name and (spec := await _offered(service, entry, peer.caller)):
                try:
                    return await _Call(service, spec, peer, context).run(params)
                except TurnError as error:
                    return _result(f"{error} [{error.code} {error.error_id}]", failure_of(error), failed=True)
        message = f"there is no tool '{params.name[:200]}'"
        raise MCPError(types.INVALID_PARAMS, message, failure_of(TurnError(Code.NOT_FOUND, message)))

    server: Server[Any] = Server(
        "neuro-net",
        version=version("neuro-net"),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=lambda name: None,  # No argument travels in a header, so none is looked for.
    )
    server.middleware.clear()  # Its one entry makes spans that hold exceptions' text.
    return server


def _name(entry: Entry) -> str:
    return entry.mcp_name or tool_name(entry.name)


async def _offered(service: Service, entry: Entry, caller: Caller) -> NetworkSpec | None:
    with suppress(TurnError):
        spec = await service.spec(entry.name, caller)
        return spec if entry.mcp or "mcp" in spec.protocols else None
    return None


class _Call:
    def __init__(self, service: Service, spec: NetworkSpec, peer: Peer, context: Context) -> None:
        self._service = service
        self._spec = spec
        self._peer = peer
        self._context = context
        self._steps = itertools.count(1)

    async def run(
        self, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        """Raises TurnError."""
        turn, session = self._turn(params.arguments or {}), self._context.session
        if params.request_state is not None or params.input_responses:
            turn = _resumed(turn, params.input_responses or {})
        final = await self._take(turn)
        while final.approvals:
            if not self._shows_forms():
                return _waiting(final)
            if self._context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                forms: Json = {each.id: _form(each) for each in final.approvals}
                return types.InputRequiredResult(input_requests=forms, request_state="paused")
            answers = {
                each.id: await session.elicit_form(question(each), _FORM, self._context.request_id)
                for each in final.approvals
            }
            final = await self._take(_resumed(turn, answers))
        data = {"text": final.text, **beside_text(final)}
        if turn.session_id is None:
            data["chat_context"] = messages.answer(final, self._spec.front_man)["response"]["chat_context"]
        else:
            data["session_id"] = turn.session_id
        return _result(result_text(final.text, final.structure), data)

    def _turn(self, arguments: Json) -> Turn:
        turn = messages.read_turn(checked(_ARGUMENTS, arguments, "arguments"), self._spec)
        session_id = arguments.get("session_id") or None
        if session_id is None and self._peer.connection and turn.chat_context is None:
            session_id = f"mcp-{digest(self._peer.connection, turn.network)}"
        return replace(
            turn,
            session_id=session_id,
            request_id=self._peer.request_id,
            tokens=(self._context.meta or {}).get("progress_token") is not None,
            activity=False,
            trace=False,
        )

    async def _take(self, turn: Turn) -> Final:
        service, caller = self._service, self._peer.caller
        try:
            async with aclosing(
                sendable(service.stream(turn, caller), service.settings.max_message_bytes)
            ) as events:
                async for event in events:
                    if isinstance(event, Token | Progress) and event.text:
                        await self._context.session.report_progress(next(self._steps), message=event.text)
                    last = event
        except anyio.get_cancelled_exc_class():
            if turn.request_id:  # It would go on, though MCP's client has no way back to it.
                with anyio.CancelScope(shield=True), suppress(TurnError):
                    await service.cancel(turn.request_id, caller)
            raise
        if isinstance(last, Error):
            raise last.exception()
        assert isinstance(last, Final)
        return last

    def _shows_forms(self) -> bool:
        """Over HTTP, a client that opened with a handshake has no capabilities: they are not kept."""
        capabilities = self._context.session.client_capabilities
        modes = capabilities.elicitation if capabilities else None
        return modes is not None and (modes.form is not None or modes.url is None)


def _form(approval: Approval) -> types.ElicitRequest:
    return types.ElicitRequest(
        params=types.ElicitRequestFormParams(message=question(approval), requested_schema=_FORM)
    )


def _resumed(turn: Turn, answers: Mapping[str, object]) -> Turn:
    if not answers:
        raise TurnError(Code.INVALID_REQUEST, "inputResponses: no approval is answered")
    decisions = [_decision(id, answer) for id, answer in answers.items()]
    return replace(turn, text="", chat_context=None, decisions=decisions)


def _decision(id: str, answer: object) -> Decision:
    if not isinstance(answer, types.ElicitResult):
        raise TurnError(Code.INVALID_REQUEST, "inputResponses: each must be the result of an elicitation")
    if answer.action != "accept":
        return Decision(id, approve=False)
    filled = {name: value for name, value in (answer.content or {}).items() if value is not None}
    return decision(id, {"approved": True, **filled})


def _waiting(final: Final) -> types.CallToolResult:
    """No argument of the tool answers an approval, or the calling model could approve for the person."""
    lines = [f"Approval {each.id}: {question(each)}" for each in final.approvals]
    advice = "This client cannot ask, so a person must answer through the server's REST or gRPC interface."
    data = {"session_id": final.session_id, "approvals": [*map(summary, final.approvals)]}
    return _result("\n".join([final.text, *lines, advice]), data, failed=True)


def _result(text: str, data: Mapping[str, Any], *, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(
        content=[types.TextContent(text=text)], structured_content=data, is_error=failed
    )
