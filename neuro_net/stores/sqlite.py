"""The embedded store."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy.dialects import sqlite

from neuro_net.stores import threaded
from neuro_net.stores.location import create_private
from neuro_net.stores.sql import SqlLink
from neuro_net.stores.threaded import FULL, StoreError

_CONDITIONS = {
    sqlite3.SQLITE_FULL: FULL,
    sqlite3.SQLITE_IOERR: "cannot use its disk, which may be full",
    sqlite3.SQLITE_BUSY: "is locked by another process",
    sqlite3.SQLITE_READONLY: "is read-only",
    sqlite3.SQLITE_CANTOPEN: "cannot open its file",
    sqlite3.SQLITE_CORRUPT: "is damaged",
    sqlite3.SQLITE_NOTADB: "is damaged, or its file is no database",
}
_SETTINGS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA foreign_keys = ON;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 16777216;
"""


class SqliteLink(SqlLink):
    dialect = sqlite.dialect(paramstyle="named")
    list_tables = "SELECT name FROM sqlite_master"

    def __init__(self, file: Path) -> None:
        create_private(file, b"")
        self._file = file
        self._inode = file.stat().st_ino
        try:
            self._connection = _connect(file)
        except sqlite3.Error as error:
            raise _failure(error) from error
        self.cursor = self._connection.cursor()
        super().__init__()

    @contextmanager
    def transaction(self, tenant: str | None, locks: Sequence[bytes] = ()) -> Iterator[None]:
        # Writes to a deleted file would succeed, and be lost.
        if self._is_replaced():
            raise StoreError("has lost its file", repeatable=True)
        try:
            if locks:
                self.cursor.execute("BEGIN IMMEDIATE")
                with self._connection:
                    yield
            else:
                yield
        except sqlite3.Error as error:
            raise _failure(error) from error

    def close(self) -> None:
        self._connection.close()

    def _is_replaced(self) -> bool:
        try:
            return self._file.stat().st_ino != self._inode
        except FileNotFoundError:
            return True


def _connect(file: Path) -> sqlite3.Connection:
    deadline = time.monotonic() + threaded.PATIENCE
    while True:
        connection = sqlite3.connect(
            file, timeout=threaded.PATIENCE, isolation_level=None, check_same_thread=False
        )
        try:
            connection.executescript(_SETTINGS)
        except sqlite3.Error as error:
            connection.close()
            # When several switch a new file to WAL at once, SQLite refuses some without waiting.
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
        else:
            return connection


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _failure(error: sqlite3.Error) -> StoreError:
    return StoreError(_CONDITIONS.get(_code(error), "failed"))
