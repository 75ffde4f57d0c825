"""Waits for a record to change: told at once of this process's writes, and polling for other processes'."""

import asyncio
from contextlib import suppress
from weakref import WeakValueDictionary

from neuro_net.stores.base import Key

FIRST_POLL_SECONDS = 0.05
LAST_POLL_SECONDS = 0.5


class Topic:
    def __init__(self) -> None:
        self.changed = asyncio.Event()
        self.line = asyncio.Lock()
        """Keeps this process's writers in their order of arrival."""


class Watch:
    """Make it before reading the record, so that no change is missed."""

    def __init__(self, topic: Topic) -> None:
        self.topic = topic
        self._changed = topic.changed
        self._seconds = FIRST_POLL_SECONDS

    async def wait(self, *, news: bool) -> None:
        """`news` says whether the last read found any. Without, polling slows down."""
        self._seconds = FIRST_POLL_SECONDS if news else min(self._seconds * 1.3, LAST_POLL_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(self._seconds):
                await self._changed.wait()
        self._changed = self.topic.changed


class Signals:
    def __init__(self) -> None:
        self._topics: WeakValueDictionary[Key, Topic] = WeakValueDictionary()

    def watch(self, key: Key) -> Watch:
        return Watch(self._topics.get(key) or self._topics.setdefault(key, Topic()))

    def send(self, key: Key) -> None:
        if topic := self._topics.get(key):
            topic.changed.set()
            topic.changed = asyncio.Event()
