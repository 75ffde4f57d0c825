"""MCP over streamable HTTP. Nothing is kept between requests, so any replica can take any of them."""

import secrets
from functools import partial
from typing import Any

import anyio
from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from neuro_net import jsonish
from neuro_net.context import Caller
from neuro_net.errors import TurnError
from neuro_net.service import Service
from neuro_net.service.stalls import StallError, delivered
from neuro_net.transports.common import digest
from neuro_net.transports.http.bodies import log_undelivered, read_json
from neuro_net.transports.http.jsonrpc import ANY_JSON, unreadable
from neuro_net.transports.mcp.tools import Peer, make_server

SESSION_HEADER = "mcp-session-id"


class Port:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._server = make_server(service, _peer)

    async def exchange(self, request: Request, caller: Caller) -> ASGIApp:
        try:
            message = await read_json(request, ANY_JSON, self._service.settings.max_message_bytes)
        except TurnError as error:
            return unreadable(error)
        request.state.caller, new_session = caller, None
        match message:
            case {"method": "initialize"}:
                new_session = secrets.token_hex(16)
            case {"method": "notifications/cancelled", "params": {"requestId": id}}:
                if request_id := _request_id(request, id):
                    await self._service.cancel(request_id, caller)
        return partial(self._serve, jsonish.dumps(message), _takes_streams(request), new_session)

    async def _serve(
        self, body: bytes, streams: bool, new_session: str | None, scope: Scope, receive: Receive, send: Send
    ) -> None:
        """Hand the SDK the body that has been read, and stop it if the client hangs up."""
        unread = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            while not unread:
                await anyio.sleep_forever()
            return unread.pop()

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            tasks.cancel_scope.cancel()

        async def send_with_session(message: Message) -> None:
            if new_session and message["type"] == "http.response.start":
                MutableHeaders(scope=message)[SESSION_HEADER] = new_session
            try:
                await delivered(send(message))
            except StallError as error:  # The SDK would swallow it.
                log_undelivered(error)
                tasks.cancel_scope.cancel()

        manager = StreamableHTTPSessionManager(
            self._server, json_response=not streams, stateless=True, max_request_body_size=2**62
        )
        async with anyio.create_task_group() as tasks, manager.run():
            tasks.start_soon(watch)
            await manager.handle_request(scope, replay, send_with_session)
            tasks.cancel_scope.cancel()


def _peer(context: ServerRequestContext[Any, Any]) -> Peer:
    request: Request = context.request  # type: ignore[assignment]
    if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
        return Peer(request.state.caller)
    session = request.headers.get(SESSION_HEADER)
    return Peer(request.state.caller, session, _request_id(request, context.request_id))


def _takes_streams(request: Request) -> bool:
    """neuro-san's client accepts `*/*`, and reads only JSON."""
    return "text/event-stream" in request.headers.get("accept", "")


def _request_id(request: Request, id: object) -> str | None:
    """Before 2026 a client cancels with a second request, which finds the turn by this name.

    neuro-san's client gives all its requests one id, and never cancels.
    """
    session = request.headers.get(SESSION_HEADER)
    return f"mcp-{digest(session, id)}" if session and _takes_streams(request) else None
