"""The store's operations in SQL. SQLite and Postgres add their connections, transactions and errors."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from sqlalchemy import Dialect

from neuro_net.stores import layout, tables
from neuro_net.stores.base import ABSENT, Key, Put, Record
from neuro_net.stores.layout import Position, Step, escape, unescape


class SqlLink(ABC):
    dialect: ClassVar[Dialect]
    list_tables: ClassVar[str]
    cursor: Any

    def __init__(self) -> None:
        self._sql = tables.statements(self.dialect)
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def transaction(self, tenant: str | None, locks: Sequence[bytes] = ()) -> AbstractContextManager[None]:
        """With `locks`, it writes, and excludes others who name one of them. No tenant means upkeep."""

    @abstractmethod
    def close(self) -> None: ...

    def migrations(self) -> list[list[str]]:
        return tables.migrations(self.dialect)

    def check(self) -> None:
        with self.transaction(None):
            self._format()

    def get(self, key: Key, address: bytes) -> Record | None:
        with self.transaction(key.tenant):
            rows = self.cursor.execute(self._sql.get, {"address": address, "now": time.time()}).fetchall()
        return _record(key.tenant, key.kind, *rows[0]) if rows else None

    def log(self, key: Key, address: bytes, start: int) -> list[bytes]:
        with self.transaction(key.tenant):
            self.cursor.execute(self._sql.log, {"address": address, "now": time.time(), "start": start})
            return [entry for (entry,) in self.cursor.fetchall()]

    def write(self, steps: Sequence[Step], version: int) -> None:
        with self.transaction(steps[0].change.key.tenant, [position.address for _, position in steps]):
            for change, position in steps:
                this = {"address": position.address}
                rows = self.cursor.execute(self._sql.claim, this).fetchall()
                live = bool(rows) and layout.is_live(rows[0][1], time.time())
                if change.expect not in (None, rows[0][0] if live else ABSENT):
                    raise layout.conflict(change.key)
                if rows and not (live and isinstance(change, Put)):
                    self.cursor.execute(self._sql.delete, this)
                if isinstance(change, Put):
                    self._put(change, position, version, rows[0][2] if live else None)

    def browse(
        self, tenant: str, kind: str, owner: str | None, start: Position, count: int
    ) -> list[tuple[Position, Record]]:
        values = {"shelf": layout.shelf(tenant, kind, owner), "count": count, "skip": 0, "now": time.time()}
        query = self._sql.by_kind if owner is None else self._sql.by_owner
        with self.transaction(tenant):
            rows = self.cursor.execute(query, values | start._asdict()).fetchall()
        return [(Position(row[5], row[0]), _record(tenant, kind, *row[1:])) for row in rows]

    def sweep(self, count: int) -> int:
        with self.transaction(None, [b"sweep"]):
            self.cursor.execute(self._sql.sweep, {"now": time.time(), "count": count, "skip": 0})
            return int(self.cursor.rowcount)

    def _put(self, put: Put, position: Position, version: int, log_length: int | None) -> None:
        """`log_length` is None for a new record."""
        tenant, kind, name = put.key
        start = log_length or 0
        row = {
            "address": position.address,
            "owner_shelf": layout.shelf(tenant, kind, put.owner),
            "owner": escape(put.owner),
            "version": version,
            "stamp": position.stamp,
            "expires_at": put.expires_at,
            "log_length": start + len(put.append),
            "value": put.value,
        }
        shared = {"address": position.address, "tenant": tenant_label(tenant)}
        if log_length is None:
            names = {"shelf": layout.shelf(tenant, kind), "kind": escape(kind), "id": escape(name)}
            self.cursor.execute(self._sql.insert, row | shared | names)
        else:
            self.cursor.execute(self._sql.update, row)
        if put.append:
            added = [shared | {"position": at, "entry": entry} for at, entry in enumerate(put.append, start)]
            self.cursor.executemany(self._sql.append, added)

    def _format(self) -> int:
        if (tables.formats.name,) not in self.cursor.execute(self.list_tables).fetchall():
            return 0
        found = max((int(row[0]) for row in self.cursor.execute(self._sql.format).fetchall()), default=0)
        layout.check_format(found)
        return found

    def _migrate(self) -> None:
        with self.transaction(None):
            if self._format() == layout.FORMAT:
                return
        with self.transaction(None, [b"format"]):
            # Another process may have got here first.
            found = self._format()
            for version, statements in enumerate(self.migrations()[found:], found + 1):
                for statement in statements:
                    self.cursor.execute(statement)
                self.cursor.execute(self._sql.set_format, {"version": version})


def tenant_label(tenant: str) -> str:
    """The tenant as its column holds it. Never empty, which in Postgres means that none is set."""
    return escape(tenant) or "%"


def _record(
    tenant: str,
    kind: str,
    name: str,
    value: bytes,
    version: int,
    owner: str,
    stamp: int,
    expires_at: float | None,
    log_length: int,
) -> Record:
    key = Key(tenant, kind, unescape(name))
    return Record(key, value, version, unescape(owner), stamp / 1e6, expires_at, log_length)
