"""A store that lasts as long as its process."""

import time
from itertools import islice
from typing import NamedTuple

from neuro_net.stores import layout
from neuro_net.stores.base import ABSENT, Delete, Key, Put, Record
from neuro_net.stores.layout import Page, Position


class _Entry(NamedTuple):
    position: Position
    record: Record
    log: list[bytes]


class MemoryStore:
    def __init__(self) -> None:
        self._entries: dict[bytes, _Entry] = {}
        self._shelves: dict[bytes, dict[bytes, _Entry]] = {}
        """Each in the order of writing."""

    async def check(self) -> None:
        pass

    async def get(self, key: Key) -> Record | None:
        entry = self._live(layout.digest(*key))
        return entry.record if entry else None

    async def log(self, key: Key, start: int = 0) -> list[bytes]:
        entry = self._live(layout.digest(*key))
        return entry.log[max(start, 0) :] if entry else []

    async def write(self, *changes: Put | Delete) -> int:
        steps, version = layout.plan(changes)
        before = [self._live(position.address) for _, position in steps]
        for change, old in zip(changes, before, strict=True):
            if change.expect not in (None, old.record.version if old else ABSENT):
                raise layout.conflict(change.key)
        for (change, position), old in zip(steps, before, strict=True):
            self._remove(position.address)
            if isinstance(change, Put):
                log = old.log if old else []
                log.extend(change.append)
                written = position.stamp / 1e6
                record = Record(
                    change.key, change.value, version, change.owner, written, change.expires_at, len(log)
                )
                entry = self._entries[position.address] = _Entry(position, record, log)
                for shelf in _shelves(record):
                    self._shelves.setdefault(shelf, {})[position.address] = entry
        return version

    async def list(
        self, tenant: str, kind: str, *, owner: str | None = None, after: str | None = None, limit: int = 100
    ) -> Page:
        start, now = layout.start_of_page(after, limit), time.time()
        found = (
            (position, record)
            for position, record, _ in reversed(
                self._shelves.get(layout.shelf(tenant, kind, owner), {}).values()
            )
            if position < start and layout.is_live(record.expires_at, now)
        )
        return layout.page(tuple(islice(found, limit + 1)), limit)

    async def sweep(self) -> int:
        now = time.time()
        expired = [
            at for at, entry in self._entries.items() if not layout.is_live(entry.record.expires_at, now)
        ]
        for address in expired:
            self._remove(address)
        return len(expired)

    async def aclose(self) -> None:
        pass

    def _live(self, address: bytes) -> _Entry | None:
        entry = self._entries.get(address)
        return entry if entry and layout.is_live(entry.record.expires_at, time.time()) else None

    def _remove(self, address: bytes) -> None:
        if entry := self._entries.pop(address, None):
            for shelf in _shelves(entry.record):
                del self._shelves[shelf][address]
                if not self._shelves[shelf]:
                    del self._shelves[shelf]


def _shelves(record: Record) -> tuple[bytes, bytes]:
    tenant, kind, _ = record.key
    return layout.shelf(tenant, kind), layout.shelf(tenant, kind, record.owner)
