"""Stops the retry that OpenAI's clients send by themselves after a time-out or a lost connection."""

from starlette.requests import Request

from neuro_net import jsonish
from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError
from neuro_net.transports.http.attempts import Attempt
from neuro_net.transports.openai.requests import CompletionRequest

REMEMBERED = 10_000


class Repeats:
    """Remembers the latest attempt at each request, since the server cannot know that its reply arrived."""

    def __init__(self) -> None:
        self._attempts: dict[int, Attempt] = {}

    def admit(self, request: Request, body: CompletionRequest, caller: Caller) -> Attempt:
        # All of the body, since behind one key many people's conversations end in the same words.
        key = hash((caller.tenant, caller.subject, jsonish.dumps(body)))
        if request.headers.get("x-stainless-retry-count", "0") != "0":
            # One that is unknown here may have gone to another replica, or to this one before a restart.
            earlier = self._attempts.get(key)
            if earlier is None or earlier.is_running or earlier.called_tools:
                message = "this is an automatic retry, and tools may have run in the attempt before it"
                raise TurnError(Code.INVALID_REQUEST, message)
        self._attempts.pop(key, None)
        attempt = self._attempts[key] = Attempt()
        if len(self._attempts) > REMEMBERED:
            del self._attempts[next(iter(self._attempts))]
        return attempt
