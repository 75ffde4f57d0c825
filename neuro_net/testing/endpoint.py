"""The scripted model as an OpenAI-compatible server on loopback."""

import asyncio
import socket
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from functools import partial
from types import ModuleType
from typing import Self

import orjson
from aiohttp import web

from neuro_net.testing import completions, responses
from neuro_net.testing.script import Player, Reply, Request, Script, ScriptError

MAX_REQUEST_BYTES = 2**28
BACKLOG = 4096
CHUNK_SECONDS = 0.001


class ScriptedEndpoint:
    """Inside `with`, serves on a thread of its own, so sync code, async code and other processes can call."""

    def __init__(self, script: Script = None, port: int = 0, *, record: bool = True) -> None:
        self.script = script
        self.port = port
        self.requests: list[Request] = []
        self._record = record

    @property
    def script(self) -> Script:
        return self._player.script

    @script.setter
    def script(self, script: Script) -> None:
        self._player = Player(script)

    @property
    def unused(self) -> list[Reply]:
        """The replies of a list script that nobody has asked for yet."""
        return self._player.unused

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def __enter__(self) -> Self:
        # Callers wait in the backlog of the open socket, so nothing needs to wait for the thread to start.
        listener = socket.create_server(("127.0.0.1", self.port), backlog=BACKLOG)
        self.port = listener.getsockname()[1]
        self._stop: Future[None] = Future()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(listener)], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set_result(None)
        self._thread.join()

    async def _serve(self, listener: socket.socket) -> None:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_post("/v1/chat/completions", partial(self._answer, completions))
        app.router.add_post("/v1/responses", partial(self._answer, responses))
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
        await runner.setup()
        try:
            await web.SockSite(runner, listener, backlog=BACKLOG).start()
            await asyncio.wrap_future(self._stop)
        finally:
            await runner.cleanup()

    async def _answer(self, api: ModuleType, http: web.Request) -> web.StreamResponse:
        try:
            body = orjson.loads(await http.read())
            request = Request(body["model"], api.messages(body), body, http.headers)
            if self._record:
                self.requests.append(request)
            reply = await self._player.play(request)
        except ScriptError as error:
            return _refusal(error)
        except Exception as error:  # A 500 would be retried, which hides a script's failed assertion.
            return _refusal(ScriptError(f"the request or the script is wrong: {error!r}"))
        if body.get("stream") and reply.chunks:
            return await _send_apart(http, api.stream(request, reply))
        if body.get("stream"):
            return web.Response(body=b"".join(api.stream(request, reply)), content_type="text/event-stream")
        content = orjson.dumps(api.whole(request, reply))
        if reply.cut:
            return await _send_half(http, content)
        return web.Response(body=content, content_type="application/json")


def _refusal(error: ScriptError) -> web.Response:
    kind = "server_error" if error.status_code >= 500 else "invalid_request_error"
    return web.json_response(
        {"error": {"message": str(error), "type": kind, "param": None, "code": None}},
        status=error.status_code,
        headers=error.headers,
    )


async def _send_apart(http: web.Request, events: Iterable[bytes]) -> web.StreamResponse:
    """A reader joins what arrives together, which would undo the script's split."""
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(http)
    for event in events:
        await response.write(event)
        await asyncio.sleep(CHUNK_SECONDS)
    return response


async def _send_half(http: web.Request, content: bytes) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    response.content_length = len(content)
    response.force_close()
    await response.prepare(http)
    await response.write(content[: len(content) // 2])
    return response
