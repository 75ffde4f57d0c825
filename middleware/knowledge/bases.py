"""The two kinds of knowledge base: documents that are indexed here, and a LangChain retriever."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from langchain_core.retrievers import BaseRetriever

from neuro_net.context import ProgressReporter
from neuro_net.events import Json

from ..retrieval import Passage
from ..retrieval.index import MAX_QUERY
from .indexer import REPORT_SECONDS, Indexer, StoppedError

log = logging.getLogger(__name__)

POLL_SECONDS = 2.0
_MAX_PAUSE_SECONDS = 60.0
_NAMED_FILES = 10


class Found(NamedTuple):
    passages: list[Passage]
    caveat: str = ""
    """What the model should know of a search that could not see everything."""


class Documents:
    """Kept up to date by a thread of its own, for as long as any agent holds it."""

    def __init__(self, name: str, indexer: Indexer) -> None:
        self._name = name
        self._indexer = indexer
        self._holders: set[object] = set()
        self._thread: threading.Thread | None = None
        self._ready = False
        self._failure: BaseException | None = None
        self._turns = threading.Lock()

    def hold(self, holder: object) -> None:
        self._holders.add(holder)
        if not self._thread:
            self._stop = threading.Event()
            self._thread = threading.Thread(target=self._keep, args=(self._stop,), daemon=True)
            self._thread.start()

    async def release(self, holder: object) -> None:
        self._holders.discard(holder)
        if not self._holders and (thread := self._thread):
            self._thread, self._ready = None, False
            self._stop.set()
            await asyncio.to_thread(thread.join)

    async def search(self, query: str, count: int, reporter: ProgressReporter) -> Found:
        indexer, reported_at = self._indexer, time.monotonic()
        while not self._ready:
            await asyncio.sleep(0.02)
            if time.monotonic() - reported_at > REPORT_SECONDS:
                reported_at = time.monotonic()
                reporter.report(f"Indexing {self._name}: {indexer.progress or 'reading the files'}")
        passages, failure = [], self._failure
        if snapshot := indexer.snapshot:
            vector = await indexer.embedder.query(query[:MAX_QUERY]) if indexer.embedder else None
            passages = await asyncio.to_thread(snapshot.search, query, vector, count)
        if failure and not passages:
            raise RuntimeError(f"{self._name} could not be indexed: {type(failure).__name__}: {failure}")
        if failure:
            return Found(passages, f"Some files of {self._name} could not be indexed.")
        unread = ", ".join(list(indexer.skipped)[:_NAMED_FILES])
        return Found(passages, f"These could not be read: {unread}." if unread and not passages else "")

    def _keep(self, stop: threading.Event) -> None:
        with self._turns:  # The thread of a network that is closing may not have left yet.
            self._indexer.stopping, pause = stop, 0.0
            while not stop.wait(pause):
                started = time.thread_time()
                try:
                    has_changed = self._indexer.refresh()
                except StoppedError:
                    return
                except BaseException as error:  # A panic in the index's Rust code is no Exception.
                    if type(error) is not type(self._failure):  # Its text may hold a key.
                        log.error(
                            "%s could not be indexed (%s); trying again", self._name, type(error).__name__
                        )
                    self._failure, pause = error, max(pause * 2, POLL_SECONDS)
                else:  # Watching a large folder takes a hundredth of a core at most.
                    cost = 0 if has_changed else time.thread_time() - started
                    self._failure, pause = None, max(100 * cost, POLL_SECONDS)
                self._ready, pause = not stop.is_set(), min(pause, _MAX_PAUSE_SECONDS)


class Retrieved:
    def __init__(self, name: str, retriever: Callable[[], BaseRetriever]) -> None:
        self._name = name
        self._retriever = retriever

    async def search(self, query: str, count: int, reporter: ProgressReporter) -> Found:
        documents = await (await asyncio.to_thread(self._retriever)).ainvoke(query)
        return Found([self._passage(each.page_content, each.metadata) for each in documents[:count]])

    def _passage(self, text: str, metadata: Json) -> Passage:
        """Other metadata is often internal, so the model does not get it."""
        source = metadata.get("source") or metadata.get("url") or self._name
        place = (f"{key} {metadata[key]}" for key in ("title", "page", "row") if key in metadata)
        return Passage(str(source), text, ", ".join(place))
