"""Server-sent events."""

from collections.abc import AsyncGenerator, Callable

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from neuro_net.errors import TurnError
from neuro_net.transports.http.streaming import Stream

EVENT_STREAM = "text/event-stream"
# JSON may hold these as they are, and some clients split lines at them, as Python's splitlines does.
_LINE_BREAKS = [(each.encode(), b"\\u%04x" % ord(each)) for each in "\x85\u2028\u2029"]


def frame(json: bytes, id: int | None = None) -> bytes:
    if not json.isascii():
        for raw, escaped in _LINE_BREAKS:
            json = json.replace(raw, escaped)
    return b"data: %b\n\n" % json if id is None else b"id: %d\ndata: %b\n\n" % (id, json)


class EventStream(Stream):
    """A TurnError from the frames becomes a response if nothing has been sent, and otherwise a last frame."""

    def __init__(
        self,
        frames: AsyncGenerator[bytes, None],
        as_response: Callable[[TurnError], Response],
        as_frame: Callable[[TurnError], bytes],
    ) -> None:
        super().__init__(frames, EVENT_STREAM, b": alive\n\n")
        self._as_response = as_response
        self._as_frame = as_frame

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        except TurnError as error:
            if self._started:
                await self._write(send, self._as_frame(error), more=False)
            else:
                await self._as_response(error)(scope, receive, send)
