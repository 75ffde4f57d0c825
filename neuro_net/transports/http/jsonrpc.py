"""What MCP and A2A, which are both JSON-RPC, do before their SDKs take over."""

from typing import Any, Literal

from pydantic import TypeAdapter
from starlette.responses import Response
from typing_extensions import TypedDict

from neuro_net.errors import Code, TurnError
from neuro_net.transports.http.failures import Failure, failure_of, failure_response

ANY_JSON: TypeAdapter[Any] = TypeAdapter(Any)


class RpcFault(TypedDict):
    code: int
    message: str


class RpcFailure(TypedDict):
    jsonrpc: Literal["2.0"]
    id: int | str | None
    error: RpcFault


REFUSAL = Failure | RpcFailure
"""The first is for a wrong credential or route, and the second for a wrong body."""


def unreadable(error: TurnError) -> Response:
    """The reply to a body that is not JSON, or is too large."""
    code = -32600 if error.code is Code.TOO_LARGE else -32700
    fault = {"code": code, "message": error.message, "data": failure_of(error)}
    return failure_response(error, body={"jsonrpc": "2.0", "id": None, "error": fault})
