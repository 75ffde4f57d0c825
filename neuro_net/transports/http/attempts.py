"""A turn whose failure becomes a status, which must not invite a retry once a tool has begun."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable
from contextlib import aclosing
from dataclasses import replace
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request

from neuro_net.context import Caller
from neuro_net.errors import TurnError
from neuro_net.events import Error, Final, Progress, Token, Turn
from neuro_net.service import Service
from neuro_net.transports.http.failures import STATUSES

T = TypeVar("T")

FAILED_DEPENDENCY = 424


class Attempt:
    def __init__(self) -> None:
        self.is_running = self.called_tools = False

    async def outputs(
        self, service: Service, turn: Turn, caller: Caller
    ) -> AsyncGenerator[Token | Final, None]:
        """Yield the tokens and the Final, or raise a TurnError."""
        self.is_running = True
        try:
            async with aclosing(service.stream(replace(turn, activity=True), caller)) as events:
                async for event in events:
                    if isinstance(event, Token | Final):
                        yield event
                    elif isinstance(event, Error):
                        raise event.exception()
                    elif isinstance(event, Progress) and not self.called_tools:
                        self.called_tools = len(event.origin) > 1 or await _hides_tools(service, turn, caller)
        finally:
            self.is_running = False

    async def final(self, service: Service, turn: Turn, caller: Caller) -> Final:
        *_, last = [each async for each in self.outputs(service, replace(turn, tokens=False), caller)]
        assert isinstance(last, Final)
        return last

    def status(self, error: TurnError) -> int:
        status = STATUSES[error.code]
        is_retried = status in (409, 429) or status >= 500
        return FAILED_DEPENDENCY if is_retried and self.called_tools else status


async def _hides_tools(service: Service, turn: Turn, caller: Caller) -> bool:
    """Whether a turn that has begun may call tools with no event to show it."""
    try:
        streaming = (await service.spec(turn.network, caller)).front_man.streaming_config
    except TurnError:  # Decisions need not name their network, and a reload can remove it.
        return True
    return streaming is not None and not streaming.show_tool_to_user


async def while_connected(request: Request, work: Awaitable[T]) -> T:
    """Cancel the work if the client hangs up. The request's body must have been read."""

    async def watch() -> None:
        await request.receive()
        connected.reschedule(0)

    watcher = asyncio.create_task(watch())
    try:
        async with asyncio.timeout(None) as connected:
            return await work
    except TimeoutError:
        if connected.expired():
            raise ClientDisconnect from None
        raise
    finally:
        watcher.cancel()
