"""Keeps the catalog up to date, and closes the networks that no turn can use any more."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection

from neuro_net.runtime.network import CompiledNetwork
from neuro_net.service.catalog import Catalog, errors_in
from neuro_net.service.stamps import stamps

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
SAVE_SECONDS = 0.1


class Reloader:
    def __init__(self, catalog: Catalog, finishing: Callable[[], Awaitable[None]]) -> None:
        """`finishing` waits for the turns that are running when it is called."""
        self.catalog = catalog
        self._finishing = finishing
        self._retiring: set[CompiledNetwork] = set()
        self._closers: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        await _welcome(self.catalog, None)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                if await self._is_saved():
                    await self._reload()
            except Exception:
                log.exception("the registry could not be reloaded")

    def retire(self, networks: Collection[CompiledNetwork]) -> None:
        """Close them once the turns that may still use them are over."""
        self._retiring.update(networks)
        task = asyncio.create_task(self._close_later(networks))
        self._closers.add(task)
        task.add_done_callback(self._closers.discard)

    async def aclose(self) -> None:
        for task in self._closers:
            task.cancel()
        await asyncio.gather(*self._closers, return_exceptions=True)
        for network in self._retiring | _networks(self.catalog):
            await network.aclose()

    async def _is_saved(self) -> bool:
        watched = self.catalog.watched()
        if (now := await asyncio.to_thread(stamps, watched)) == watched:
            return False
        await asyncio.sleep(SAVE_SECONDS)  # An editor may still be writing.
        return await asyncio.to_thread(stamps, watched) == now

    async def _reload(self) -> None:
        old = self.catalog
        self.catalog = await asyncio.to_thread(old.reloaded)
        try:
            await _welcome(self.catalog, old)
        finally:  # Only now, so that what both versions hold, such as an index, is never let go.
            self.retire(_networks(old) - _networks(self.catalog))

    async def _close_later(self, networks: Collection[CompiledNetwork]) -> None:
        await self._finishing()
        for network in networks:
            self._retiring.remove(network)
            await network.aclose()


def _networks(catalog: Catalog | None) -> set[CompiledNetwork]:
    return set(filter(None, catalog.networks.values())) if catalog else set()


async def _welcome(catalog: Catalog, old: Catalog | None) -> None:
    """Log what is new in this version of the registry, and start it."""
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
    for network in _networks(catalog) - _networks(old):
        await network.start()
