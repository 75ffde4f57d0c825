"""What a local Network and a remote Client share: the options of a turn, and waiting for its answer."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import TypedDict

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
