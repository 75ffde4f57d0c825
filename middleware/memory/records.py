"""How memories lie in a network's store. The `memories` command reads them through this too."""

import hashlib
import json
import secrets
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, TypedDict

from neuro_net.events import Json
from neuro_net.stores.scoped import ScopedStore

Scope = Literal["user", "session", "network", "agent"]

LOCAL_USER = "local"
"""The subject of the person at the console."""
IDLE_SECONDS = 30 * 86400
"""How long a session's memories, and messages that wait for extraction, outlast their last change."""

_SHARED = "memory/shared"


class Fact(TypedDict):
    id: str
    text: str
    saved_at: str
    by: str


def new_fact(text: str, by: str) -> Fact:
    saved_at = datetime.now(UTC).isoformat(timespec="seconds")
    return {"id": secrets.token_hex(4), "text": text, "saved_at": saved_at, "by": by}


def user_id(subject: str, named: str | None = None) -> str:
    """A hash, since a gateway names its users in sly_data, which is never stored in clear."""
    return _hashed(subject, named)


def _hashed(*names: str | None) -> str:
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Shelf:
    """One record: the facts of one module for one owner, oldest first."""

    store: ScopedStore
    module: str
    scope: Scope | Literal["waiting"]
    user: str
    within: str | None = None
    """The session or the agent."""
    session: str | None = None
    """The conversation that it is deleted with."""

    @property
    def key(self) -> str:
        owner = None if self.scope == "network" else self.user
        return f"memory/{_hashed(self.module, self.scope, owner, self.within)}"

    async def read(self) -> list[Fact]:
        record = await self.store.get(self.key)
        return record["facts"] if record else []

    async def change(self, edit: Callable[[list[Fact]], list[Fact]]) -> list[Fact]:
        record = await self.store.update(
            self.key,
            lambda old: old | {"facts": edit(old["facts"])},
            default={"module": self.module, "scope": self.scope, "facts": []},
            ttl=IDLE_SECONDS if self.session or self.scope == "waiting" else None,
            group=_SHARED if self.scope == "network" else f"memory/{self.user}",
            conversation=self.session,
        )
        facts: list[Fact] = record["facts"]
        return facts

    async def remove(self, ids: Collection[str]) -> None:
        await self.change(lambda facts: [each for each in facts if each["id"] not in ids])


async def memories_of(store: ScopedStore, user: str) -> AsyncIterator[Json]:
    """All that is kept of the user, with what they put in shared modules."""
    for group in (f"memory/{user}", _SHARED):
        async for _, record in store.items(group):
            for fact in record["facts"]:
                if fact["by"] == user:
                    shown = {name: value for name, value in fact.items() if name != "by"}
                    yield {"module": record["module"], "scope": record["scope"], **shown}


async def erase(store: ScopedStore, user: str) -> None:
    def without_theirs(record: Json) -> Json:
        return record | {"facts": [each for each in record["facts"] if each["by"] != user]}

    for key in [key async for key, _ in store.items(f"memory/{user}")]:
        await store.delete(key)
    for key in [key async for key, record in store.items(_SHARED) if without_theirs(record) != record]:
        await store.update(key, without_theirs)
