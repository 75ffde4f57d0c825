"""Deletes what users' own LangGraph checkpointers keep of a conversation that is over."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import product

from neuro_net import jsonish
from neuro_net.errors import TurnError
from neuro_net.runtime.checkpoints import Thread
from neuro_net.runtime.network import CompiledNetwork
from neuro_net.service.catalog import Catalog
from neuro_net.service.sessions.records import Records
from neuro_net.stores.base import SERVER, Delete, Key, Put, every

log = logging.getLogger(__name__)

SWEEP_SECONDS = 3600.0
_KIND = "threads-due"


async def _delete_threads(conversation: str, networks: Iterable[CompiledNetwork]) -> bool:
    """Returns whether nothing is left that a later try could delete."""
    failures = set()
    for network in networks:
        for (agent, saver), prefix in product(network.savers, ("", network.prefix)):
            try:
                await Thread(saver, conversation, prefix + agent).delete()
            except Exception as error:
                failures.add((type(saver).__name__, type(error)))
    for name, kind in failures:
        log.error("%s.adelete_thread raised %s, so it still holds a conversation", name, kind.__name__)
    return all(kind is NotImplementedError for _, kind in failures)


class Checkpointers:
    """A session can expire unseen, and a deletion can fail. A record then says when to look again."""

    def __init__(self, records: Records, catalog: Callable[[], Catalog]) -> None:
        self._records = records
        self._store = records.store
        self._catalog = catalog
        self._known: tuple[Catalog | None, list[CompiledNetwork]] = None, []

    @property
    def _keepers(self) -> list[CompiledNetwork]:
        """Every network with a checkpointer, since code can call any."""
        if self._known[0] is not (catalog := self._catalog()):
            self._known = catalog, [each for each in catalog.networks.values() if each and each.savers]
        return self._known[1]

    async def look_again(self, session: Key, uid: str, due: float | None) -> None:
        if due is not None and self._keepers:
            await self._store.write(Put(Key(SERVER, _KIND, uid), jsonish.dumps([due, *session])))

    async def forget(self, session: Key, uid: str) -> None:
        """For a session that has been deleted."""
        if not self._keepers:
            return
        if await _delete_threads(uid, self._keepers):
            await self._store.write(Delete(Key(SERVER, _KIND, uid)))
        else:
            await self.look_again(session, uid, 0)

    async def forget_if_gone(self, session: Key, uid: str) -> None:
        with suppress(TurnError):  # The store has logged it.
            if self._keepers and not ((now := await self._records.read(session)) and now.head.uid == uid):
                await self.forget(session, uid)

    async def sweep_for_ever(self) -> None:
        while True:
            with suppress(TurnError):
                if self._keepers:
                    await self._sweep()
            await asyncio.sleep(SWEEP_SECONDS)

    async def _sweep(self) -> None:
        async for record in every(self._store, SERVER, _KIND):
            due, *session = jsonish.loads(record.value)
            if due <= time.time():
                await self.forget_if_gone(Key(*session), record.key.id)
