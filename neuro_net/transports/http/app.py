"""Joins the protocols' endpoints into one ASGI app."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cache, partial
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from neuro_net.context import ANONYMOUS, Caller
from neuro_net.errors import Code, TurnError
from neuro_net.service import Service
from neuro_net.transports.http.endpoint import Endpoint
from neuro_net.transports.http.failures import failure_response
from neuro_net.transports.http.openapi import document, openapi_endpoint


def make_app(endpoints: Sequence[Endpoint], service: Service, version: str) -> Starlette:
    endpoints = [*endpoints, openapi_endpoint("/openapi.json")]
    nobody = ANONYMOUS if service.settings.auth in (None, "none") else Caller(scopes=frozenset())

    def identified(endpoint: Endpoint) -> Callable[[Request], Awaitable[ASGIApp]]:
        async def handle(request: Request) -> ASGIApp:
            address = request.client.host if request.client else ""
            try:
                caller = nobody if endpoint.public else await service.caller_of(request.headers, address)
                return await endpoint.handler(request, caller)
            except TurnError as error:
                return endpoint.refuse(error)

        return handle

    routes = [Route(each.path, identified(each), methods=[each.method]) for each in endpoints]
    handlers: dict[Any, Any] = {TurnError: _refused, HTTPException: _unrouted, ClientDisconnect: _hung_up}
    app = Starlette(routes=routes, exception_handlers=handlers)
    app.state.openapi = cache(partial(document, endpoints, version))
    return app


async def _refused(request: Request, error: TurnError) -> Response:
    """For a stream that fails before its first chunk."""
    return failure_response(error)


async def _unrouted(request: Request, error: HTTPException) -> Response:
    code = Code.NOT_FOUND if error.status_code == 404 else Code.INVALID_REQUEST
    message = (
        f"{request.method} {request.scope['path'][:200]}: {error.detail}; /openapi.json lists the routes"
    )
    response = failure_response(TurnError(code, message), error.status_code)
    response.headers.update(error.headers or {})
    return response


async def _hung_up(request: Request, error: ClientDisconnect) -> Response:
    return failure_response(TurnError(Code.CANCELLED, "the client hung up"))
