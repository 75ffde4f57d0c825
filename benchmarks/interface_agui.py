"""AG-UI. Each turn is a run on a thread of its own."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.interface_mcp import messages_in
from benchmarks.interfaces import Ask, http_session
from benchmarks.workloads import BenchmarkError, Workload
from neuro_net.events import Json


@asynccontextmanager
async def ag_ui(port: int) -> AsyncIterator[Ask]:
    async def ask(workload: Workload, text: str, sly_data: Json) -> str:
        said = enumerate([*workload.history, ("user", text)])
        body = {
            "threadId": secrets.token_hex(8),
            "runId": "run",
            "messages": [{"id": str(id), "role": role, "content": words} for id, (role, words) in said],
            "forwardedProps": {"sly_data": sly_data},
        }
        async with session.post(f"/v1/agents/{workload.name}/ag-ui", json=body) as response:
            *_, last = await messages_in(response)
        if "result" not in last:
            raise BenchmarkError(f"a turn ended with {last}")
        return str(last["result"]["text"])

    async with http_session(port) as session:
        yield ask
