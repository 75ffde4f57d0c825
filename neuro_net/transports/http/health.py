"""The routes that supervisors and load balancers ask."""

from importlib.metadata import version
from typing import Literal, NotRequired

from starlette.requests import Request
from starlette.responses import Response
from typing_extensions import TypedDict

from neuro_net.context import Caller
from neuro_net.service import Service
from neuro_net.transports.http.bodies import json_response
from neuro_net.transports.http.endpoint import Endpoint


class HealthReport(TypedDict):
    service: str
    status: Literal["ok", "draining", "broken"]
    versions: dict[str, str]
    failed_networks: NotRequired[list[str]]
    failed_count: NotRequired[int]


class Health:
    def __init__(self, service: Service) -> None:
        self._service = service
        self.version = version("neuro-net")
        self.draining = False

    def endpoints(self) -> list[Endpoint]:
        ready = "Whether the server takes turns, and which networks did not load."
        return [
            *(
                Endpoint("GET", each, self._ready, ready, HealthReport, public=True)
                for each in ("/", "/healthz", "/readyz")
            ),
            Endpoint("GET", "/livez", self._live, "Whether the process answers.", HealthReport, public=True),
        ]

    async def _live(self, request: Request, caller: Caller) -> Response:
        return json_response(self._report())

    async def _ready(self, request: Request, caller: Caller) -> Response:
        report = self._report()
        failed = self._service.problems
        if caller.may("admin"):
            report["failed_networks"] = sorted(failed)
        report["failed_count"] = len(failed)
        if self.draining:
            report["status"] = "draining"
        elif failed and not self._service.entries:
            # One bad file must not take every replica, and so every other network, out of service.
            report["status"] = "broken"
        return json_response(report, 200 if report["status"] == "ok" else 503)

    def _report(self) -> HealthReport:
        return {"service": "neuro-net", "status": "ok", "versions": {"neuro-net": self.version}}
