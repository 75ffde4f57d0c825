"""An MCP server's tools, as one agent sees them."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from neuro_net.errors import did_you_mean
from neuro_net.events import Json
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.models.calls import functions_of
from neuro_net.runtime.outside.hops import late
from neuro_net.runtime.outside.mcp_connections import Connections
from neuro_net.runtime.outside.mcp_servers import Server
from neuro_net.runtime.outside.recent import Recent
from neuro_net.runtime.tools.base import NO_PARAMETERS, NodeTool, ToolFailure
from neuro_net.runtime.tools.external import report_missing, tool_name

if TYPE_CHECKING:
    from mcp.types import Tool


@dataclass(frozen=True, eq=False)
class Listing:
    tools: Sequence[Tool]


@dataclass(frozen=True, slots=True)
class _Selection:
    tools: list[NodeTool] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)
    """Why each of the others is left out."""


class McpTools:
    def __init__(
        self,
        server: Server,
        headers: Mapping[str, str],
        only: Sequence[str] | None,
        seconds: float,
        connections: Connections,
        listings: Recent[Listing],
    ) -> None:
        self._server = server
        self._headers = headers
        self._only = only
        self._seconds = seconds
        self._connections = connections
        self._listings = listings
        self._selections: WeakKeyDictionary[Listing, _Selection] = WeakKeyDictionary()

    async def tools(self, frame: Frame) -> Sequence[NodeTool]:
        try:
            server = self._server.signed(frame.sly_data, self._headers)
            listing = await self._listings.get(server, partial(self._list, server))
        except ToolFailure as error:
            report_missing(frame, self._server.label, error)
            return []
        if (selection := self._selections.get(listing)) is None:
            selection = self._selections[listing] = self._select(listing)
        for name, fault in selection.faults.items():
            report_missing(frame, f"'{name}' of {server.label}", ToolFailure(fault))
        return selection.tools

    async def _list(self, server: Server) -> Listing:
        return Listing(await self._connections.list_tools(server))

    def _select(self, listing: Listing) -> _Selection:
        selection, only = _Selection(), self._only
        for offered in listing.tools:
            name = tool_name(offered.name)
            if only is not None and offered.name not in only and name not in only:
                continue
            # The arguments go as they are: the server is the judge of its own schema.
            schema, runner = NO_PARAMETERS | offered.input_schema, partial(self._call, offered.name)
            tool = NodeTool.of("coded_tool", name, offered.description or name, schema, runner, check=dict)
            try:
                functions_of([tool])
            except Exception as error:  # It would fail every model call of the agent.
                selection.faults[offered.name] = f"its schema cannot be read: {error}"
            else:
                selection.tools.append(tool)
        spellings = {spelling for each in listing.tools for spelling in (each.name, tool_name(each.name))}
        for name in only or ():
            if name not in spellings:
                selection.faults[name] = f"the server has no such tool{did_you_mean(name, spellings)}"
        return selection

    async def _call(self, name: str, frame: Frame, args: Json) -> str:
        try:
            server = self._server.signed(frame.sly_data, self._headers)
            async with asyncio.timeout(self._seconds):
                return await self._connections.call(server, frame.run, name, args)
        except TimeoutError:
            raise late(self._server.label, self._seconds) from None
        except ToolFailure as error:
            raise ToolFailure(f"{self._server.label}: {error}") from None
