"""Open connections to MCP servers. Each serves one conversation, with one set of credentials."""

from __future__ import annotations

import asyncio
from collections.abc import Hashable
from contextvars import Context
from typing import TYPE_CHECKING

from neuro_net.runtime.outside.extras import import_with
from neuro_net.runtime.outside.mcp_servers import Server
from neuro_net.runtime.run import Run
from neuro_net.runtime.tools.base import ToolFailure

if TYPE_CHECKING:
    from mcp.types import Tool

    from neuro_net.runtime.outside.mcp_client import McpClient

MAX_PROCESSES = 64
MAX_HTTP_SESSIONS = 1024
IDLE_SECONDS = 1800.0
SPARE_SECONDS = 60.0
CLOSING_SECONDS = 10.0


class ConnectionLost(ToolFailure):
    """With the connection went all that the server remembered of the conversation."""


class Connection:
    """The client must be opened and closed by one task, and outlives the turn that opened it."""

    def __init__(self, server: Server, owner: Hashable, max_bytes: int) -> None:
        self.server = server
        self.owner = owner
        """None for a spare, on which no tool has been called."""
        self.holders: set[object] = set()
        self.timer: asyncio.TimerHandle | None = None
        self._opened: asyncio.Future[McpClient | str] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self.task = asyncio.create_task(self._live(max_bytes), context=Context())
        self.task.add_done_callback(lambda _: self._settle("the connection was closed"))

    async def client(self) -> McpClient:
        if isinstance(client := await asyncio.shield(self._opened), str):
            raise ToolFailure(client)
        return client

    def close(self) -> None:
        if self._closing.is_set():
            return
        self._closing.set()
        grace = CLOSING_SECONDS if self._opened.done() else 0
        deadline = asyncio.get_running_loop().call_later(grace, self.task.cancel)
        self.task.add_done_callback(lambda _: deadline.cancel())

    async def _live(self, max_bytes: int) -> None:
        try:
            module = await import_with("mcp", "neuro_net.runtime.outside.mcp_client")
            client = module.McpClient(self.server, max_bytes)
            async with client.connected():
                self._settle(client)
                await self._closing.wait()
        except Exception as error:  # Once it is open, the calls on it report what goes wrong.
            self._settle(str(error))

    def _settle(self, outcome: McpClient | str) -> None:
        if not self._opened.done():
            self._opened.set_result(outcome)


class Connections:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._open: dict[tuple[Server, Hashable], Connection] = {}
        """The least recently used first."""
        self._alive: set[Connection] = set()
        """Those too that are still closing."""

    async def list_tools(self, server: Server) -> list[Tool]:
        """Ask on a spare connection, so that the answer owes nothing to any conversation's calls."""
        holder = object()
        if stale := self._open.get((server, None)):
            self._retire(stale)
        connection = self._connect(server, None)
        connection.holders.add(holder)
        try:
            return await (await connection.client()).list_tools()
        except BaseException:
            self._retire(connection)
            raise
        finally:
            self._release(connection, holder)

    async def call(self, server: Server, run: Run, name: str, args: dict[str, object]) -> str:
        """Send one call, once."""
        connection = self._hold(server, run)
        client = await connection.client()
        try:
            return await client.call(name, args)
        except ConnectionLost as error:
            self._retire(connection)
            raise ToolFailure(f"{error}. The call may have run, and earlier ones may be forgotten.") from None

    async def aclose(self) -> None:
        for connection in self._alive:
            connection.holders.clear()
            self._retire(connection)
        await asyncio.gather(*(each.task for each in self._alive), return_exceptions=True)

    def _hold(self, server: Server, run: Run) -> Connection:
        """The conversation's connection, which stays open at least until the turn ends."""
        turn = run.state.setdefault(self, object())
        owner = (run.caller.tenant, run.caller.subject, run.conversation) if run.conversation else turn
        connection = self._open.pop((server, owner), None)
        if not connection and (spare := self._open.get((server, None))) and not spare.holders:
            connection = self._open.pop((server, None))
            connection.owner = owner
        connection = self._open[server, owner] = connection or self._connect(server, owner)
        if connection.timer:
            connection.timer.cancel()
        if turn not in connection.holders:
            connection.holders.add(turn)
            run.closing.callback(self._release, connection, turn)
        return connection

    def _connect(self, server: Server, owner: Hashable) -> Connection:
        alike = [each for each in self._open.values() if bool(each.server.url) == bool(server.url)]
        if len(alike) >= (limit := MAX_HTTP_SESSIONS if server.url else MAX_PROCESSES):
            idle = [each for each in alike if not each.holders]
            if not idle:
                kind = "sessions" if server.url else "processes"
                raise ToolFailure(f"{limit} MCP {kind} are in use, which is the limit; try again later")
            self._retire(min(idle, key=lambda each: each.owner is not None))
        connection = self._open[server, owner] = Connection(server, owner, self._max_bytes)
        self._alive.add(connection)
        connection.task.add_done_callback(lambda _: self._ended(connection))
        return connection

    def _release(self, connection: Connection, holder: object) -> None:
        connection.holders.discard(holder)
        if connection.owner is holder or not self._is_open(connection):
            self._retire(connection)
        elif not connection.holders:
            seconds = SPARE_SECONDS if connection.owner is None else IDLE_SECONDS
            loop = asyncio.get_running_loop()
            connection.timer = loop.call_later(seconds, self._retire, connection, context=Context())

    def _retire(self, connection: Connection) -> None:
        """Give it no more calls. Those that are running may finish."""
        if self._is_open(connection):
            del self._open[connection.server, connection.owner]
        if connection.timer:
            connection.timer.cancel()
        if not connection.holders:
            connection.close()

    def _is_open(self, connection: Connection) -> bool:
        return self._open.get((connection.server, connection.owner)) is connection

    def _ended(self, connection: Connection) -> None:
        self._alive.discard(connection)
        self._retire(connection)
