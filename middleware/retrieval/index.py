"""An index of passages, in a folder or in memory. Everything here blocks, so it runs in threads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import tantivy
from tantivy import DocAddress, Document, Occur, Query

from .words import Language, analyzer, prepared, terms_of

MAX_QUERY = 2000
"""The characters of a query that count."""

_HEAP_BYTES = 32_000_000
_CANDIDATES = 30
_DAMPING = 10

_SCHEMA = (
    tantivy.SchemaBuilder()
    .add_text_field("source", stored=True, tokenizer_name="raw", index_option="basic")
    .add_text_field("version", stored=True, tokenizer_name="raw", index_option="basic")
    .add_boolean_field("is_passage", indexed=True)
    .add_text_field("words", tokenizer_name="words", index_option="freq")
    .add_bytes_field("place", stored=True)
    .add_bytes_field("text", stored=True)
    .add_bytes_field("vector", stored=True)
    .build()
)


class Passage(NamedTuple):
    source: str
    text: str
    place: str = ""
    title: str = ""
    """Words by which it is found besides its own. A search does not return them."""

    @property
    def searched(self) -> str:
        return f"{self.title}\n{self.text}".lstrip()


class Writer:
    def __init__(self, writer: tantivy.IndexWriter) -> None:
        self._writer = writer

    def add(self, passages: Sequence[Passage], vectors: Sequence[bytes] | None) -> None:
        for passage, vector in zip(passages, vectors or [b""] * len(passages), strict=True):
            document = Document(source=passage.source, words=prepared(passage.searched))
            document.add_boolean("is_passage", True)
            document.add_bytes("place", passage.place.encode(errors="replace"))
            document.add_bytes("text", passage.text.encode(errors="replace"))
            document.add_bytes("vector", vector)
            self._writer.add_document(document)

    def mark(self, source: str, version: str) -> None:
        """Note that this version of the source is wholly in the index."""
        document = Document(source=source, version=version)
        document.add_boolean("is_passage", False)
        self._writer.add_document(document)

    def remove(self, source: str) -> None:
        self._writer.delete_documents_by_term("source", source)

    def commit(self) -> None:
        self._writer.commit()


class Index:
    def __init__(self, language: Language, folder: Path | None = None) -> None:
        self._language = language
        self._index = tantivy.Index(_SCHEMA, str(folder) if folder else None)
        self._index.register_tokenizer("words", analyzer(language))
        self._index.config_reader("manual")

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        """After an exception, what was not committed is dropped."""
        writer = self._index.writer(_HEAP_BYTES, 1)
        try:
            yield Writer(writer)
            writer.commit()
        finally:
            writer.wait_merging_threads()
            self._index.reload()

    def versions(self) -> dict[str, str]:
        searcher = self._index.searcher()
        marks = map(searcher.doc, _every(searcher, is_passage=False))
        return {mark["source"][0]: mark["version"][0] for mark in marks}

    def snapshot(self, *, has_vectors: bool) -> "Snapshot":
        return Snapshot(self._index.searcher(), self._language, has_vectors)


class Snapshot:
    """What an index held at one moment. Any number of threads may search it."""

    def __init__(self, searcher: tantivy.Searcher, language: Language, has_vectors: bool) -> None:
        self._searcher = searcher
        self._language = language
        self._addresses = _every(searcher, is_passage=True) if has_vectors else []
        if self._addresses:
            from .vectors import Vectors

            self._vectors = Vectors([searcher.doc(each)["vector"][0] for each in self._addresses])

    def search(self, query: str, vector: Sequence[float] | None, count: int) -> list[Passage]:
        """BM25, fused by reciprocal rank with the nearest vectors. The query is only ever words."""
        depth = max(count, _CANDIDATES)
        rankings = [self._by_words(query[:MAX_QUERY], depth)]
        if vector is not None and self._addresses:
            rankings.append([self._addresses[row] for row in self._vectors.nearest(vector, depth)])
        scores: defaultdict[tuple[int, int], float] = defaultdict(float)
        for ranking in rankings:
            for rank, address in enumerate(ranking):
                scores[address.segment_ord, address.doc] += 1 / (_DAMPING + rank)
        best = sorted(scores, key=scores.__getitem__, reverse=True)[:count]
        return [
            Passage(found["source"][0], found["text"][0].decode(), found["place"][0].decode())
            for found in (self._searcher.doc(DocAddress(*each)) for each in best)
        ]

    def _by_words(self, query: str, count: int) -> list[DocAddress]:
        terms = [Query.term_query(_SCHEMA, "words", each, "freq") for each in terms_of(query, self._language)]
        any_of = Query.boolean_query([(Occur.Should, term) for term in terms])
        return [address for _, address in self._searcher.search(any_of, count, count=False).hits]


def _every(searcher: tantivy.Searcher, *, is_passage: bool) -> list[DocAddress]:
    query = Query.term_query(_SCHEMA, "is_passage", is_passage)
    found = [address for _, address in searcher.search(query, searcher.num_docs + 1, count=False).hits]
    return sorted(found, key=lambda each: (each.segment_ord, each.doc))
