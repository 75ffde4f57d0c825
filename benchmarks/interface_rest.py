"""Our own HTTP API, streamed as the gRPC interface is."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import orjson

from benchmarks.interfaces import Ask, http_session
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

    async with http_session(port) as session:
        yield ask
