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
        count, done = 0, 0
        with index.writing() as writer:
            for name, _ in held.items() - scan.versions.items():
                writer.remove(name)
            writer.commit()  # Text that is gone must not outlive a failure of the embeddings.
            for names, passages in self._groups(changed, scan):
                for start in range(0, len(passages), BATCH):
                    self._report(f"{done} of {len(changed)} files, {count + start} passages")
                    self._add(writer, passages[start : start + BATCH])
                for name in names:
                    writer.mark(name, scan.versions[name])
                count, done = count + len(passages), done + len(names)
                if time.monotonic() - committed > COMMIT_SECONDS:  # An interrupted run goes on from here.
                    writer.commit()
                    committed = time.monotonic()
        seconds = time.monotonic() - started
        log.info("indexed %s: %d files, %d passages, in %.1f s", self._folder.path, done, count, seconds)

    def _add(self, writer: Writer, passages: list[Passage]) -> None:
        vectors = self.embedder.passages([each.searched for each in passages]) if self.embedder else None
        writer.add(passages, vectors)

    def _groups(self, changed: list[str], scan: Scan) -> Iterator[tuple[list[str], list[Passage]]]:
        """Whole files, enough of them to fill a call to the embeddings."""
        names: list[str] = []
        passages: list[Passage] = []
        for name in changed:
            if (key := (name, scan.versions[name])) in self._unreadable:
                continue
            try:
                passages += self._reader.passages(name, scan.paths[name].read_bytes())
                names.append(name)
            except Exception as error:
                self._unreadable[key] = reason(error)
            if len(passages) >= BATCH:
                yield names, passages
                names, passages = [], []
        yield names, passages

    def _report(self, progress: str) -> None:
        if self.stopping.is_set():
            raise StoppedError
        self.progress = progress
        if time.monotonic() - self._reported_at > REPORT_SECONDS:
            self._reported_at = time.monotonic()
            log.info("indexing %s: %s", self._folder.path, progress)
