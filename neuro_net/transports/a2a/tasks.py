"""A task is a row of recorded turns: one for its message, and one for each answer to its approvals.

Its id holds its context, and its turns' request ids follow from its id. So nothing else is stored.
"""

import asyncio
import sys
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace

from a2a.utils.errors import TaskNotFoundError

from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError
from neuro_net.events import Error, Event, Final, Turn
from neuro_net.service import Service
from neuro_net.transports.common import digest, sendable
from neuro_net.transports.http.failures import is_refusal

RUNNING_AFTER_SECONDS = 1.0
"""A turn whose end has not been read by then is taken to be running."""


@dataclass(frozen=True, slots=True)
class Task:
    service: Service
    caller: Caller
    network: str
    id: str
    step: int = 0
    """Which of its turns is meant."""

    @property
    def context_id(self) -> str:
        return self.id.partition(".")[2]

    @property
    def next(self) -> "Task":
        return replace(self, step=self.step + 1)

    @property
    def _request_id(self) -> str:
        return f"a2a-{digest(self.network, self.id, self.step)}"

    async def start(self, turn: Turn) -> None:
        turn = replace(turn, network=self.network, session_id=self.context_id, request_id=self._request_id)
        await self.service.start(turn, self.caller)

    def events(self, cursor: int = 0) -> AsyncGenerator[Event, None]:
        events = self.service.rejoin(self._request_id, cursor, self.caller)
        return sendable(events, self.service.settings.max_message_bytes)

    async def end(self) -> Final | Error:
        async with aclosing(self.events(sys.maxsize)) as events:
            async for event in events:
                last = event
        if not isinstance(last, Final | Error):
            raise TurnError(Code.INTERNAL, "the turn's record has no end")
        return last

    async def latest(self, *, cancel: bool = False) -> tuple["Task", Final | Error | None]:
        """Its last turn, with that turn's end unless it is running. Raises TaskNotFoundError or TurnError."""
        if cancel:
            await self.service.cancel(self._request_id, self.caller)
        end = await self._end_so_far()
        if isinstance(end, Error) and is_refusal(end):
            raise TaskNotFoundError
        if not (isinstance(end, Final) and end.approvals):
            return self, end
        # Asked first, since an answer that comes in between has its record before the approvals go.
        waiting = {each.id for each in (await self.service.session(self.context_id, self.caller)).approvals}
        with suppress(TaskNotFoundError):
            return await self.next.latest(cancel=cancel)
        if approvals := tuple(each for each in end.approvals if each.id in waiting):
            return self, replace(end, approvals=approvals)
        message = "its approvals were answered elsewhere, or rejected by a new message"
        return self, Error.of(TurnError(Code.CANCELLED, message))

    async def _end_so_far(self) -> Final | Error | None:
        try:
            async with asyncio.timeout(RUNNING_AFTER_SECONDS):
                end = await self.end()
        except TimeoutError:
            return None
        if isinstance(end, Error) and end.cursor is None and end.code in (Code.OVERLOADED, Code.UNAVAILABLE):
            raise end.exception()  # The record could not be read, which says nothing of the turn.
        return end
