"""Runs users' synchronous code off the event loop, on a bounded number of threads."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from neuro_net.errors import Code, TurnError

Result = TypeVar("Result")

MAX_WRAPPERS = 2048


class Threads:
    def __init__(self, max_threads: int) -> None:
        self._workers = ThreadPoolExecutor(max_threads, "neuro-net")
        # A wrapper keeps its thread while the work inside it runs. In one pool with that work, or
        # in a queue behind each other, they could wait for ever.
        self._wrappers = ThreadPoolExecutor(MAX_WRAPPERS, "neuro-net-wrapper")
        self._wrapping = 0

    async def run(self, function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
        return await _start(self._workers, partial(function, *args, **kwargs))

    async def wrap(
        self, wrapper: Callable[..., Result], request: Any, handler: Callable[[Any], Awaitable[Any]]
    ) -> Result:
        """Run a synchronous `wrapper(request, handler)`, whose handler runs back in this task."""
        if self._wrapping >= MAX_WRAPPERS:
            message = f"more than {MAX_WRAPPERS} synchronous wrap hooks are running; use the async forms"
            raise TurnError(Code.OVERLOADED, message, retry_after=1)
        loop = asyncio.get_running_loop()
        asks: asyncio.Queue[tuple[Any, Future[Any]] | None] = asyncio.Queue()
        replies: list[Future[Any]] = []
        over = False

        def blocking_handler(request: Any) -> Any:
            replies.append(reply := Future[Any]())
            if over:
                raise asyncio.CancelledError
            loop.call_soon_threadsafe(asks.put_nowait, (request, reply))
            return reply.result()

        self._wrapping += 1
        work = _start(self._wrappers, partial(wrapper, request, blocking_handler))
        work.add_done_callback(lambda _: asks.put_nowait(None))
        try:
            while ask := await asks.get():
                try:
                    ask[1].set_result(await handler(ask[0]))
                except Exception as error:
                    ask[1].set_exception(error)
            return work.result()
        finally:
            self._wrapping -= 1
            over = True
            work.cancel()
            for reply in replies:
                if not reply.done():
                    reply.set_exception(asyncio.CancelledError())

    def close(self) -> None:
        for pool in (self._workers, self._wrappers):
            pool.shutdown(wait=False, cancel_futures=True)


def _start(pool: ThreadPoolExecutor, function: Callable[[], Result]) -> asyncio.Future[Result]:
    def guarded() -> Result:
        try:
            return function()
        except StopIteration as error:  # A future cannot carry this one, and would never finish.
            raise RuntimeError("raised StopIteration") from error

    return asyncio.get_running_loop().run_in_executor(pool, copy_context().run, guarded)
