"""A session's history, as a log of deltas: each entry makes the next history from the one before."""

import json
from collections import OrderedDict
from typing import NamedTuple

from neuro_net.events import Json
from neuro_net.service.sessions.records import Stored, damaged
from neuro_net.stores.base import Store

CACHE_BYTES = 64 * 2**20
_BYTES_PER_MESSAGE = 300

Messages = list[Json]


def delta(old: Messages, new: Messages) -> bytes:
    """A list of messages, and of [start, stop] for those taken from `old`."""
    parts: list[Json | list[int]] = []
    if old and new[: len(old)] == old:
        parts += [[0, len(old)], *new[len(old) :]]
    else:  # Middleware has trimmed or rewritten it.
        places = {_likeness(each): at for at, each in reversed([*enumerate(old)])}
        for message in new:
            run = parts[-1] if parts else None
            if isinstance(run, list) and old[run[1] : run[1] + 1] == [message]:
                run[1] += 1
            elif (at := places.get(_likeness(message))) is not None and old[at] == message:
                parts.append([at, at + 1])
            else:
                parts.append(message)
    # Unlike jsonish, this keeps half a surrogate pair, which models and terminals both produce.
    text = json.dumps(parts, ensure_ascii=False, separators=(",", ":"), default=str)
    return text.encode(errors="surrogatepass")


def apply(messages: Messages, delta: bytes | str) -> None:
    """Change the list in place, at a cost that for an ordinary turn does not depend on its length."""
    parts = json.loads(delta)
    kept = parts.pop(0)[1] if parts and isinstance(parts[0], list) and parts[0][0] == 0 else 0
    messages[kept:] = [
        each for part in parts for each in (messages[part[0] : part[1]] if isinstance(part, list) else [part])
    ]


def _likeness(message: Json) -> tuple[object, ...]:
    return message["role"], message["text"], message.get("tool_call_id"), repr(message.get("tool_calls"))


class _Cached(NamedTuple):
    log_length: int
    messages: Messages
    size: int


class Histories:
    """Remembers recent sessions' histories, and reads only the entries that are new to it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._cache: OrderedDict[str, _Cached] = OrderedDict()
        self._size = 0

    async def read(self, stored: Stored) -> Messages:
        """The list is shared: do not change it."""
        known = self._cache.get(stored.head.uid)
        if known is None or not stored.head.base <= known.log_length <= stored.log_length:
            known = _Cached(stored.head.base, [], 0)
        if not (count := stored.log_length - known.log_length):
            return known.messages
        entries = (await self._store.log(stored.key, known.log_length))[:count]
        messages = list(known.messages)
        try:
            for entry in entries:
                apply(messages, entry)
            is_whole = len(entries) == count and all("role" in each and "text" in each for each in messages)
        except (ValueError, LookupError, TypeError, AttributeError):
            is_whole = False
        if not is_whole:
            raise damaged(stored.key)
        self.remember(stored, messages, known.size + sum(map(len, entries)))
        return messages

    def entry(self, stored: Stored, old: Messages, new: Messages) -> tuple[tuple[bytes, ...], int]:
        """What to append to the log, and the head's `base` after that."""
        if new == old:
            return (), stored.head.base
        # A history that is kept short starts afresh now and then, so reading it never takes the whole log.
        if stored.log_length - stored.head.base > 4 * len(new) + 16:
            return (delta([], new),), stored.log_length
        return (delta(old, new),), stored.head.base

    def appended(self, stored: Stored, messages: Messages, entry: bytes) -> None:
        known = self._cache.get(stored.head.uid)
        is_fresh = known is None or stored.head.base == stored.log_length - 1
        self.remember(stored, messages, len(entry) + (0 if is_fresh or not known else known.size))

    def remember(self, stored: Stored, messages: Messages, size: int) -> None:
        """`size` is that of the entries from which the messages were made."""
        self.forget(stored.head.uid)
        cached = self._cache[stored.head.uid] = _Cached(stored.log_length, messages, size)
        self._size += _weight(cached)
        while self._size > CACHE_BYTES:
            self.forget(next(iter(self._cache)))

    def forget(self, uid: str) -> None:
        if cached := self._cache.pop(uid, None):
            self._size -= _weight(cached)


def _weight(cached: _Cached) -> int:
    return cached.size + _BYTES_PER_MESSAGE * (len(cached.messages) + 1)
