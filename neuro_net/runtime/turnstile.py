"""Keeps a burst in order: first come, first served.

A graph step takes many rounds of the event loop. Turns that were let in together would each get a slice of
every round, and all would reach their models, and their clients, only when the last did.
"""

import asyncio
from collections import deque
from time import perf_counter

SECONDS_EACH = 0.004
"""Where other work makes the rounds slow, one still gets through in this time."""


class Turnstile:
    """Lets one task through in each round of the event loop. One that comes alone does not wait."""

    def __init__(self) -> None:
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._is_shut = False

    async def enter(self) -> None:
        if self._is_shut:
            self._waiting.append(place := asyncio.get_running_loop().create_future())
            await place
        else:
            self._shut()

    def _shut(self) -> None:
        self._is_shut = True
        asyncio.get_running_loop().call_soon(self._turn, perf_counter())

    def _turn(self, shut_at: float) -> None:
        self._is_shut = False
        if count := min(1 + int((perf_counter() - shut_at) / SECONDS_EACH), len(self._waiting)):
            self._shut()
        for _ in range(count):
            if not (place := self._waiting.popleft()).cancelled():
                place.set_result(None)
