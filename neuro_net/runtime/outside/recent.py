"""Remembers what other servers said about their tools, so that few agents wait to be told."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from contextvars import Context
from time import monotonic
from typing import Generic, TypeVar

from neuro_net.runtime.tools.base import ToolFailure

T = TypeVar("T")

MAX_ENTRIES = 1024
PATIENCE_SECONDS = 10.0
"""How long agents wait for an attempt. It then goes on alone, since a first start may be slow."""
ATTEMPT_SECONDS = 60.0
RETRY_SECONDS = 2.0


class _Attempt(Generic[T]):
    def __init__(self, ask: Callable[[], Awaitable[T]], patience: float, keep_seconds: float) -> None:
        self.wait_until = monotonic() + patience
        self.expires = float("inf")
        self.hung = False
        # In a context of its own, so that it holds on to nothing of the turn that started it.
        self.task = asyncio.create_task(self._run(ask, keep_seconds), context=Context())

    async def _run(self, ask: Callable[[], Awaitable[T]], keep_seconds: float) -> T | str:
        try:
            async with asyncio.timeout(ATTEMPT_SECONDS):
                answer = await ask()
        except Exception as error:
            self.expires, self.hung = monotonic() + RETRY_SECONDS, monotonic() > self.wait_until
            return "it does not answer" if isinstance(error, TimeoutError) else str(error)
        self.expires = monotonic() + keep_seconds
        return answer


class Recent(Generic[T]):
    """Agents that ask at once share one attempt, and its failure is remembered too."""

    def __init__(self, keep_seconds: float) -> None:
        self._keep_seconds = keep_seconds
        self._attempts: OrderedDict[Hashable, _Attempt[T]] = OrderedDict()

    async def get(self, key: Hashable, ask: Callable[[], Awaitable[T]]) -> T:
        """Raises ToolFailure."""
        attempt = self._attempts.get(key)
        if attempt is None or attempt.expires < monotonic():
            patience = PATIENCE_SECONDS / (10 if attempt and attempt.hung else 1)
            attempt = self._attempts[key] = _Attempt(ask, patience, self._keep_seconds)
        self._attempts.move_to_end(key)
        if len(self._attempts) > MAX_ENTRIES:
            self._attempts.popitem(last=False)[1].task.cancel()
        if not attempt.task.done():
            await asyncio.wait([attempt.task], timeout=max(0, attempt.wait_until - monotonic()))
        if not attempt.task.done() or attempt.task.cancelled():
            raise ToolFailure("it does not answer")
        if isinstance(answer := attempt.task.result(), str):
            raise ToolFailure(answer)
        return answer

    async def aclose(self) -> None:
        tasks = [attempt.task for attempt in self._attempts.values()]
        self._attempts.clear()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
