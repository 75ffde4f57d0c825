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


def http_session(port: int) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        f"http://127.0.0.1:{port}",
        connector=aiohttp.TCPConnector(limit=0),
        headers={"accept": "application/json, text/event-stream"},
        raise_for_status=True,
    )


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

    async with http_session(port) as session:
        yield ask


@asynccontextmanager
async def agent_os(port: int) -> AsyncIterator[Ask]:
    """Not streamed, which is agno's cheaper way. It takes no history, so its agent holds the workload's."""

    async def ask(workload: Workload, text: str, sly_data: Json) -> str:
        form = {"message": text, "stream": "false", "dependencies": orjson.dumps(sly_data).decode()}
        async with session.post(f"/agents/{workload.name}/runs", data=form) as response:
            return str((await response.json())["content"])

    async with http_session(port) as session:
        yield ask


@asynccontextmanager
async def plain(port: int) -> AsyncIterator[Ask]:
    async def ask(workload: Workload, text: str, sly_data: Json) -> str:
        body = {"messages": [*workload.history, ("user", text)], "sly_data": sly_data}
        async with session.post(f"/{workload.name}", json=body) as response:
            return await response.text()

    async with http_session(port) as session:
        yield ask
