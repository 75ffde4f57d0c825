"""Server-sent events."""

from collections.abc import AsyncGenerator, Callable

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from neuro_net.errors import TurnError
from neuro_net.transports.http.bodies import one_line
from neuro_net.transports.http.streaming import Stream

EVENT_STREAM = "text/event-stream"
KEEP_ALIVE = b": alive\n\n"


def frame(json: bytes, id: int | None = None) -> bytes:
    data = b"data: %b\n\n" % one_line(json)
    return data if id is None else b"id: %d\n%b" % (id, data)


class EventStream(Stream):
    """A TurnError from the frames becomes a response if nothing has been sent, and otherwise a last frame."""

    def __init__(
        self,
        frames: AsyncGenerator[bytes, None],
        as_response: Callable[[TurnError], Response],
        as_frame: Callable[[TurnError], bytes],
    ) -> None:
        super().__init__(frames, EVENT_STREAM, KEEP_ALIVE)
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
