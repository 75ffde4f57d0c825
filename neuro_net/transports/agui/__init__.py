"""AG-UI, for web apps. A thread is a session, and an approval is an interrupt."""

from starlette.requests import Request
from starlette.types import ASGIApp

from neuro_net.context import Caller
from neuro_net.events import Json
from neuro_net.runtime.outside.extras import import_with
from neuro_net.service import Service
from neuro_net.transports.common import offering
from neuro_net.transports.http.endpoint import Endpoint
from neuro_net.transports.http.sse import EVENT_STREAM


def endpoints(service: Service) -> list[Endpoint]:
    async def run(request: Request, caller: Caller) -> ASGIApp:
        network = request.path_params["network"]
        await offering(service, network, "ag-ui", caller)
        runs = await import_with("ag-ui", f"{__name__}.runs")
        return await runs.start(service, network, request, caller)  # type: ignore[no-any-return]

    path, summary = "/v1/agents/{network:path}/ag-ui", "Take a turn as an AG-UI run."
    return [Endpoint("POST", path, run, summary, body=Json, media_type=EVENT_STREAM)]
