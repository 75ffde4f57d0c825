"""All that touches the `mcp` package, which is an extra and is slow to import."""

import asyncio
import logging
import os
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any, TextIO

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import _otel
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from opentelemetry.trace import NoOpTracer

from neuro_net.config.settings import spell
from neuro_net.events import Json
from neuro_net.runtime.models.pool import CONNECT_SECONDS, tls_context
from neuro_net.runtime.outside.mcp_connections import ConnectionLost
from neuro_net.runtime.outside.mcp_servers import Server
from neuro_net.runtime.outside.replies import UNCOMPRESSED, bound
from neuro_net.runtime.tools.base import ToolFailure, as_text

MAX_TOOLS = 1000

# The package logs messages that it cannot read, unmasked. The call that they fail is reported instead.
logging.getLogger("mcp.client").setLevel(logging.CRITICAL)
# Its spans would hold a server's error text, unmasked, and it has no switch. It still passes ours on.
_otel._tracer = NoOpTracer()
tls_context()  # It blocks once, and this module is imported in a thread.


class McpClient:
    """Every failure is a ToolFailure, without the server's credentials in its text."""

    _client: Client

    def __init__(self, server: Server, max_bytes: int) -> None:
        self._server = server
        self._max_bytes = max_bytes
        self._status = ""
        self._stderr = b""

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            try:
                # The newer protocol has no sessions, so it is only for servers that refuse the handshake.
                try:
                    self._client = await stack.enter_async_context(self._connection("legacy"))
                except* MCPError as refusal:
                    if isinstance(_first(refusal), ConnectionClosedError):
                        raise
                    self._client = await stack.enter_async_context(self._connection("auto"))
            except Exception as error:
                last_words = self._stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise ToolFailure(self._explain(error, last_words)) from None
            yield

    async def list_tools(self) -> list[types.Tool]:
        tools: list[types.Tool] = []
        cursor = None
        with self._failures():
            while len(tools) <= MAX_TOOLS:
                page = await self._client.list_tools(cursor=cursor)
                tools += page.tools
                if not (cursor := page.next_cursor):
                    return tools
        raise ToolFailure(f"it has more than {MAX_TOOLS} tools")

    async def call(self, name: str, args: Json) -> str:
        with self._failures():
            result = await self._client.call_tool(name, args)
        text = "\n".join(map(_text, result.content))
        if result.structured_content is not None and all(each.type != "text" for each in result.content):
            text = f"{text}\n{as_text(result.structured_content)}".lstrip()
        if len(text) > self._max_bytes:
            limit = f"{self._max_bytes} bytes, the limit of {spell('max_message_bytes')}"
            raise ToolFailure(f"the result is over {limit}")
        if result.is_error:
            raise ToolFailure(self._server.mask(text) or "the tool gave no reason")
        return text

    @asynccontextmanager
    async def _connection(self, mode: str) -> AsyncIterator[Client]:
        transport = self._over_http(self._server.url) if self._server.url else self._over_stdio()
        async with Client(transport, mode=mode, cache=None, validate_tool_results=False) as client:
            yield client

    @asynccontextmanager
    async def _over_http(self, url: str) -> AsyncIterator[Any]:
        async with (
            httpx2.AsyncClient(
                headers=dict(self._server.headers) | UNCOMPRESSED,
                verify=tls_context(),
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
                event_hooks={"response": [self._on_response]},
            ) as http,
            streamable_http_client(
                url, http_client=http, max_sse_event_size=self._max_bytes, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    async def _on_response(self, response: httpx2.Response) -> None:
        if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            bound(response, self._max_bytes)  # The package bounds each event of a stream.
        if response.request.method == "POST":  # It words 401, 429 and 500 alike.
            self._status = f"HTTP {response.status_code}" if response.is_error else ""

    @asynccontextmanager
    async def _over_stdio(self) -> AsyncIterator[Any]:
        server = self._server
        program = StdioServerParameters(
            command=server.command or "", args=list(server.args), env=dict(server.env), cwd=server.folder
        )
        async with self._error_output() as errors, stdio_client(program, errors) as streams:
            yield streams

    @asynccontextmanager
    async def _error_output(self) -> AsyncIterator[TextIO]:
        """A program may print keys or what it was asked, so its output is kept only to say why it failed."""
        reading, writing = os.pipe()
        reader = threading.Thread(target=self._keep_tail, args=[reading], daemon=True)
        reader.start()
        try:
            with os.fdopen(writing, "w") as errors:
                yield errors
        except Exception:
            await asyncio.to_thread(reader.join, 0.5)
            raise

    def _keep_tail(self, pipe: int) -> None:
        with suppress(OSError), os.fdopen(pipe, "rb", buffering=0) as output:
            while chunk := output.read(2**16):
                tail = self._stderr + chunk
                # Whole lines go, since half a key would escape the mask.
                self._stderr = tail if len(tail) <= 2**14 else tail[-(2**14) :].partition(b"\n")[2]

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (ConnectionClosedError, SessionNotFoundError) as error:
            raise ConnectionLost(self._explain(error)) from None
        except Exception as error:
            raise ToolFailure(self._explain(error)) from None

    def _explain(self, error: BaseException, detail: str = "") -> str:
        error = _first(error)
        text = str(error) if isinstance(error, MCPError) else f"{type(error).__name__}: {error}"
        return self._server.mask(": ".join(filter(None, (self._status, text, detail))))


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _text(block: types.ContentBlock) -> str:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[{block.type} content is left out]"
