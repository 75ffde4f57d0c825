"""Reads and writes JSON bodies, within the size limit and with every number exact."""

import asyncio
from codecs import BOM_UTF8
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.responses import Response

from neuro_net import jsonish
from neuro_net.config.settings import spell
from neuro_net.errors import Code, TurnError

T = TypeVar("T")

UPLOAD_SECONDS = 120


async def read_json(request: Request, shape: TypeAdapter[T], limit: int) -> T:
    """Raise a TurnError that names the field at fault, and never quotes the body."""
    try:
        data = jsonish.loads((await _read(request, limit)).removeprefix(BOM_UTF8))
    except ValueError as error:
        raise TurnError(Code.INVALID_REQUEST, f"the body is not valid JSON: {error}") from None
    try:
        return shape.validate_python(data)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "the body"
        raise TurnError(Code.INVALID_REQUEST, f"{field}: {first['msg']}") from None


async def _read(request: Request, limit: int) -> bytes:
    _check_size("the request", int(request.headers.get("content-length", 0)), limit)
    body = bytearray()
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            async for chunk in request.stream():
                body += chunk
                _check_size("the request", len(body), limit)
    except TimeoutError:
        raise TurnError(Code.INVALID_REQUEST, f"the body did not arrive in {UPLOAD_SECONDS} s") from None
    return bytes(body)


def encode(message: Any, limit: int) -> bytes:
    """Make JSON of one item of a stream. Tools and middleware may have put anything in it."""
    try:
        data = jsonish.dumps(message)
    except ValueError:
        reason = "it contains itself, or is nested too deeply"
        raise TurnError(Code.INTERNAL, f"a message cannot be sent: {reason}") from None
    _check_size("a message of the reply", len(data), limit)
    return data


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        message = f"{what} is larger than {limit} bytes, the limit of {spell('max_message_bytes')}"
        raise TurnError(Code.TOO_LARGE, message)


def json_response(data: Any, status: int = 200) -> Response:
    return Response(jsonish.dumps(data), status, media_type="application/json")
