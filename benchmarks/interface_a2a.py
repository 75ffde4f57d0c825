"""A2A, streaming. Each turn is a task in a context of its own."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.interface_mcp import messages_in
from benchmarks.interfaces import Ask, http_session
from benchmarks.workloads import BenchmarkError, Workload
from neuro_net.events import Json


@asynccontextmanager
async def a2a(port: int) -> AsyncIterator[Ask]:
    async def ask(workload: Workload, text: str, sly_data: Json) -> str:
        if workload.history:
            raise BenchmarkError(f"an A2A client cannot supply the history that '{workload.name}' needs")
        message: Json = {"messageId": secrets.token_hex(8), "role": "ROLE_USER", "parts": [{"text": text}]}
        params = {"message": message, "metadata": {"sly_data": sly_data}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": params}
        path = f"/v1/agents/{workload.name}/a2a"
        async with session.post(path, json=body, headers={"a2a-version": "1.0"}) as response:
            messages = await messages_in(response)
        answer = ""
        for each in messages:
            match each.get("result"):
                case {"artifactUpdate": {"artifact": {"parts": [{"text": piece}]}} as update}:
                    answer = answer + piece if update.get("append") else piece
                case {"statusUpdate": {"status": {"state": "TASK_STATE_COMPLETED"}}}:
                    return answer
        raise BenchmarkError(f"a turn ended with {messages[-1:]}")

    async with http_session(port) as session:
        yield ask
