"""Time the indexing and search of a knowledge base, and how long they hold up the event loop."""

import argparse
import asyncio
import json
import random
import statistics
import tempfile
import time
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings

from neuro_net.middleware import KnowledgeMiddleware

VOCABULARY = 50_000
WORDS = 120
PASSAGES_PER_FILE = 100
DIMENSIONS = 384
QUERIES = 200


class Instant(Embeddings):
    """Stands in for a model, whose own time is not ours to measure."""

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        numbers = np.random.default_rng(zlib.crc32(text.encode()))
        return list(numbers.standard_normal(DIMENSIONS).tolist())


SEARCHES = {"keyword": {"path": "docs"}, "hybrid": {"path": "docs", "embeddings": {"class": Instant}}}


class Silent:
    def report(self, text: str = "", structure: Any = None) -> None: ...

    async def async_report_progress(self, structure: Any, content: str = "") -> None: ...


def write_documents(folder: Path, passages: int) -> list[tuple[str, str]]:
    """Words follow Zipf's law. Returns queries of ten words from one passage, each with that passage."""
    chance = random.Random(1)
    words = [f"w{rank}x" for rank in range(VOCABULARY)]
    weights = list(accumulate(1 / (rank + 1) for rank in range(VOCABULARY)))
    texts = [" ".join(chance.choices(words, cum_weights=weights, k=WORDS)) for _ in range(passages)]
    folder.mkdir()
    for start in range(0, passages, PASSAGES_PER_FILE):
        (folder / f"{start}.md").write_text("\n\n".join(texts[start : start + PASSAGES_PER_FILE]))
    return [(" ".join(chance.sample(text.split(), 10)), text) for text in chance.choices(texts, k=QUERIES)]


@asynccontextmanager
async def stalls() -> AsyncIterator[list[float]]:
    """How late each 1 ms timer fires, which is how long another turn would have waited."""
    late: list[float] = []

    async def tick() -> None:
        while True:
            due = time.perf_counter() + 0.001
            await asyncio.sleep(0.001)
            late.append(time.perf_counter() - due)

    task = asyncio.create_task(tick())
    try:
        yield late
    finally:
        task.cancel()


def milliseconds(seconds: list[float]) -> str:
    return f"{statistics.median(seconds) * 1000:.1f} / {statistics.quantiles(seconds, n=100)[-1] * 1000:.1f}"


async def measure(root: Path, queries: list[tuple[str, str]], options: Any) -> list[str]:
    library = KnowledgeMiddleware.load(root, [options])
    (tool,) = KnowledgeMiddleware(library, Silent()).tools
    started = time.perf_counter()
    async with stalls() as while_indexing:
        await tool.ainvoke({"query": "w1x"})
    indexing, searches, found = time.perf_counter() - started, [], 0
    async with stalls() as while_searching:
        for query, text in queries:
            started = time.perf_counter()
            result = await tool.ainvoke({"query": query})
            searches.append(time.perf_counter() - started)
            found += any(each["text"] == text for each in json.loads(result)["passages"])
    await library.aclose()
    timings = map(milliseconds, (searches, while_searching, while_indexing))
    return [f"{indexing:.1f}", *timings, f"{found / len(queries):.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.retrieval", description=__doc__)
    parser.add_argument("passages", type=int, nargs="*", default=[10_000, 100_000])
    sizes = parser.parse_args().passages
    print("| Passages | Search | Indexing, s | A search, ms | Stall in search, ms", end=" ")
    print("| Stall in indexing, ms | Found |\n" + "|---" * 7 + "|")
    for size in sizes:
        with tempfile.TemporaryDirectory() as root:
            queries = write_documents(Path(root, "docs"), size)
            for name, options in SEARCHES.items():
                figures = asyncio.run(measure(Path(root), queries, options))
                print("|", " | ".join((f"{size:,}", name, *figures)), "|", flush=True)


if __name__ == "__main__":
    main()
