"""A response that lasts as long as a turn."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from starlette.types import Receive, Scope, Send

from neuro_net.service.stalls import StallError, delivered
from neuro_net.transports.http.bodies import log_undelivered

KEEP_ALIVE_SECONDS = 15.0


class Stream:
    """Sends each chunk as it comes, and closes the generator if the client hangs up.

    The status goes out with the first chunk or keep-alive, so until then a TurnError can still set it.
    """

    def __init__(self, chunks: AsyncGenerator[bytes, None], media_type: str, keep_alive: bytes) -> None:
        self._chunks = chunks
        self._media_type = media_type
        self._keep_alive = keep_alive
        self._writing = asyncio.Lock()
        self._started = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connected = asyncio.timeout(None)
        try:
            async with connected, aclosing(self._chunks) as chunks:
                watcher = asyncio.create_task(self._watch(receive, send, connected))
                try:
                    async for chunk in chunks:
                        await delivered(self._write(send, chunk))
                finally:
                    watcher.cancel()
            await delivered(self._write(send, b"", more=False))
        except StallError as error:  # The server closes the connection of a response that is left unfinished.
            log_undelivered(error)
        except TimeoutError:
            if not connected.expired():
                raise

    async def _watch(self, receive: Receive, send: Send, connected: asyncio.Timeout) -> None:
        while True:
            try:
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    message = await receive()
            except TimeoutError:
                await self._write(send, self._keep_alive)
                continue
            if message["type"] == "http.disconnect":
                connected.reschedule(0)
                return

    async def _write(self, send: Send, chunk: bytes, more: bool = True) -> None:
        async with self._writing:
            if not self._started:
                # The last header keeps nginx from holding chunks back.
                headers = [
                    (b"content-type", self._media_type.encode()),
                    (b"cache-control", b"no-store"),
                    (b"x-accel-buffering", b"no"),
                ]
                await send({"type": "http.response.start", "status": 200, "headers": headers})
                self._started = True
            await send({"type": "http.response.body", "body": chunk, "more_body": more})
