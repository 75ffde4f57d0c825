"""OpenAI's Chat Completions API, streamed as the gRPC interface is."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import orjson

from benchmarks.interfaces import Ask, http_session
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

    async with http_session(port) as session:
        yield ask
