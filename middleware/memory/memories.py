"""The memories that one caller can reach through one agent, and the three things done with them."""

import asyncio
from collections.abc import Sequence

from langchain_core.tools import BaseTool, ToolException

from neuro_net.events import Json

from .config import FORGET, SEARCH, Config
from .records import Fact, Shelf, new_fact

# What these tools take is later shown to a model, so reversible redaction must not restore it for them.
_READ_BY_MODELS = {"kind": "agent"}


class Memories:
    def __init__(self, config: Config, shelves: Sequence[Shelf]) -> None:
        self._config = config
        self._shelves = {shelf.module: shelf for shelf in shelves}
        self.changes = 0

    def tools(self) -> list[BaseTool]:
        pairs = ((SEARCH, self.search), (self._config.save, self.save), (FORGET, self.forget))
        return [spec.tool(function, _READ_BY_MODELS) for spec, function in pairs]

    async def recall(self, query: str, count: int) -> list[Json]:
        """The best matches, and then the newest: a preference holds whether or not the query names it."""
        facts = await self._all()
        if len(facts) <= count:
            return facts
        best = await self._config.ranker.matches([each["text"] for each in facts], query, count)
        chosen = list(dict.fromkeys((*best, *reversed(range(len(facts))))))[:count]
        return [facts[at] for at in sorted(chosen)]

    async def search(self, query: str) -> Json:
        facts, config = await self._all(), self._config
        best = await config.ranker.matches([each["text"] for each in facts], query, config.num_results)
        return {"memories": [facts[at] for at in best]}

    async def save(self, text: str, module: str | None = None, replaces: Sequence[str] = ()) -> Json:
        if not (shelf := self._shelves.get(module or self._config.modules[0]["name"])):
            raise ToolException("Not saved: that module needs a known user or a session.")
        if not (text := " ".join(text.split())):
            raise ToolException("Not saved: the text is empty.")
        fact = new_fact(text, shelf.user)

        def with_fact(facts: list[Fact]) -> list[Fact]:
            kept = [
                each
                for each in facts
                if each["id"] not in replaces and each["text"].casefold() != text.casefold()
            ]
            return [*kept, fact][-self._config.max_memories :]

        await shelf.change(with_fact)
        self.changes += 1
        # What holds for one user or session must not delete what a wider scope holds for others.
        for other in self._shelves.values() if replaces else ():
            if other is not shelf and other.scope == shelf.scope:
                await self._remove(other, replaces)
        return {"saved": fact["id"]}

    async def forget(self, id: str) -> Json:
        if not any([await self._remove(shelf, [id]) for shelf in self._shelves.values()]):
            raise ToolException(f"There is no memory '{id}'. Find its id with search_memory.")
        return {"forgotten": id}

    async def _remove(self, shelf: Shelf, ids: Sequence[str]) -> bool:
        if is_there := any(each["id"] in ids for each in await shelf.read()):
            await shelf.remove(ids)
            self.changes += 1
        return is_there

    async def _all(self) -> list[Json]:
        """Oldest first, as a model sees them."""
        shelved = await asyncio.gather(*(shelf.read() for shelf in self._shelves.values()))
        facts = [
            {"id": fact["id"], "module": module, "saved_at": fact["saved_at"], "text": fact["text"]}
            for module, facts in zip(self._shelves, shelved, strict=True)
            for fact in facts
        ]
        return sorted(facts, key=lambda fact: fact["saved_at"])
