"""Brings an index up to date with its folder. Processes that share the index take turns."""

import logging
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..retrieval import Embedder, Index, Language, Passage, Snapshot
from ..retrieval.index import Writer
from ..retrieval.meaning import BATCH
from .folder import Folder, Scan, reason
from .readers import Reader

log = logging.getLogger(__name__)

REPORT_SECONDS = 3.0
COMMIT_SECONDS = 10.0


class StoppedError(Exception):
    """The network was retired."""


class Indexer:
    """One thread calls `refresh`. Any may read the public attributes."""

    def __init__(
        self, folder: Folder, reader: Reader, language: Language, embedder: Embedder | None, cache: Path
    ) -> None:
        self.snapshot: Snapshot | None = None
        self.skipped: dict[str, str] = {}
        self.progress = ""
        self.stopping = threading.Event()
        self.embedder = embedder
        self._folder = folder
        self._reader = reader
        self._language = language
        self._cache = cache
        self._in_memory: Index | None = None
        self._served: dict[str, str] | None = None
        self._finished: dict[str, str] | None = None
        self._unreadable: dict[tuple[str, str], str] = {}
        self._reported_at = 0.0

    def refresh(self) -> bool:
        """Whether any file had changed. After an exception, the snapshot holds the files that were done."""
        scan = self._folder.scan()
        if has_changed := scan.versions != self._finished:
            self._finished = None
            with self._opened() as (index, held):
                try:
                    if held != scan.versions:
                        self._update(index, held, scan)
                finally:
                    if not self.stopping.is_set() and (now := index.versions()) != self._served:
                        self.snapshot = index.snapshot(has_vectors=self.embedder is not None)
                        self._served = now
            self._finished = scan.versions
        self._unreadable = {key: why for key, why in self._unreadable.items() if key in scan.versions.items()}
        skipped = scan.skipped | {name: why for (name, _), why in self._unreadable.items()}
        for name, why in sorted(skipped.items() - self.skipped.items()):
            log.warning("%s is skipped: %s", name, why)
        self.skipped = skipped
        return has_changed

    @contextmanager
    def _opened(self) -> Iterator[tuple[Index, dict[str, str]]]:
        if not self._in_memory:
            try:
                lock = self._locked()
            except OSError as error:
                log.warning("%s: %s, so the index stays in memory", self._cache.parent, error.strerror)
                self._in_memory = Index(self._language)
        if self._in_memory:
            yield self._in_memory, self._in_memory.versions()
            return
        try:
            try:
                opened = self._open()
            except (ValueError, OSError):
                log.warning("the index of %s is damaged, and is built again", self._folder.path)
                shutil.rmtree(self._cache)
                opened = self._open()
            yield opened
        finally:
            lock.release()

    def _open(self) -> tuple[Index, dict[str, str]]:
        self._cache.mkdir(exist_ok=True)
        index = Index(self._language, self._cache)
        return index, index.versions()

    def _locked(self) -> FileLock:
        private = self._cache.parent.parent
        private.mkdir(mode=0o700, exist_ok=True)
        self._cache.parent.mkdir(mode=0o700, exist_ok=True)
        if not (ignore := private / ".gitignore").exists():
            ignore.write_text("*\n")
        lock = FileLock(self._cache.with_suffix(".lock"))
        self._reported_at = time.monotonic()
        while True:
            try:
                lock.acquire(timeout=0.1)
            except Timeout:
                self._report("waiting for another process that is indexing it")
            else:
                return lock

    def _update(self, index: Index, held: dict[str, str], scan: Scan) -> None:
        changed = [name for name, version in scan.versions.items() if held.get(name) != version]
        started = committed = self._reported_at = time.monotonic()
        count, batch = 0, list[Passage]()
        with index.writing() as writer:
            for name, _ in held.items() - scan.versions.items():
                writer.remove(name)
            writer.commit()  # Text that is gone must not outlive a failure of the embeddings.
            for done, name in enumerate(changed):
                key, files = (name, scan.versions[name]), f"{done} of {len(changed)} files"
                self._report(f"{files}, {count} passages")
                for passage in self._passages(key, scan.paths[name]):
                    batch.append(passage)
                    count += 1
                    if len(batch) == BATCH:
                        self._add(writer, batch)
                        self._report(f"{files}, {count} passages")
                if key in self._unreadable:  # It may have failed half way.
                    batch = [each for each in batch if each.source != name]
                    writer.remove(name)
                else:
                    writer.mark(*key)
                if time.monotonic() - committed > COMMIT_SECONDS:  # An interrupted run goes on from here.
                    self._add(writer, batch)
                    writer.commit()
                    committed = time.monotonic()
            self._add(writer, batch)
        seconds = time.monotonic() - started
        log.info(
            "indexed %s: %d files, %d passages, in %.1f s", self._folder.path, len(changed), count, seconds
        )

    def _passages(self, key: tuple[str, str], path: Path) -> Iterator[Passage]:
        try:
            if key not in self._unreadable:
                yield from self._reader.passages(key[0], path.read_bytes())
        except Exception as error:
            self._unreadable[key] = reason(error)

    def _add(self, writer: Writer, batch: list[Passage]) -> None:
        """It empties the batch."""
        vectors = self.embedder.passages([each.searched for each in batch]) if self.embedder else None
        writer.add(batch, vectors)
        batch.clear()

    def _report(self, progress: str) -> None:
        if self.stopping.is_set():
            raise StoppedError
        self.progress = progress
        if time.monotonic() - self._reported_at > REPORT_SECONDS:
            self._reported_at = time.monotonic()
            log.info("indexing %s: %s", self._folder.path, progress)
