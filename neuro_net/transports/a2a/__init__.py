"""A2A over JSON-RPC, for other agents. A context is a session, and a task is its recorded turns."""

from starlette.requests import Request
from starlette.types import ASGIApp

from neuro_net.context import Caller
from neuro_net.events import Json
from neuro_net.runtime.outside.extras import import_with
from neuro_net.service import Service
from neuro_net.transports.common import offering
from neuro_net.transports.http.endpoint import Endpoint, Handler
from neuro_net.transports.http.jsonrpc import REFUSAL


def endpoints(service: Service) -> list[Endpoint]:
    def handler(module: str) -> Handler:
        async def handle(request: Request, caller: Caller) -> ASGIApp:
            network = request.path_params["network"]
            await offering(service, network, "a2a", caller)
            route = await import_with("a2a", f"{__name__}.{module}")
            return await route.respond(service, network, request, caller)  # type: ignore[no-any-return]

        return handle

    base = "/v1/agents/{network:path}"
    return [
        Endpoint("GET", f"{base}/.well-known/agent-card.json", handler("card"), "The A2A agent card."),
        Endpoint("POST", f"{base}/a2a", handler("methods"), "A2A over JSON-RPC.", body=Json, failure=REFUSAL),
    ]
