"""Translates a TurnError into a response."""

import math
from typing import Annotated

from pydantic import Field
from starlette.responses import Response
from typing_extensions import TypedDict

from neuro_net.errors import Code, TurnError
from neuro_net.events import Error
from neuro_net.transports.http.bodies import json_response

STATUSES = {
    Code.INVALID_REQUEST: 400,
    Code.UNAUTHENTICATED: 401,
    Code.BLOCKED: 403,
    Code.NOT_FOUND: 404,
    Code.BUSY: 409,
    Code.INTERRUPTED: 409,
    Code.TOO_LARGE: 413,
    Code.LIMIT_EXCEEDED: 422,
    Code.BUDGET_EXCEEDED: 422,
    Code.RATE_LIMITED: 429,
    Code.CANCELLED: 499,
    Code.BROKEN_NETWORK: 500,
    Code.MISSING_KEY: 500,
    Code.MIDDLEWARE_ERROR: 500,
    Code.INTERNAL: 500,
    Code.MODEL_ERROR: 502,
    Code.BAD_TOOL_CALL: 502,
    Code.OVERLOADED: 503,
    Code.UNAVAILABLE: 503,
    Code.TIMEOUT: 504,
}


class Failure(TypedDict):
    error: str
    code: Code
    error_id: Annotated[str, Field(description="Finds a failed turn in the server's log.")]


def failure_of(error: TurnError | Error) -> Failure:
    return {"error": error.message, "code": error.code, "error_id": error.error_id}


def failure_response(error: TurnError, status: int | None = None, body: object = None) -> Response:
    """A protocol with a shape of its own for failures gives the `body`."""
    response = json_response(body or failure_of(error), status or STATUSES[error.code])
    if error.code is Code.UNAUTHENTICATED:
        response.headers["WWW-Authenticate"] = "Bearer"
    if error.retry_after is not None:
        response.headers["Retry-After"] = str(math.ceil(error.retry_after))
    return response


def is_refusal(error: Error) -> bool:
    """Whether the turn never began. Only then may a status invite a retry, which would run tools again."""
    if error.origin:
        return False
    if error.code in (Code.OVERLOADED, Code.UNAVAILABLE):
        return error.retry_after is not None
    return error.code in (Code.INVALID_REQUEST, Code.NOT_FOUND, Code.BROKEN_NETWORK)
