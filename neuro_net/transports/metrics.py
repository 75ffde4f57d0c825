"""The route that Prometheus reads."""

import asyncio

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import Response

from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError
from neuro_net.service import Service
from neuro_net.telemetry.metrics import exposition
from neuro_net.transports.http.endpoint import Endpoint


def endpoints(service: Service) -> list[Endpoint]:
    return [Endpoint("GET", "/metrics", _metrics, "Metrics for Prometheus.", str, media_type="text/plain")]


async def _metrics(request: Request, caller: Caller) -> Response:
    if not caller.may("metrics"):
        raise TurnError(Code.NOT_FOUND, "/metrics needs the scope `metrics`")
    return Response(await asyncio.to_thread(exposition), media_type=CONTENT_TYPE_PLAIN_0_0_4)
