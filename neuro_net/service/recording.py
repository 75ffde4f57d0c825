"""Turns with a request id. Each runs once, whoever listens, and its events are read from the store."""

import asyncio
import hashlib
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, get_args

from pydantic import TypeAdapter

from neuro_net import jsonish
from neuro_net.config.settings import spell
from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError
from neuro_net.events import Error, Event, Final, Token, Turn
from neuro_net.runtime.run import Resources
from neuro_net.service.leases import Leases, Ticket
from neuro_net.service.naming import id_in, own_key
from neuro_net.service.running import RunningTurn, ending, joined
from neuro_net.service.signals import Signals
from neuro_net.stores.base import ABSENT, Conflict, Delete, Key, Put, Record

KEPT_SECONDS = 24 * 3600.0
FLUSH_SECONDS = 0.05
_EVENTS = {kind.type: kind for kind in get_args(Event)}
_INTERRUPTED = "the turn was interrupted before it ended; tools that it had called may have run"


@dataclass(frozen=True, slots=True)
class _Request:
    """The record's value. Its log has one entry for each event, so a cursor is a place in the log."""

    fingerprint: str
    ticket: Ticket
    ended: bool = False
    refused: bool = False
    """It ended before any work began, so a retry may run."""


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


class Recordings:
    def __init__(self, resources: Resources, leases: Leases) -> None:
        self.resources = resources
        self.signals = Signals()
        self.tasks: set[asyncio.Task[None]] = set()
        self._leases = leases
        self._followers = 0

    async def start(self, turn: Turn, caller: Caller, launch: Callable[["Recorder"], RunningTurn]) -> None:
        """Return once the request is on record. It is launched unless it was there already."""
        key = own_key(caller, "request", turn.request_id)  # type: ignore[arg-type]
        claimed: asyncio.Future[Exception | None] = asyncio.get_running_loop().create_future()
        # In a task of its own, so that a client who hangs up leaves no request claimed and not run.
        task = asyncio.create_task(self._record(key, _fingerprint(turn), launch, claimed))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        if failure := await asyncio.shield(claimed):
            raise failure

    async def follow(self, request_id: str, cursor: int, caller: Caller) -> AsyncGenerator[Event, None]:
        """Yield the events after the cursor, and always the last one. Raises TurnError."""
        key = own_key(caller, "request", request_id)
        if not isinstance(cursor, int) or cursor < 0:
            raise TurnError(Code.INVALID_REQUEST, "cursor: it must be 0, or the cursor of an event")
        if self._followers >= (limit := self.resources.settings.max_turns):
            message = f"{limit} clients are following turns, the limit of {spell('max_turns')}"
            raise TurnError(Code.OVERLOADED, message, retry_after=1)
        self._followers += 1
        try:
            watch = self.signals.watch(key)
            while True:
                record, request = await self._settled(key)
                cursor = min(cursor, record.log_length - request.ended)
                entries = await self.resources.store.log(key, cursor) if cursor < record.log_length else []
                for entry in entries[: record.log_length - cursor]:
                    cursor += 1
                    yield replace(await self._event(key, entry), cursor=cursor)
                if request.ended and entries:
                    return
                await watch.wait(news=bool(entries))
        finally:
            self._followers -= 1

    async def cancel(self, request_id: str, caller: Caller) -> None:
        store, key = self.resources.store, own_key(caller, "request", request_id)
        if (record := await store.get(key)) and not (request := await self.request_in(record)).ended:
            await store.write(self._leases.stop_order(key.tenant, request.ticket, "the client cancelled it"))
            await self._leases.obey(key.tenant)

    async def _record(
        self,
        key: Key,
        fingerprint: str,
        launch: Callable[["Recorder"], RunningTurn],
        claimed: asyncio.Future[Exception | None],
    ) -> None:
        recorder = None

        def stop(code: Code, message: str) -> None:
            if recorder and recorder.running:
                recorder.running.stop(code, message)

        with self._leases.ticket(key.tenant, stop) as ticket:
            try:
                recorder = await self._claim(key, _Request(fingerprint, ticket))
            except Exception as error:
                claimed.set_result(error)
                return
            claimed.set_result(None)
            if recorder:
                await recorder.record(launch)
        self.signals.send(key)

    async def _claim(self, key: Key, request: _Request) -> "Recorder | None":
        store = self.resources.store
        while True:
            with suppress(Conflict):
                version = await store.write(await self.put(key, request, ABSENT))
                return Recorder(self, key, request, version)
            if (record := await store.get(key)) is None:
                continue
            earlier = await self.request_in(record)
            if not earlier.refused:
                if earlier.fingerprint != request.fingerprint:
                    raise TurnError(Code.INVALID_REQUEST, "request_id: it was used for another request")
                return None
            with suppress(Conflict):
                await store.write(Delete(key, record.version))

    async def _settled(self, key: Key) -> tuple[Record, _Request]:
        """Read a request. One whose turn has died gets its end, so that all who ask hear the same."""
        store = self.resources.store
        while record := await store.get(key):
            request = await self.request_in(record)
            if request.ended or await self._leases.is_alive(key.tenant, request.ticket):
                return record, request
            last = Error.of(TurnError(Code.INTERRUPTED, _INTERRUPTED))
            with suppress(Conflict):
                ended = replace(request, ended=True)
                await store.write(await self.put(key, ended, record.version, record.owner, [last]))
        raise TurnError(Code.NOT_FOUND, f"there is no request '{id_in(key)}'")

    async def put(
        self, key: Key, request: _Request, version: int, session: str = "", events: Sequence[Event] = ()
    ) -> Put:
        seal = self.resources.vault.seal
        try:
            entries = [await seal(jsonish.dumps([each.type, each]), key) for each in events]
        except ValueError:
            reason = "it contains itself, or is nested too deeply"
            raise TurnError(Code.INTERNAL, f"an event cannot be recorded: {reason}") from None
        expires_at = (
            time.time() + KEPT_SECONDS + (0 if request.ended else self.resources.settings.max_turn_seconds)
        )
        return Put(key, await seal(jsonish.dumps(request), key), version, session, expires_at, entries)

    async def request_in(self, record: Record) -> _Request:
        value = await self.resources.vault.open(record.value, record.key)
        return _adapter(_Request).validate_python(jsonish.loads(value))  # type: ignore[no-any-return]

    async def _event(self, key: Key, entry: bytes) -> Event:
        kind, fields = jsonish.loads(await self.resources.vault.open(entry, key))
        try:
            return _adapter(_EVENTS[kind]).validate_python(fields)  # type: ignore[no-any-return]
        except (KeyError, ValueError):  # Tools and middleware fill events with what they like.
            raise TurnError(Code.INTERNAL, f"a {kind} event has a field of the wrong type") from None


