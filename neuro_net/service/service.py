"""The one door to the networks. Transports only translate to and from it."""

import asyncio
import builtins
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Self

from neuro_net.config.registry import Entry
from neuro_net.config.schema import NetworkSpec
from neuro_net.config.settings import Settings, spell
from neuro_net.context import ANONYMOUS, Caller
from neuro_net.descriptions import NetworkInfo, NodeInfo
from neuro_net.errors import Code, Problem, TurnError
from neuro_net.events import Error, Event, Final, Turn
from neuro_net.runtime.network import CompiledNetwork
from neuro_net.runtime.run import Resources, Run
from neuro_net.runtime.threads import Threads
from neuro_net.runtime.turn import take_turn
from neuro_net.service.catalog import Catalog, errors_in
from neuro_net.service.describing import connectivity, describe
from neuro_net.service.directory import CallerDirectory
from neuro_net.service.reservations import Reservations
from neuro_net.service.running import CLEAN_UP_SECONDS, RunningTurn
from neuro_net.service.stamps import stamps
from neuro_net.stores import open_store
from neuro_net.stores.vault import Vault

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
SETTLE_SECONDS = 0.1
BACKGROUND_GRACE_SECONDS = 1.5


class Service:
    def __init__(self, resources: Resources, catalog: Catalog) -> None:
        self.settings = resources.settings
        self._resources = resources
        self._catalog = catalog
        self._turns: set[RunningTurn] = set()
        self._retiring: set[asyncio.Task[None]] = set()
        self._draining = False
        self._reservations = Reservations(resources)

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings, catalog: Catalog | None = None) -> AsyncIterator[Self]:
        """Load the registry, and keep it up to date. Raises ConfigError if there is none."""
        catalog = catalog or await asyncio.to_thread(Catalog.load, settings)
        root = catalog.project.root
        store, vault = open_store(settings.store, root), Vault(settings.secret_key, settings.store, root)
        resources = Resources(
            settings, catalog.project.models, Threads(settings.max_threads), store, vault, root
        )
        service = cls(resources, catalog)
        _announce(service._catalog, None)
        await _start(_networks(catalog))
        watcher = asyncio.create_task(service._watch())
        try:
            yield service
        finally:
            watcher.cancel()
            await service.drain(0)
            await asyncio.wait([watcher])
            for task in service._retiring:
                task.cancel()
            await asyncio.gather(*service._retiring, return_exceptions=True)
            await _close(_networks(service._catalog))
            await catalog.project.outside.aclose()
            await resources.models.aclose()
            await store.aclose()
            resources.threads.close()

    @property
    def problems(self) -> dict[str, tuple[Problem, ...]]:
        """Why each network that cannot run did not load."""
        return {
            name: errors_in(each.problems) for name, each in self._catalog.served.items() if not each.network
        }

    async def list(self) -> builtins.list[NetworkInfo]:
        return [
            describe(each.network)
            for each in self._catalog.served.values()
            if each.network and each.entry.public
        ]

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
        """Yield the turn's events, ending in one Final or Error. Closing the stream cancels the work."""
        if refusal := self._refusal(turn):
            yield Error.of(refusal)
            return
        running = RunningTurn(turn, caller, self._resources, self._directory(caller), _take_turn)
        self._turns.add(running)
        running.task.add_done_callback(lambda _: self._turns.discard(running))
        try:
            async for event in running.events():
                yield event
        finally:
            running.stop(Code.CANCELLED, "the client hung up")

    async def drain(self, grace: float) -> None:
        """Refuse new turns, give running ones the grace, and cancel the rest."""
        self._draining, ends_at = True, time.monotonic() + grace
        await _finishing(self._turns, grace)
        for running in self._turns:
            running.stop(Code.UNAVAILABLE, "the server is shutting down")
        await _finishing(self._turns, CLEAN_UP_SECONDS + 0.1)
        await self._resources.background.drain(max(ends_at - time.monotonic(), BACKGROUND_GRACE_SECONDS))

    def _directory(self, caller: Caller) -> CallerDirectory:
        return CallerDirectory(self._catalog, self._reservations, caller)

    def _refusal(self, turn: Turn) -> TurnError | None:
        if self._draining:
            return TurnError(Code.UNAVAILABLE, "the server is shutting down", retry_after=1)
        if len(self._turns) >= (limit := self.settings.max_turns):
            message = f"{limit} turns are running, the limit of {spell('max_turns')}"
            return TurnError(Code.OVERLOADED, message, retry_after=1)
        if not isinstance(turn.text, str) or not turn.text.strip():
            return TurnError(Code.INVALID_REQUEST, "text: the message is empty")
        if not isinstance(turn.sly_data, dict):
            return TurnError(Code.INVALID_REQUEST, "sly_data: it must be an object")
        return None

    async def _watch(self) -> None:
        while self.settings.reload:
            await asyncio.sleep(POLL_SECONDS)
            old = self._catalog
            watched = old.watched()
            if (now := await asyncio.to_thread(stamps, watched)) == watched:
                continue
            await asyncio.sleep(SETTLE_SECONDS)
            if await asyncio.to_thread(stamps, watched) != now:  # An editor is still writing.
                continue
            try:
                self._catalog = await asyncio.to_thread(old.reloaded)
            except Exception:
                log.exception("the registry could not be reloaded")
                continue
            _announce(self._catalog, old)
            await _start(_networks(self._catalog) - _networks(old))
            task = asyncio.create_task(self._retire(_networks(old) - _networks(self._catalog)))
            self._retiring.add(task)
            task.add_done_callback(self._retiring.discard)

    async def _retire(self, networks: set[CompiledNetwork]) -> None:
        """Close replaced networks once the turns that may still use them are over."""
        try:
            await _finishing(self._turns, None)
        finally:
            await _close(networks)


async def _take_turn(run: Run) -> Final:
    network = await run.directory.find(run.turn.network)
    return (await take_turn(network, run, run.turn.chat_context)).final


async def _finishing(turns: set[RunningTurn], seconds: float | None) -> None:
    if turns:
        await asyncio.wait([each.task for each in turns], timeout=seconds)


def _networks(catalog: Catalog) -> set[CompiledNetwork]:
    return {each.network for each in catalog.served.values() if each.network}


async def _start(networks: Iterable[CompiledNetwork]) -> None:
    for network in networks:
        await network.start()


async def _close(networks: Iterable[CompiledNetwork]) -> None:
    for network in networks:
        await network.aclose()


def _announce(catalog: Catalog, old: Catalog | None) -> None:
    """Log what is new in this version of the registry."""
    known = set(old.all_problems() if old else ())
    for problem in catalog.all_problems():
        if problem not in known:
            log.log(logging.WARNING if problem.warning else logging.ERROR, "%s", problem)
    for name, served in catalog.served.items():
        before = old.served.get(name) if old else None
        if errors_in(served.problems) and (before is None or before.problems != served.problems):
            outcome = "keeps its last good version" if served.network else "is not served"
            log.error("the network '%s' did not load, and %s", name, outcome)
        elif old and served.network is not (before and before.network):
            log.info("reloaded the network '%s'", name)
