"""Runs a blocking driver on a few threads: one hop for each operation, a deadline, and reconnection."""

import asyncio
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from neuro_net.errors import Code, ConfigError, TurnError
from neuro_net.stores import layout
from neuro_net.stores.base import Conflict, Delete, Key, Put, Record
from neuro_net.stores.layout import Page, Position, Step

logger = logging.getLogger(__name__)
T = TypeVar("T")

PATIENCE = 5.0
"""Seconds that a driver waits for a connection, a lock or an answer."""
DEADLINE = 10.0
"""Seconds for a whole operation, its wait for a thread included."""
SWEEP_BATCH = 200

FULL = "is full"
UNREACHABLE = "cannot be reached"
REFUSED = "refused the request"
SLOW = "did not answer in time"


class StoreError(Exception):
    """A driver failed. `condition` is fit for a client; the cause, which may name hosts, is for the log."""

    def __init__(self, condition: str, *, repeatable: bool = False, in_doubt: bool = False) -> None:
        """`repeatable`: a new connection may help. `in_doubt`: a write was sent, and went unanswered."""
        super().__init__(condition)
        self.condition = f"{condition}, so the last change may or may not be saved" if in_doubt else condition
        self.repeatable = repeatable and not in_doubt


class Link(Protocol):
    """One connection, used by one thread at a time. Every wait has a timeout. After an error it is closed."""

    def check(self) -> None: ...

    def get(self, key: Key, address: bytes) -> Record | None: ...

    def log(self, key: Key, address: bytes, start: int) -> list[bytes]: ...

    def write(self, steps: Sequence[Step], version: int) -> None: ...

    def browse(
        self, tenant: str, kind: str, owner: str | None, start: Position, count: int
    ) -> list[tuple[Position, Record]]: ...

    def sweep(self, count: int) -> int: ...

    def close(self) -> None: ...


class ThreadedStore:
    def __init__(
        self, system: str, connect: Callable[[bool], Link | None], readers: int, writers: int
    ) -> None:
        """`connect(writing)` returns None for a store that only a write would create."""
        self._system = system
        self._connect = connect
        # Apart, so that reads do not queue behind writes that wait for a disk or a lock.
        self._readers = ThreadPoolExecutor(readers, "neuro-net-store-read")
        self._writers = ThreadPoolExecutor(writers, "neuro-net-store-write")
        self._links: dict[int, Link] = {}
        """By thread."""
        self._closed = False

    async def check(self) -> None:
        await self._run(self._readers, lambda link: link.check(), starting=True)

    async def get(self, key: Key) -> Record | None:
        address = layout.digest(*key)
        return await self._run(self._readers, lambda link: link.get(key, address))

    async def log(self, key: Key, start: int = 0) -> list[bytes]:
        address, start = layout.digest(*key), min(max(start, 0), 2**31 - 1)
        return await self._run(self._readers, lambda link: link.log(key, address, start)) or []

    async def write(self, *changes: Put | Delete) -> int:
        steps, version = layout.plan(changes)
        if steps:
            await self._run(self._writers, lambda link: link.write(steps, version), writing=True)
        return version

    async def list(
        self, tenant: str, kind: str, *, owner: str | None = None, after: str | None = None, limit: int = 100
    ) -> Page:
        start = layout.start_of_page(after, limit)
        layout.shelf(tenant, kind, owner)  # Refuses long names, also where there is no store yet.
        found = await self._run(
            self._readers, lambda link: link.browse(tenant, kind, owner, start, limit + 1)
        )
        return layout.page(found or (), limit)

    async def sweep(self) -> int:
        # In batches, so that turns can write in between.
        total = 0
        while removed := await self._run(self._writers, lambda link: link.sweep(SWEEP_BATCH)):
            total += removed
            if removed < SWEEP_BATCH:
                break
        return total

    async def aclose(self) -> None:
        if not self._closed:
            self._closed = True
            await asyncio.to_thread(self._close)

    def _close(self) -> None:
        self._writers.shutdown()
        self._readers.shutdown()
        while self._links:
            self._links.popitem()[1].close()

    async def _run(
        self,
        threads: ThreadPoolExecutor,
        work: Callable[[Link], T],
        writing: bool = False,
        starting: bool = False,
    ) -> T | None:
        if self._closed:
            raise TurnError(Code.UNAVAILABLE, f"The {self._system} store is closed.")
        job = threads.submit(self._work, work, writing)
        deadline = asyncio.get_running_loop().time() + DEADLINE
        try:
            await _wait(job, deadline)
        except asyncio.CancelledError:
            # A write that has begun must not land after whatever its caller does next.
            if not job.cancel() and writing:
                await _wait(job, deadline)
            raise
        try:
            if job.cancel() or not job.done():
                raise StoreError(SLOW, in_doubt=writing and not job.cancelled())
            return job.result()
        except (StoreError, OSError) as error:
            raise self._unavailable(error, starting) from error
        except ConfigError as error:
            if starting:
                raise
            raise TurnError(Code.UNAVAILABLE, str(error)) from error

    def _work(self, work: Callable[[Link], T], writing: bool) -> T | None:
        thread = threading.get_ident()
        while True:
            reused = self._links.get(thread)
            link = reused or self._connect(writing)
            if link is None:
                return None
            self._links[thread] = link
            try:
                return work(link)
            except Conflict:
                raise
            except Exception as error:
                self._links.pop(thread).close()
                if not (reused and isinstance(error, StoreError) and error.repeatable):
                    raise

    def _unavailable(self, error: StoreError | OSError, starting: bool) -> TurnError:
        if isinstance(error, StoreError):
            condition, cause = error.condition, error.__cause__
        else:
            condition, cause = f"cannot use its folder ({error.strerror})", error
        message = f"The {self._system} store {condition}"
        # Further lines may quote the values of a row.
        detailed = f"{message}: {str(cause).strip().partition(chr(10))[0]}" if cause else f"{message}."
        if starting:
            return TurnError(Code.UNAVAILABLE, detailed)
        failure = TurnError(Code.UNAVAILABLE, f"{message}.")
        logger.error("%s (error %s)", detailed, failure.error_id)
        return failure


async def _wait(job: Future[Any], deadline: float) -> None:
    """Return when the job is done or the deadline has passed. Cheaper than wrap_future under a timeout."""
    loop = asyncio.get_running_loop()
    waiter = loop.create_future()

    def wake() -> None:
        if not waiter.done():
            waiter.set_result(None)

    def wake_from_thread(_: object) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(wake)

    job.add_done_callback(wake_from_thread)
    timer = loop.call_at(deadline, wake)
    try:
        await waiter
    finally:
        timer.cancel()
