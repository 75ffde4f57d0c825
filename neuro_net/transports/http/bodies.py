"""Reads and writes JSON bodies, within the size limit and with every number exact."""

import asyncio
import logging
from codecs import BOM_UTF8
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.responses import Response

from neuro_net import jsonish
from neuro_net.config.settings import spell
from neuro_net.errors import Code, TurnError

log = logging.getLogger(__name__)

T = TypeVar("T")

UPLOAD_SECONDS = 120
# JSON may hold these as they are, and some clients split lines at them, as Python's splitlines does.
_LINE_BREAKS = [(each.encode(), b"\\u%04x" % ord(each)) for each in "\x85\u2028\u2029"]


async def read_json(request: Request, shape: TypeAdapter[T], limit: int) -> T:
    """Raises TurnError."""
    try:
        data = jsonish.loads((await _read(request, limit)).removeprefix(BOM_UTF8))
    except ValueError as error:
        raise TurnError(Code.INVALID_REQUEST, f"the body is not valid JSON: {error}") from None
    return checked(shape, data)


def checked(shape: TypeAdapter[T], value: Any, what: str = "") -> T:
    """Raise a TurnError that names the field at fault, and never quotes the value."""
    try:
        return shape.validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        place = ": ".join(filter(None, (what, ".".join(map(str, first["loc"]))))) or "the body"
        raise TurnError(Code.INVALID_REQUEST, f"{place}: {first['msg']}") from None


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
    """Make JSON of what a turn gives. Tools and middleware may have put anything in it."""
    try:
        try:
            data = jsonish.dumps(message)
        except ValueError:
            reason = "it contains itself, or is nested too deeply"
            raise TurnError(Code.INTERNAL, f"a message cannot be sent: {reason}") from None
        _check_size("a message of the reply", len(data), limit)
    except TurnError as error:
        log_undelivered(error)
        raise
    return data


def one_line(json: bytes) -> bytes:
    if not json.isascii():
        for raw, escaped in _LINE_BREAKS:
            json = json.replace(raw, escaped)
    return json


def log_undelivered(error: TurnError) -> None:
    """The service logs a turn's own failure, and knows nothing of one on the way to the client."""
    log.warning("error %s (%s): %s", error.error_id, error.code, error.message)


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        message = f"{what} is larger than {limit} bytes, the limit of {spell('max_message_bytes')}"
        raise TurnError(Code.TOO_LARGE, message)


def json_response(data: Any, status: int = 200) -> Response:
    return Response(jsonish.dumps(data), status, media_type="application/json")
