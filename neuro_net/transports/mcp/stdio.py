"""MCP over standard input and output, for a client that starts the program itself."""

import secrets
import sys
from contextlib import AsyncExitStack, redirect_stdout
from typing import Any

from mcp.server.context import ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from neuro_net.config.settings import Settings
from neuro_net.context import ANONYMOUS
from neuro_net.neuro_san import imports
from neuro_net.service import Service
from neuro_net.transports.mcp.tools import Peer, make_server


async def serve(settings: Settings) -> None:
    """Serve until the input ends. What the project's code prints goes to standard error."""
    connection = secrets.token_hex(16)

    def peer(context: ServerRequestContext[Any, Any]) -> Peer:
        return Peer(ANONYMOUS, None if context.protocol_version in MODERN_PROTOCOL_VERSIONS else connection)

    imports.install()
    async with AsyncExitStack() as stack:
        # Loaded first: once the SDK is reading the input, no error can end the program before the input does.
        with redirect_stdout(sys.stderr):
            server = make_server(await stack.enter_async_context(Service.open(settings)), peer)
        async with stdio_server() as (reading, writing):
            with redirect_stdout(sys.stderr):
                await server.run(reading, writing, server.create_initialization_options())