class Recorder:
    """Writes one turn's events."""

    def __init__(self, recordings: Recordings, key: Key, request: _Request, version: int) -> None:
        self.session = ""
        """The name of the session with which the record is deleted."""
        self.worked = False
        self.running: RunningTurn | None = None
        self._recordings = recordings
        self._key = key
        self._request = request
        self._version = version
        self._count = self._backlog = 0
        self._unsaved: list[Event] = []
        self._batch: list[Event] = []
        """Unsaved too, but no longer joined with later tokens: a failed write may have saved them."""
        self._arrived = asyncio.Event()
        self._writing = asyncio.Lock()

    async def record(self, launch: Callable[["Recorder"], RunningTurn]) -> None:
        try:
            self.running = running = launch(self)
        except TurnError as refusal:
            await self._end(Error.of(refusal))
            return
        running.divert(self._add)
        flusher = asyncio.create_task(self._flush(running))
        try:
            *_, last = [each async for each in running.events()]
            if isinstance(last, Error):
                await self._end(last)
        finally:
            self.running = None  # Breaks a cycle, so that the turn's data is freed at once.
            flusher.cancel()
            await asyncio.wait([flusher])

    async def write(self, last: Final | Error | None, *changes: Put | Delete) -> int:
        """Save the waiting events, with the turn's end and other changes: all or none."""
        recordings, store = self._recordings, self._recordings.resources.store
        async with self._writing:
            if self._request.ended:
                return self._version
            refused = isinstance(last, Error) and not self.worked
            request = replace(self._request, ended=last is not None, refused=refused)
            self._batch, self._unsaved = self._batch + joined(self._unsaved), []
            events = [*self._batch, *(ending(last) if last else ())]
            put = await recordings.put(self._key, request, self._version, self.session, events)
            try:
                self._version = await store.write(*changes, put)
            except Conflict:
                await self._catch_up()
                raise
            self._request, self._count, self._batch = request, self._count + len(events), []
            self._backlog = sum(type(each) is not Token for each in self._unsaved)
        recordings.signals.send(self._key)
        return self._version

    async def finish(self, last: Final | Error) -> None:
        while True:
            with suppress(Conflict):
                await self.write(last)
                return

    async def _catch_up(self) -> None:
        """A write that seemed to fail may have been made, or the turn may have been given up for dead."""
        record = await self._recordings.resources.store.get(self._key)
        request = record and await self._recordings.request_in(record)
        if not record or request != self._request:
            raise TurnError(Code.INTERRUPTED, _INTERRUPTED)
        del self._batch[: record.log_length - self._count]
        self._version, self._count = record.version, record.log_length

    def _add(self, event: Event) -> int:
        self._unsaved.append(event)
        self._backlog += type(event) is not Token
        self._arrived.set()
        return self._backlog

    async def _flush(self, running: RunningTurn) -> None:
        while await self._arrived.wait():
            self._arrived.clear()
            try:
                await self.write(None)
            except Conflict:
                self._arrived.set()
            except TurnError as error:
                if error.code is not Code.UNAVAILABLE:
                    self._batch = []
                    running.stop(error.code, error.message)
                    return
                self._arrived.set()
                await asyncio.sleep(1)
            await asyncio.sleep(FLUSH_SECONDS)

    async def _end(self, error: Error) -> None:
        """If the store cannot take this, the request counts as interrupted."""
        for _ in range(2):
            try:
                await self.finish(error)
                return
            except TurnError:
                self._batch = []  # They may be what it cannot take.


def _fingerprint(turn: Turn) -> str:
    """Without sly_data, in which a retry may bring a fresh token."""
    files = [hashlib.sha256(each.data).hexdigest() for each in turn.attachments]
    asked = ascii((turn.network, turn.text, turn.session_id, [*turn.decisions], *files))
    return hashlib.sha256(asked.encode()).hexdigest()
