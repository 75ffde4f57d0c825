"""Gets vectors from a LangChain embeddings class."""

import asyncio
import logging
from collections.abc import Sequence
from importlib.util import find_spec
from weakref import WeakValueDictionary

from langchain_core.embeddings import Embeddings

from .blueprints import Blueprint, Deferred

log = logging.getLogger(__name__)

BATCH = 64

_models: WeakValueDictionary[tuple[object, str], Deferred[Embeddings]] = WeakValueDictionary()


class Embedder:
    """Entries that describe the same model share one instance of it."""

    def __init__(self, blueprint: Blueprint) -> None:
        require_extra("numpy", "`embeddings`")
        model = Deferred[Embeddings]("embeddings", blueprint, Embeddings)
        self.model = _models.setdefault((model.maker, repr(model.args)), model)

    def passages(self, texts: Sequence[str]) -> list[bytes]:
        """Blocks. Returns the vectors as an index keeps them."""
        from .vectors import packed

        batches = (list(texts[start : start + BATCH]) for start in range(0, len(texts), BATCH))
        return [packed(vector) for batch in batches for vector in self.model.get().embed_documents(batch)]

    async def query(self, text: str) -> list[float] | None:
        """None if the model fails, so that keywords still answer."""
        try:
            return await (await asyncio.to_thread(self.model.get)).aembed_query(text)
        except Exception as error:
            log.warning("the embeddings failed, so a search used keywords alone (%s)", type(error).__name__)
            return None


def require_extra(module: str, user: str) -> None:
    if find_spec(module) is None:
        raise ValueError(f"{user} needs the 'knowledge' extra: pip install 'neuro-net[knowledge]'")
