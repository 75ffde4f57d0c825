"""MCP over streamable HTTP, with the answer streamed as progress."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import orjson

from benchmarks.interfaces import Ask, http_session
from benchmarks.workloads import FRONT_MAN, BenchmarkError, Workload
from neuro_net.events import Json

VERSION = "2026-07-28"


async def messages_in(response: aiohttp.ClientResponse) -> list[Any]:
    """The items of an event stream, or the one JSON body."""
    lines = (line.removeprefix(b"data: ") for line in (await response.read()).splitlines())
    return [orjson.loads(line) for line in lines if line.startswith(b"{")]


@asynccontextmanager
async def mcp(port: int) -> AsyncIterator[Ask]:
    origin = [{"tool": FRONT_MAN}]
    types = {"user": "HUMAN", "assistant": "AI"}
    meta = {
        "progressToken": 1,
        "io.modelcontextprotocol/protocolVersion": VERSION,
        "io.modelcontextprotocol/clientCapabilities": {},
    }

    async def ask(workload: Workload, text: str, sly_data: Json) -> str:
        arguments: Json = {"user_message": {"text": text}, "sly_data": sly_data}
        if messages := [{"type": types[role], "text": said} for role, said in workload.history]:
            arguments["chat_context"] = {"chat_histories": [{"origin": origin, "messages": messages}]}
        params = {"name": workload.name, "arguments": arguments, "_meta": meta}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        headers = {"mcp-protocol-version": VERSION, "mcp-method": "tools/call", "mcp-name": workload.name}
        async with session.post("/mcp", json=body, headers=headers) as response:
            *_, last = await messages_in(response)
        if "error" in last or last["result"].get("isError"):
            raise BenchmarkError(f"a turn ended with {last}")
        return str(last["result"]["content"][0]["text"])

    async with http_session(port) as session:
        yield ask
