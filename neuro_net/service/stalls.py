"""Lets go of a client that has stopped reading, whose events would otherwise be held for ever."""

import asyncio
from collections.abc import Awaitable

from neuro_net.errors import Code, TurnError

STALL_SECONDS = 300.0


class StallError(TurnError):
    pass


async def delivered(write: Awaitable[None]) -> None:
    """Wait for a write to a client, or raise StallError."""
    try:
        async with asyncio.timeout(STALL_SECONDS):
            await write
    except TimeoutError:
        message = f"the client left an event unread for {STALL_SECONDS:g} s, which is the limit"
        raise StallError(Code.OVERLOADED, message) from None
