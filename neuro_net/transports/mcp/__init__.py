"""The Model Context Protocol: one tool for each network, over streamable HTTP or stdio."""

from typing import Any

from starlette.requests import Request
from starlette.types import ASGIApp

from neuro_net.context import Caller
from neuro_net.events import Json
from neuro_net.runtime.outside.extras import import_with
from neuro_net.service import Service
from neuro_net.transports.http.endpoint import Endpoint
from neuro_net.transports.http.jsonrpc import REFUSAL


def endpoints(service: Service) -> list[Endpoint]:
    port: Any = None

    async def exchange(request: Request, caller: Caller) -> ASGIApp:
        nonlocal port
        port = port or (await import_with("mcp", f"{__name__}.http")).Port(service)
        return await port.exchange(request, caller)  # type: ignore[no-any-return]

    summary = "MCP over streamable HTTP: one tool per network."
    return [Endpoint("POST", "/mcp", exchange, summary, body=Json, failure=REFUSAL)]
