"""The chat methods that a local Network and a remote Client share."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import TypedDict, Unpack

from neuro_net.events import Attachment, Decision, Error, Event, Final, Json, Overlap, Turn


class TurnOptions(TypedDict, total=False):
    """The optional fields of a Turn."""

    sly_data: Json | None
    chat_context: Json | None
    trace: bool
    activity: bool
    timeout: float | None
    session_id: str | None
    decisions: Sequence[Decision]
    request_id: str | None
    overlap: Overlap | None
    attachments: Sequence[Attachment]


def make_turn(network: str, text: str, options: TurnOptions, *, tokens: bool) -> Turn:
    given: Json = {name: value for name, value in options.items() if value is not None}
    return Turn(network, text, tokens=tokens, **given)


async def final_of(events: AsyncGenerator[Event, None]) -> Final:
    """Read a turn to its end, and raise its Error as a TurnError."""
    async with aclosing(events):
        async for event in events:
            last = event
    if isinstance(last, Error):
        raise last.exception()
    assert isinstance(last, Final)
    return last


class Chatting(ABC):
    @abstractmethod
    def run(self, turn: Turn) -> AsyncGenerator[Event, None]:
        """Yield the turn's events, ending in a Final or an Error. Closing the stream cancels the turn."""

    def stream(self, network: str, text: str, **options: Unpack[TurnOptions]) -> AsyncGenerator[Event, None]:
        """Send one message and yield events, ending in a Final or an Error."""
        return self.run(make_turn(network, text, options, tokens=True))

    async def chat(self, network: str, text: str, **options: Unpack[TurnOptions]) -> Final:
        """Send one message and return the answer, or raise TurnError."""
        return await final_of(self.run(make_turn(network, text, options, tokens=False)))

    async def decide(self, /, *answers: Decision, **options: Unpack[TurnOptions]) -> Final:
        """Answer approvals of one paused turn, and return what it comes to, or raise TurnError."""
        options["decisions"] = answers
        return await self.chat("", "", **options)
