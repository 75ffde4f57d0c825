"""Bounds what the MCP and A2A packages read, which take a reply whole. It needs one of those extras."""

from collections.abc import AsyncIterator
from typing import Any

import httpx2

from neuro_net.config.settings import spell

UNCOMPRESSED = {"accept-encoding": "identity"}
"""The headers to send, since a compressed reply has no size until it is in memory."""


class UnreadReplyError(httpx2.StreamError):
    """The packages take this kind for the failure of one call, and not of the connection."""


def bound(response: httpx2.Response, limit: int) -> None:
    """Make reading it raise past the limit."""
    is_compressed = response.headers.get("content-encoding", "identity") != "identity"
    response.stream = _Bounded(response.stream, limit, is_compressed)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, limit: int, is_compressed: bool) -> None:
        self._stream = stream
        self._limit = limit
        self._is_compressed = is_compressed

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._is_compressed:
            raise UnreadReplyError("its reply is compressed, which was not asked for")
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > self._limit:
                where = spell("max_message_bytes")
                raise UnreadReplyError(f"its reply is over {self._limit} bytes, the limit of {where}")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
