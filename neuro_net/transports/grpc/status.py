"""Translates between a TurnError and the status that ends a gRPC call."""

import re
from typing import Any

from grpc import StatusCode

from neuro_net.config.settings import spell
from neuro_net.errors import Code, TurnError
from neuro_net.transports.grpc.codec import read_code, utf8

SIZE_SETTING = spell("max_message_bytes")

# Clients retry UNAVAILABLE, so a failure that may come after a tool has run gets another status.
STATUSES = {
    Code.INVALID_REQUEST: StatusCode.INVALID_ARGUMENT,
    Code.UNAUTHENTICATED: StatusCode.UNAUTHENTICATED,
    Code.NOT_FOUND: StatusCode.NOT_FOUND,
    Code.BROKEN_NETWORK: StatusCode.FAILED_PRECONDITION,
    Code.MISSING_KEY: StatusCode.FAILED_PRECONDITION,
    Code.MODEL_ERROR: StatusCode.ABORTED,
    Code.BAD_TOOL_CALL: StatusCode.ABORTED,
    Code.MIDDLEWARE_ERROR: StatusCode.INTERNAL,
    Code.BLOCKED: StatusCode.PERMISSION_DENIED,
    Code.TOO_LARGE: StatusCode.RESOURCE_EXHAUSTED,
    Code.LIMIT_EXCEEDED: StatusCode.RESOURCE_EXHAUSTED,
    Code.BUDGET_EXCEEDED: StatusCode.RESOURCE_EXHAUSTED,
    Code.RATE_LIMITED: StatusCode.RESOURCE_EXHAUSTED,
    Code.OVERLOADED: StatusCode.RESOURCE_EXHAUSTED,
    Code.BUSY: StatusCode.ABORTED,
    Code.INTERRUPTED: StatusCode.ABORTED,
    Code.TIMEOUT: StatusCode.DEADLINE_EXCEEDED,
    Code.UNAVAILABLE: StatusCode.UNAVAILABLE,
    Code.CANCELLED: StatusCode.CANCELLED,
    Code.INTERNAL: StatusCode.INTERNAL,
}

_CODE_TRAILER = "neuro-net-code"
_ID_TRAILER = "neuro-net-error-id"
# Percent-encoding can triple the details, and clients refuse trailers of more than 8 KiB.
_MAX_DETAILS_BYTES = 2000

# gRPC's words for why it could not connect, and ours.
_REASONS = (
    ("Connection refused", "nothing listens there"),
    ("^errors resolving|^DNS resolution", "the host name is not known"),
    ("timed out|Timeout", "it does not answer"),
    ("CERTIFICATE_VERIFY_FAILED", "its TLS certificate is not trusted; check the CA file"),
    ("Hostname Verification|Peer name", "its TLS certificate is for another host"),
    ("WRONG_VERSION_NUMBER", "it does not use TLS"),
    ("Socket closed|reset by peer", "it hung up, which a server that needs TLS does to a client without"),
)


def status_of(error: TurnError) -> tuple[StatusCode, str, tuple[tuple[str, str], ...]]:
    """Return the status, details and trailers with which a server ends a failed call."""
    details = utf8(error.message)[:_MAX_DETAILS_BYTES].decode(errors="ignore")
    return STATUSES[error.code], details, ((_CODE_TRAILER, error.code.value), (_ID_TRAILER, error.error_id))


def error_of(failure: Any, address: str) -> TurnError:
    """Explain a grpc.RpcError, whether the service sent it or gRPC itself made it."""
    details = failure.details() or ""
    trailers = dict(tuple(failure.trailing_metadata() or ()))
    if _CODE_TRAILER in trailers:
        return TurnError(read_code(trailers[_CODE_TRAILER]), details, error_id=trailers.get(_ID_TRAILER))
    match failure.code():
        case StatusCode.DEADLINE_EXCEEDED:
            return TurnError(Code.TIMEOUT, f"the server at {address} did not finish in time")
        case StatusCode.RESOURCE_EXHAUSTED if "larger than max" in details:
            sizes = details.partition("larger than max")[2].strip(" ()")
            return TurnError(
                Code.TOO_LARGE,
                f"the request is too large for the server at {address}: {sizes} bytes, set by {SIZE_SETTING}",
            )
        case StatusCode.UNAVAILABLE | StatusCode.CANCELLED:
            return TurnError(Code.UNAVAILABLE, _connection_fault(details, address))
        case StatusCode.UNIMPLEMENTED:
            return TurnError(Code.UNAVAILABLE, f"the server at {address} does not serve neuro_net.v1")
        case other:
            return TurnError(Code.INTERNAL, f"the call to {address} failed with {other.name}: {details}")


def _connection_fault(details: str, address: str) -> str:
    if not details.startswith(("failed to connect", "errors resolving", "DNS resolution")):
        return f"lost the connection to {address}: {details}"
    reason = next((plain for pattern, plain in _REASONS if re.search(pattern, details)), details)
    return f"cannot reach a server at {address}: {reason}"
