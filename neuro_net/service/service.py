"""The one door to the networks. Transports only translate to and from it."""

import asyncio
import builtins
import secrets
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

from neuro_net.config.registry import Entry
from neuro_net.config.schema import NetworkSpec
from neuro_net.config.settings import Settings, spell
from neuro_net.context import ANONYMOUS, Caller
from neuro_net.descriptions import NetworkInfo, NodeInfo, Session, SessionPage
from neuro_net.errors import Code, Problem, TurnError
from neuro_net.events import Error, Event, Turn
from neuro_net.runtime.outside.hops import DEPTH_HEADER
from neuro_net.runtime.run import Resources
from neuro_net.runtime.threads import Threads
from neuro_net.service.access.gate import Gate, bearer
from neuro_net.service.catalog import Catalog, errors_in
from neuro_net.service.checking import check_turn
from neuro_net.service.describing import connectivity, describe
from neuro_net.service.directory import CallerDirectory
from neuro_net.service.firings import Firings
from neuro_net.service.key_check import KeyCheck
from neuro_net.service.leases import Leases
from neuro_net.service.recording import Recorder, Recordings
from neuro_net.service.reloading import Reloader
from neuro_net.service.reservations import Reservations
from neuro_net.service.running import CLEAN_UP_SECONDS, RunningTurn
from neuro_net.service.sessions.archive import Archive
from neuro_net.service.sessions.checkpointers import Checkpointers
from neuro_net.service.sessions.histories import Histories
from neuro_net.service.sessions.holding import Holds
from neuro_net.service.sessions.records import Records
from neuro_net.service.sessions.turns import Turns
from neuro_net.service.upkeep import store_for, sweep_for_ever
from neuro_net.telemetry.metrics import OVERLOADS
from neuro_net.telemetry.tracing import incoming

SETTLING_SECONDS = 30.0


