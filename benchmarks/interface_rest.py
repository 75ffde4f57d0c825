"""Our own HTTP API, streamed as the gRPC interface is."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
import orjson

from benchmarks.interfaces import Ask
from benchmarks.workloads import BenchmarkError, Workload
from neuro_net.events import Json


@asynccontextmanager
async def rest(port: int) -> AsyncIterator[Ask]:
    async def ask(workload: Workload, text: str, sly_data: Json) -> str:
        messages = [{"role": role, "text": said} for role, said in workload.history]
        body = {
            "text": text,
            "sly_data": sly_data,
            "chat_context": {"messages": messages} if messages else None,
        }
        async with session.post(f"/v1/agents/{workload.name}/stream", json=body) as response:
            last = orjson.loads((await response.read()).rstrip().splitlines()[-1].removeprefix(b"data: "))
        if last["type"] != "final":
            raise BenchmarkError(f"a turn ended with {last}")
        return str(last["text"])

    unlimited = aiohttp.TCPConnector(limit=0)
    url = f"http://127.0.0.1:{port}"
    async with aiohttp.ClientSession(url, connector=unlimited, raise_for_status=True) as session:
        yield ask
