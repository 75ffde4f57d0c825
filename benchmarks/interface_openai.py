"""OpenAI's Chat Completions API, streamed as the gRPC interface is."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
import orjson

from benchmarks.interfaces import Ask
from benchmarks.workloads import BenchmarkError, Workload
from neuro_net.events import Json


@asynccontextmanager
async def openai(port: int) -> AsyncIterator[Ask]:
    async def ask(workload: Workload, text: str, sly_data: Json) -> str:
        messages = [{"role": role, "content": said} for role, said in (*workload.history, ("user", text))]
        body = {"model": workload.name, "messages": messages, "sly_data": sly_data, "stream": True}
        async with session.post("/v1/chat/completions", json=body) as response:
            lines = (await response.read()).splitlines()
        *chunks, last = (line.removeprefix(b"data: ") for line in lines if line.startswith(b"data: "))
        if last != b"[DONE]":
            raise BenchmarkError(f"a turn ended with {last!r}")
        return "".join(orjson.loads(each)["choices"][0]["delta"].get("content", "") for each in chunks)

    unlimited = aiohttp.TCPConnector(limit=0)
    url = f"http://127.0.0.1:{port}"
    async with aiohttp.ClientSession(url, connector=unlimited, raise_for_status=True) as session:
        yield ask
