"""One turn in flight: its task, and the events that wait for its client."""

import asyncio
import logging
import traceback
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextvars import copy_context
from functools import partial
from itertools import groupby

from neuro_net.config.settings import spell
from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError
from neuro_net.events import Error, Event, Final, Token, Turn
from neuro_net.runtime.run import Directory, Resources, Run
from neuro_net.runtime.untraced import untraced

log = logging.getLogger(__name__)

# How long a stopped turn's clean-up may keep its client waiting for the error.
CLEAN_UP_SECONDS = 3.0


class RunningTurn:
    def __init__(
        self,
        turn: Turn,
        caller: Caller,
        resources: Resources,
        directory: Directory,
        work: Callable[["RunningTurn"], Awaitable[Final]],
    ) -> None:
        self.run = Run(turn, caller, resources, directory, self._put)
        self._settings = resources.settings
        self._waiting: list[Event] = []
        self._not_tokens = 0
        self._arrived = asyncio.Event()
        self._ended = self._stopping = False
        self._context = copy_context()  # All that may log for the turn runs in it.
        self._context.run(self.run.watch.begin)
        self.task = asyncio.create_task(self._work(work), context=self._context)
        self.task.add_done_callback(self._finished, context=self._context)
        self._timer = self._set_deadline(turn.timeout)

    async def events(self) -> AsyncGenerator[Event, None]:
        while not self._ended or self._waiting:
            await self._arrived.wait()
            self._arrived.clear()
            batch, self._waiting, self._not_tokens = self._waiting, [], 0
            for event in joined(batch) if batch[1:] else batch:
                yield event

    def stop(self, code: Code, message: str) -> None:
        """Cancel the work. The client gets this error once the clean-up has run."""
        if self._ended or self._stopping:
            return
        self._stopping = True
        failure = self.run.fail(code, message)
        self.task.cancel()
        self._timer.cancel()
        self._timer = self.run.loop.call_later(CLEAN_UP_SECONDS, self._fail, failure, context=self._context)

    def settle(self) -> None:
        """The work is done. Nothing stops the turn now, so none that is stored is called cancelled."""
        self.run.check()
        self._stopping = True

    def divert(self, take: Callable[[Event], int]) -> None:
        """Send all but the closing events to `take`, which says how many it holds."""
        self.run.emit = partial(self._divert, take)

    def _set_deadline(self, asked: float | None) -> asyncio.TimerHandle:
        seconds, whose = self._settings.max_turn_seconds, f"the limit of {spell('max_turn_seconds')}"
        if asked is not None and asked < seconds:
            seconds, whose = asked, "its deadline"
        message = f"the turn took more than {seconds:.3g} s, {whose}"
        return self.run.loop.call_later(max(seconds, 0), self.stop, Code.TIMEOUT, message)

    async def _work(self, work: Callable[["RunningTurn"], Awaitable[Final]]) -> None:
        run = self.run
        try:
            await run.resources.starts.enter()
            with untraced():
                final = await work(self)
        except TurnError as error:
            self._fail(run.failure or error)
        except Exception as error:
            failure = TurnError(Code.INTERNAL, f"{type(error).__name__}: {error}")
            failure.__cause__ = error
            self._fail(run.failure or failure)
        else:
            self._end(final)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._timer.cancel()
        self.run.emit = _ignore  # Breaks a cycle, so that the turn's data is freed at once.
        if not self._ended:
            self._fail(self.run.fail(Code.INTERNAL, "a tool or middleware cancelled the turn"))

    def _fail(self, error: TurnError) -> None:
        if self._ended:
            return
        self.run.failure = error
        error.message = self.run.mask(error.message)
        _log(self.run.turn, error)
        self._end(Error.of(error))

    def _end(self, last: Final | Error) -> None:
        if not self._ended:
            self._ended = True
            self._waiting += ending(last)
            self._arrived.set()
            self.run.watch.end(last, self.run.usage)

    def _put(self, event: Event) -> None:
        if self._ended or self._stopping:
            return
        self._waiting.append(event)
        self._arrived.set()
        # Tokens are joined on their way out, and the size of a model's reply already bounds them.
        self._not_tokens += type(event) is not Token
        self._check_backlog(self._not_tokens)

    def _divert(self, take: Callable[[Event], int], event: Event) -> None:
        if not (self._ended or self._stopping):
            self._check_backlog(take(event))

    def _check_backlog(self, count: int) -> None:
        if count > (limit := self._settings.max_buffered_events):
            where = spell("max_buffered_events")
            self.stop(
                Code.OVERLOADED, f"more than {limit} events are waiting for the client, the limit of {where}"
            )


def _ignore(event: Event) -> None: ...


def ending(last: Final | Error) -> list[Event]:
    return [*last.approvals, last] if isinstance(last, Final) else [last]


def joined(events: list[Event]) -> list[Event]:
    """Make one frame of neighbouring tokens."""
    frames: list[Event] = []
    for origin, group in groupby(events, lambda each: each.origin if type(each) is Token else None):
        if origin is None:
            frames += group
        else:
            frames.append(Token(origin=origin, text="".join(each.text for each in group)))  # type: ignore[union-attr]
    return frames


def _log(turn: Turn, error: TurnError) -> None:
    """Frames only: a traceback's own text would hold the exception's, unmasked."""
    is_fault = error.code in (Code.INTERNAL, Code.MIDDLEWARE_ERROR) and error.__cause__ is not None
    frames = (
        traceback.format_tb(error.__cause__.__traceback__, limit=-6) if is_fault and error.__cause__ else []
    )
    level = logging.ERROR if is_fault else logging.DEBUG if error.code is Code.CANCELLED else logging.WARNING
    where = "".join(["\n", *frames]).rstrip()
    log.log(
        level, "turn on %r failed [%s %s]: %s%s", turn.network[:200], error.code, error.error_id, error, where
    )
