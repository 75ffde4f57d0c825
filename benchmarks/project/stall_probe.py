"""Watches the server's event loop from inside."""

import asyncio
from contextvars import Context
from time import perf_counter
from typing import Any

from neuro_net import CodedTool

TICK_SECONDS = 0.001
_watch: list[asyncio.Task[None]] = []
_late: list[float] = []


async def _tick() -> None:
    while True:
        due = perf_counter() + TICK_SECONDS
        await asyncio.sleep(TICK_SECONDS)
        _late.append(perf_counter() - due)


class Probe(CodedTool):
    """One call starts a timer. The next stops it, and returns the most seconds by which it was late."""

    async def async_invoke(self, args: dict[str, Any], sly_data: dict[str, Any]) -> str:
        if _watch:
            _watch.pop().cancel()
        else:
            _late.clear()
            _watch.append(asyncio.create_task(_tick(), context=Context()))
        return str(max(_late, default=0))
