"""A network on another server as a tool. `sly_data` and messages cross only as `allow` says."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial

import aiohttp
from aiohttp.http_exceptions import LineTooLong
from langchain_core.tools import BaseTool
from yarl import URL

from neuro_net import jsonish
from neuro_net.config.checker import Checker
from neuro_net.config.schema import Allow
from neuro_net.config.settings import spell
from neuro_net.config.source import Source
from neuro_net.errors import Code, TurnError
from neuro_net.events import Json
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.models.direct_backend import proxy_for
from neuro_net.runtime.models.pool import Pool
from neuro_net.runtime.outside.hops import DEPTH_HEADER, REQUEST_ID, late, onward_headers
from neuro_net.runtime.outside.recent import Recent
from neuro_net.runtime.outside.remote_stream import Stream
from neuro_net.runtime.sly_data import allowed
from neuro_net.runtime.tools.base import INQUIRY, NodeTool, ToolFailure
from neuro_net.runtime.tools.external import LocalNetwork, fenced, relays, report_missing, result_text
from neuro_net.runtime.tools.toolbox import read_foreign_parameters

MAX_FUNCTION_BYTES = 2**20


class Address:
    def __init__(self, reference: str) -> None:
        """Raises ValueError."""
        url = URL(reference)
        self.reference = reference
        self.label = str(url.with_user(None).with_query(None))
        self.network = url.path.strip("/")
        if not self.network:
            raise ValueError(f"{self.label} should end in the name of a network")
        port = url.explicit_port or (443 if url.scheme == "https" else 8080)
        self.api = url.with_port(port).with_path(f"/api/v1/{self.network}")
        self.proxy = proxy_for(self.api)


class RemoteNetwork:
    def __init__(
        self, address: Address, name: str, allow: Allow, seconds: float, pool: Pool, known: Recent[NodeTool]
    ) -> None:
        self._address = address
        self._name = name
        self._allow = allow
        self._seconds = seconds
        self._pool = pool
        self._known = known
        self._relayed = relays(allow, address.reference)
        self._local: LocalNetwork | None = None
        if address.api.host == "localhost":
            crossing = allow.from_downstream.model_copy(update={"messages": self._relayed})
            self._local = LocalNetwork(
                f"/{address.network}", allow.model_copy(update={"from_downstream": crossing})
            )

    async def tools(self, frame: Frame) -> list[BaseTool]:
        try:
            return [await self._local_tool(frame) or await self._remote_tool(frame)]
        except (TurnError, ToolFailure) as error:
            report_missing(frame, self._address.label, error)
            return []

    async def _local_tool(self, frame: Frame) -> NodeTool | None:
        if not self._local:
            return None
        try:
            return (await self._local.tool(frame)).model_copy(update={"name": self._name})
        except TurnError as error:
            if error.code is not Code.NOT_FOUND:
                raise
            return None

    async def _remote_tool(self, frame: Frame) -> NodeTool:
        # The other server may show a network to one user and not to the next.
        identity = {k: v for k, v in frame.run.caller.headers.items() if k not in (REQUEST_ID, DEPTH_HEADER)}
        return await self._known.get((self, *identity.items()), partial(self._describe, identity))

    async def _describe(self, headers: Mapping[str, str]) -> NodeTool:
        async with self._request("GET", "function", headers) as response:
            body = await _beginning(response, MAX_FUNCTION_BYTES)
        with suppress(ValueError):
            match jsonish.loads(body):
                case {"function": dict(function)}:
                    return self._tool(function)
        raise ToolFailure("its reply does not describe a network")

    def _tool(self, function: Json) -> NodeTool:
        checker = Checker()
        schema = read_foreign_parameters(function.get("parameters"), Source(), checker)
        if checker.errors:
            raise ToolFailure(f"its parameters are wrong: {checker.problems[0]}")
        description = function.get("description") or f"The network {self._address.network}."
        return NodeTool.of("network", self._name, description, schema or INQUIRY, self._call)

    async def _call(self, frame: Frame, args: Json) -> str:
        label, stream = self._address.label, Stream(frame, relayed=self._relayed)
        request = {
            "user_message": {"type": "HUMAN", "text": fenced(args)},
            "sly_data": allowed(frame.sly_data, self._allow.to_downstream.sly_data),
            "chat_filter": {"chat_filter_type": "MAXIMAL"},  # The other filter leaves out the usage.
        }
        try:
            async with asyncio.timeout(self._seconds):
                await self._converse(frame, request, stream)
            answer = stream.answer()
        except TimeoutError:
            raise late(label, self._seconds) from None
        except ToolFailure as error:
            raise ToolFailure(f"{label} failed: {error}") from None
        finally:
            stream.count_usage(label)
        frame.sly_data.update(allowed(answer.sly_data or {}, self._allow.from_downstream.sly_data))
        return result_text(answer.text or "", answer.structure)

    async def _converse(self, frame: Frame, request: Json, stream: Stream) -> None:
        limit = frame.run.resources.settings.max_message_bytes
        headers = onward_headers(frame) | {"content-type": "application/json"}
        async with self._request("POST", "streaming_chat", headers, jsonish.dumps(request)) as response:
            try:
                while line := await response.content.readline(max_line_length=limit):
                    if not line.isspace():
                        stream.take(line)
            except LineTooLong:
                message = f"it sent a message over {limit} bytes, the limit of {spell('max_message_bytes')}"
                raise ToolFailure(message) from None

    @asynccontextmanager
    async def _request(
        self, method: str, route: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """No redirect is followed: it would take `sly_data` to a server that the file does not name."""
        clients, url = await self._pool.clients(), self._address.api / route
        tls = url.scheme != "https" or await clients.tls()
        try:
            async with clients.session.request(
                method,
                url,
                data=body,
                headers=headers,
                proxy=self._address.proxy,
                ssl=tls,
                allow_redirects=False,
            ) as response:
                if response.status != 200:
                    said = (await _beginning(response, 2**16)).decode(errors="replace")
                    detail = said if response.content_type == "application/json" else response.reason
                    raise ToolFailure(f"HTTP {response.status} {detail or ''}".strip())
                yield response
        except aiohttp.ClientResponseError:  # Its text would hold the request's URL, and a proxy's.
            raise ToolFailure("the reply is not HTTP, or a proxy refused the request") from None
        except aiohttp.ClientError as error:
            raise ToolFailure(f"{type(error).__name__}: {error}") from None


async def _beginning(response: aiohttp.ClientResponse, size: int) -> bytes:
    try:
        return await response.content.readexactly(size)
    except asyncio.IncompleteReadError as whole:
        return whole.partial
