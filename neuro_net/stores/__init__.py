"""Where state outlives a turn: SQLite, Postgres, Redis or memory, behind one protocol."""

from functools import partial
from pathlib import Path

from neuro_net.stores.base import ABSENT, Conflict, Delete, Key, Put, Record, Store
from neuro_net.stores.location import Location, locate
from neuro_net.stores.memory import MemoryStore
from neuro_net.stores.threaded import Link, ThreadedStore

__all__ = ["ABSENT", "Conflict", "Delete", "Key", "Put", "Record", "Store", "open_store"]


def open_store(url: str | None, root: Path) -> Store:
    """Return the store at `url`, or the default one of the project at `root`. It connects on first use."""
    location = locate(url, root)
    if location.system == "memory":
        return MemoryStore()
    # SQLite takes one writer at a time, and its own wait for the lock is a sleep.
    readers, writers = (2, 1) if location.system == "SQLite" else (4, 4)
    return ThreadedStore(location.system, partial(_connect, location), readers, writers)


def _connect(location: Location, writing: bool) -> Link | None:
    if location.system == "Postgres":
        from neuro_net.stores.postgres import PostgresLink

        return PostgresLink(location.url)
    if location.system == "Redis":
        from neuro_net.stores.redis import RedisLink

        return RedisLink(location.url)
    if location.is_default and not writing and not location.file.exists():
        return None
    from neuro_net.stores.sqlite import SqliteLink

    return SqliteLink(location.file)