class Service:
    def __init__(self, resources: Resources, catalog: Catalog) -> None:
        self.settings = resources.settings
        self.gate = Gate(resources.settings, resources.store)
        self.vault = resources.vault
        self._resources = resources
        self._forwarded = [*self.settings.forwarded_headers.replace(",", " ").split(), DEPTH_HEADER]
        self._turns: set[RunningTurn] = set()
        self._draining = False
        self._reloader = Reloader(catalog, self._finishing)
        self._reservations = Reservations(resources, self._reloader.retire)
        self._leases = Leases(resources.store)
        self.firings = Firings(resources.store, self._leases)
        self._recordings = Recordings(resources, self._leases)
        holds, histories = Holds(Records(resources), self._leases), Histories(resources.store)
        self._checkpointers = Checkpointers(holds.records, lambda: self._catalog)
        self._take = Turns(holds, histories, self._checkpointers).take
        self._archive = Archive(holds, histories, self._checkpointers)

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings, catalog: Catalog | None = None) -> AsyncIterator[Self]:
        """Load the registry, and keep it up to date. Raises ConfigError if there is none."""
        catalog = catalog or await asyncio.to_thread(Catalog.load, settings)
        project = catalog.project
        store, vault = await asyncio.to_thread(store_for, settings, catalog.registry)
        async with AsyncExitStack() as closing:
            threads = Threads(settings.max_threads)
            closing.callback(threads.close)
            for part in (store, project.models, project.outside):
                closing.push_async_callback(part.aclose)
            keys = KeyCheck(settings, store, vault)
            await store.check()
            await keys.join()
            service = cls(Resources(settings, project.models, threads, store, vault, project.root), catalog)
            closing.push_async_callback(service._reloader.aclose)
            closing.callback(service._reservations.close)
            closing.push_async_callback(service._leases.aclose)
            closing.push_async_callback(service.drain, 0)
            await service._reloader.start()
            chores = [sweep_for_ever(store), service._checkpointers.sweep_for_ever(), keys.keep()]
            chores += [service._reloader.watch()] if settings.reload else []
            closing.push_async_callback(_cancel, [asyncio.create_task(each) for each in chores])
            yield service

    @property
    def _catalog(self) -> Catalog:
        return self._reloader.catalog

    @property
    def problems(self) -> dict[str, tuple[Problem, ...]]:
        """Why each network that cannot run did not load."""
        return {
            name: errors_in(each.problems) for name, each in self._catalog.served.items() if not each.network
        }

    async def list(self, caller: Caller = ANONYMOUS) -> builtins.list[NetworkInfo]:
        return [describe(each) for each in self._directory(caller).listed().values()]

    async def load_problems(self, caller: Caller = ANONYMOUS) -> builtins.list[Problem]:
        """They can quote the files, so only an administrator gets them."""
        return self._catalog.all_problems() if caller.may("admin") else []

    async def authenticate(
        self, credential: str | None, address: str = "", headers: Mapping[str, str] | None = None
    ) -> Caller:
        """Say who holds a bearer credential, or raise TurnError."""
        return await self.gate.admit(credential, address, headers or {}, self._catalog.access.spec)

    async def caller_of(self, headers: Mapping[str, Any], address: str) -> Caller:
        """Say who sent a request with these headers, whose names are in lower case. Raises TurnError."""
        incoming.set(headers)
        forwarded = {
            name: value for name in self._forwarded if isinstance(value := headers.get(name.lower()), str)
        }
        if "request_id" in self._forwarded and "request_id" not in forwarded:
            forwarded["request_id"] = str(uuid.uuid4())
        return await self.authenticate(bearer(headers.get("authorization")), address, forwarded)

    @property
    def entries(self) -> builtins.list[Entry]:
        """How the manifest lists each network that can run."""
        return [each.entry for each in self._catalog.served.values() if each.network]

    async def spec(self, name: str, caller: Caller = ANONYMOUS) -> NetworkSpec:
        """For transports, which must not pass it on: it holds prompts and may hold keys."""
        return (await self._directory(caller).find(name)).spec

    async def describe(self, name: str, caller: Caller = ANONYMOUS) -> NetworkInfo:
        return describe(await self._directory(caller).find(name))

    async def connectivity(self, name: str, caller: Caller = ANONYMOUS) -> builtins.list[NodeInfo]:
        return [*connectivity(await self._directory(caller).find(name))]

    async def stream(self, turn: Turn, caller: Caller = ANONYMOUS) -> AsyncGenerator[Event, None]:
        """Yield the turn's events, ending in one Final or Error. Closing the stream cancels the work.

        A turn with a request id goes on instead, so that its client can come back.
        """
        try:
            if turn.request_id is None:
                check_turn(turn, self.settings.max_message_bytes)
                running = self._launch(turn, caller, None)
            else:
                await self.start(turn, caller)
        except TurnError as refusal:
            yield Error.of(refusal)
            return
        if turn.request_id is not None:
            async with aclosing(self.rejoin(turn.request_id, 0, caller)) as events:
                async for event in events:
                    yield event
            return
        try:
            async for event in running.events():
                yield event
        finally:
            running.stop(Code.CANCELLED, "the client hung up")

    async def start(self, turn: Turn, caller: Caller = ANONYMOUS) -> str:
        """Begin a turn without waiting for it, and return the request id with which to rejoin it."""
        check_turn(turn, self.settings.max_message_bytes)
        self._check_room()
        request_id = secrets.token_hex(16) if turn.request_id is None else turn.request_id
        turn = replace(turn, request_id=request_id)
        await self._recordings.start(turn, caller, partial(self._launch, turn, caller))
        return request_id

    async def rejoin(
        self, request_id: str, cursor: int | None = 0, caller: Caller = ANONYMOUS
    ) -> AsyncGenerator[Event, None]:
        """Yield a recorded turn's events after the cursor, and its Final or Error whatever the cursor."""
        try:
            async with aclosing(self._recordings.follow(request_id, cursor or 0, caller)) as events:
                async for event in events:
                    yield event
        except TurnError as error:
            yield Error.of(error)

    async def cancel(self, request_id: str, caller: Caller = ANONYMOUS) -> None:
        """Have a recorded turn stopped, in whichever process it runs. One that is unknown or over is left."""
        await self._recordings.cancel(request_id, caller)

    async def sessions(
        self, caller: Caller = ANONYMOUS, *, after: str | None = None, limit: int = 100
    ) -> SessionPage:
        return await self._archive.page(caller, after, limit)

    async def session(self, id: str, caller: Caller = ANONYMOUS) -> Session:
        return await self._archive.read(id, caller)

    async def delete_session(self, id: str, caller: Caller = ANONYMOUS) -> None:
        """Its running turn is cancelled, and its approvals and recorded turns go with it."""
        await self._archive.delete(id, caller)

    async def expire_sessions(self, older_than: float, caller: Caller = ANONYMOUS) -> int:
        """Delete the sessions that have been idle for that many seconds. Returns how many."""
        return await self._archive.expire(older_than, caller)

    async def drain(self, grace: float) -> None:
        """Refuse new turns, give running ones the grace, and cancel the rest."""
        self._draining, ends_at = True, time.monotonic() + grace
        await self._finishing(grace)
        for running in self._turns:
            running.stop(Code.UNAVAILABLE, "the server is shutting down")
        await self._finishing(CLEAN_UP_SECONDS + 0.1)
        if self._recordings.tasks:
            await asyncio.wait(self._recordings.tasks, timeout=1)
        await self._resources.background.drain(max(ends_at - time.monotonic(), 1))

    async def settle(self) -> None:
        """Wait for the work that follows turns, such as saving memories."""
        await self._resources.background.wait(SETTLING_SECONDS)

    def _directory(self, caller: Caller) -> CallerDirectory:
        return CallerDirectory(self._catalog, self._reservations, caller)

    def _launch(self, turn: Turn, caller: Caller, recorder: Recorder | None) -> RunningTurn:
        self._check_room()
        if tenant := self._catalog.access.spec.tenants.get(caller.tenant):
            caller = replace(caller, tenant_info=tenant.info)
        work = partial(self._take, recorder)
        running = RunningTurn(turn, caller, self._resources, self._directory(caller), work)
        self._turns.add(running)
        running.task.add_done_callback(lambda _: self._turns.discard(running))
        return running

    def _check_room(self) -> None:
        if self._draining:
            raise TurnError(Code.UNAVAILABLE, "the server is shutting down", retry_after=1)
        if len(self._turns) >= (limit := self.settings.max_turns):
            OVERLOADS.inc()
            message = f"{limit} turns are running, the limit of {spell('max_turns')}"
            raise TurnError(Code.OVERLOADED, message, retry_after=1)

    async def _finishing(self, seconds: float | None = None) -> None:
        if self._turns:
            await asyncio.wait([each.task for each in self._turns], timeout=seconds)


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
