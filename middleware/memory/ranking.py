"""Picks the facts that bear on a text."""

import asyncio
import logging
import threading
from collections.abc import Sequence
from functools import lru_cache

from cachetools import LRUCache

from ..retrieval import Embedder, Index, Language, Passage, Snapshot
from ..retrieval.index import MAX_QUERY

log = logging.getLogger(__name__)

_INDEXES = 256
_VECTORS = 20_000


class Ranker:
    """The store holds only text. Indexes and vectors are made from it, and the latest are kept."""

    def __init__(self, language: Language, embedder: Embedder | None) -> None:
        self._language = language
        self._embedder = embedder
        self._vectors: LRUCache[str, bytes] = LRUCache(_VECTORS)
        self._lock = threading.Lock()
        self._snapshot = lru_cache(_INDEXES)(self._build)

    async def matches(self, texts: Sequence[str], query: str, count: int) -> list[int]:
        """Positions in `texts`, best first."""
        if not texts:
            return []
        vector = await self._embedder.query(query[:MAX_QUERY]) if self._embedder else None
        return await asyncio.to_thread(self._search, tuple(texts), query, vector, count)

    def _search(
        self, texts: tuple[str, ...], query: str, vector: list[float] | None, count: int
    ) -> list[int]:
        try:
            snapshot = self._snapshot(texts, vector is not None)
        except Exception as error:
            log.warning("the embeddings failed, so a search used keywords alone (%s)", type(error).__name__)
            snapshot = self._snapshot(texts, False)
        return [int(each.source) for each in snapshot.search(query, vector, count)]

    def _build(self, texts: tuple[str, ...], has_vectors: bool) -> Snapshot:
        vectors = self._vectors_of(texts, self._embedder) if self._embedder and has_vectors else None
        index = Index(self._language)
        with index.writing() as writer:
            writer.add([Passage(str(at), text) for at, text in enumerate(texts)], vectors)
        return index.snapshot(has_vectors=has_vectors)

    def _vectors_of(self, texts: Sequence[str], embedder: Embedder) -> list[bytes]:
        with self._lock:
            known = {text: self._vectors[text] for text in texts if text in self._vectors}
        missing = [text for text in texts if text not in known]
        known.update(zip(missing, embedder.passages(missing), strict=True))
        with self._lock:
            self._vectors.update(known)
        return [known[text] for text in texts]
