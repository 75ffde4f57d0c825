"""One route of a protocol: what answers it, and what the OpenAPI document says of it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from neuro_net.context import Caller
from neuro_net.errors import TurnError
from neuro_net.transports.http.failures import Failure, failure_response

Handler = Callable[[Request, Caller], Awaitable[ASGIApp]]
"""Returns a response, or any ASGI app. A TurnError that it raises goes to `Endpoint.refuse`."""


@dataclass(frozen=True)
class Endpoint:
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    path: str
    """As Starlette writes it: `{network:path}` may hold slashes."""
    handler: Handler
    summary: str
    reply: Any = dict[str, Any]
    """The type of the response, or of each item of a stream, in a form that pydantic can describe."""
    body: Any = None
    """The type of the JSON request, if there is one."""
    media_type: str = "application/json"
    public: bool = False
    """Needs no credential. Its handler's caller may do nothing."""
    failure: Any = Failure
    """The type of the body of a refusal."""
    refuse: Callable[[TurnError], Response] = failure_response
