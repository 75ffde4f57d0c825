"""Stops the retry that OpenAI's clients send by themselves after a time-out or a lost connection."""

from starlette.requests import Request

from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError
from neuro_net.events import Turn
from neuro_net.transports.rest.attempts import Attempt

REMEMBERED = 10_000


class Repeats:
    """Remembers the latest attempt at each message, since the server cannot know that its reply arrived."""

    def __init__(self) -> None:
        self._attempts: dict[int, Attempt] = {}

    def admit(self, request: Request, turn: Turn, caller: Caller, attempt: Attempt) -> None:
        asked = (turn.network, turn.text, turn.session_id, *(each.id for each in turn.decisions))
        key = hash((caller.tenant, caller.subject, asked))
        is_retry = request.headers.get("x-stainless-retry-count", "0") != "0"
        if is_retry and (earlier := self._attempts.get(key)) and earlier.called_tools:
            message = "this is an automatic retry, and tools may have run in the attempt before it"
            raise TurnError(Code.INVALID_REQUEST, message)
        self._attempts.pop(key, None)
        self._attempts[key] = attempt
        if len(self._attempts) > REMEMBERED:
            del self._attempts[next(iter(self._attempts))]
