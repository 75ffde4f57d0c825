"""Work that follows a turn, off the user's path."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

log = logging.getLogger(__name__)

MAX_JOBS = 10_000
MAX_SECONDS = 600.0


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def start(
        self,
        job: Callable[[], Awaitable[object]],
        explain: Callable[[Exception], str],
        seconds: float | None = MAX_SECONDS,
    ) -> None:
        """`explain` words a failure for the log, without its secrets."""
        if len(self._tasks) >= MAX_JOBS:
            log.error("a background job was dropped, since %d are running", MAX_JOBS)
            return
        task = asyncio.create_task(_run(job, explain, seconds))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def wait(self, seconds: float) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)

    async def drain(self, grace: float) -> None:
        await self.wait(grace)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


async def _run(
    job: Callable[[], Awaitable[object]], explain: Callable[[Exception], str], seconds: float | None
) -> None:
    try:
        async with asyncio.timeout(seconds):
            await job()
    except Exception as error:
        log.error("a background job failed: %s", explain(error))
