"""The ways to talk to a server. Each opens a connection to a port and gives a function that runs one turn."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import aiohttp
import orjson

from benchmarks.workloads import FRONT_MAN, BenchmarkError, Workload
from neuro_net import Client
from neuro_net.events import Final, Json

Ask = Callable[[Workload, str, Json], Awaitable[str]]
"""From a workload, the user's text and `sly_data` to the answer."""
Interface = Callable[[int], AbstractAsyncContextManager[Ask]]


@asynccontextmanager
async def grpc(port: int) -> AsyncIterator[Ask]:
    async def ask(workload: Workload, text: str, sly_data: Json) -> str:
        messages = [{"role": role, "text": said} for role, said in workload.history]
        context = {"messages": messages} if messages else None
        *_, last = [
            e async for e in client.stream(workload.name, text, sly_data=sly_data, chat_context=context)
        ]
        if not isinstance(last, Final):
            raise BenchmarkError(f"a turn ended with {last}")
        return last.text

    async with Client(f"127.0.0.1:{port}") as client:
        yield ask


@asynccontextmanager
async def neuro_san_http(port: int) -> AsyncIterator[Ask]:
    origin = [{"tool": FRONT_MAN, "instantiation_index": 1}]
    types = {"user": "HUMAN", "assistant": "AI"}

    async def ask(workload: Workload, text: str, sly_data: Json) -> str:
        body: Json = {"user_message": {"type": "HUMAN", "text": text}, "sly_data": sly_data}
        if messages := [{"type": types[role], "origin": origin, "text": t} for role, t in workload.history]:
            body["chat_context"] = {"chat_histories": [{"origin": origin, "messages": messages}]}
        async with session.post(f"/api/v1/{workload.name}/streaming_chat", json=body) as response:
            last = orjson.loads((await response.read()).splitlines()[-1])
        if "response" not in last:
            raise BenchmarkError(f"a turn ended with {last}")
        return str(last["response"]["text"])

    unlimited = aiohttp.TCPConnector(limit=0)
    url = f"http://127.0.0.1:{port}"
    async with aiohttp.ClientSession(url, connector=unlimited, raise_for_status=True) as session:
        yield ask
