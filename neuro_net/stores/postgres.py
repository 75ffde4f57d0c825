"""The Postgres store, and connections for users' own tables that are bound to a tenant in the same way."""

import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import psycopg
from psycopg import errors, sql
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, Engine, NullPool, create_engine, text
from sqlalchemy.dialects import postgresql

from neuro_net.errors import ConfigError
from neuro_net.stores import tables, threaded
from neuro_net.stores.location import locate
from neuro_net.stores.sql import SqlLink, tenant_label
from neuro_net.stores.threaded import FULL, REFUSED, SLOW, UNREACHABLE, StoreError

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

T = TypeVar("T")

_OWN_ROWS = "tenant = nullif(current_setting('neuro_net.tenant', true), '')"
_EXPIRED_ROWS = "expires_at <= nullif(current_setting('neuro_net.sweep', true), '')::float8"
_SECURITY = [
    *(
        statement
        for table in (tables.records.name, tables.entries.name)
        for statement in (
            f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            f"CREATE POLICY own_rows ON {table} USING ({_OWN_ROWS})",
        )
    ),
    f"CREATE POLICY expired_rows ON {tables.records.name} USING ({_EXPIRED_ROWS}) WITH CHECK (false)",
]
# Every setting ends with its transaction, so none reaches the next user of a pooled connection.
# An index gives each statement its order. The planner takes the policy to hide nearly every row, and so
# would rather read and sort a whole listing for each page.
_BEGIN = sql.SQL(
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL enable_sort = off; SELECT set_config({}, {}, true);"
)
_WRITING = sql.SQL(
    "SET LOCAL statement_timeout = {0}; SET LOCAL idle_in_transaction_session_timeout = {0};"
    "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';"
)
_LOCK = sql.SQL("SELECT pg_advisory_xact_lock({});")
_BIND = text(
    "SELECT rolsuper OR rolbypassrls, set_config('neuro_net.tenant', :tenant, true) "
    "FROM pg_roles WHERE rolname = current_user"
)


class _ImpatientConnection(psycopg.Connection[Any]):
    """libpq has no timeout for a server that takes a query and never answers."""

    timed_out = False

    def wait(self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        started = time.monotonic()
        try:
            return super().wait(gen, interval, timeout or threaded.PATIENCE)
        except psycopg.OperationalError:
            if time.monotonic() - started >= threaded.PATIENCE:
                self.timed_out = True
                self.close()
            raise


class PostgresLink(SqlLink):
    dialect = postgresql.dialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]
    list_tables = "SELECT relname FROM pg_class WHERE oid = to_regclass('neuro_net_format')"

    def __init__(self, url: str) -> None:
        try:
            # Not prepared, since a pooler may give each transaction another connection.
            self._connection = _ImpatientConnection.connect(
                autocommit=True, prepare_threshold=None, **_options(url)
            )
        except psycopg.Error as error:
            raise StoreError(SLOW if isinstance(error, errors.ConnectionTimeout) else UNREACHABLE) from error
        self.cursor = self._connection.cursor(binary=True)
        super().__init__()

    def migrations(self) -> list[list[str]]:
        first, *later = super().migrations()
        return [first + _SECURITY, *later]

    @contextmanager
    def transaction(self, tenant: str | None, locks: Sequence[bytes] = ()) -> Iterator[None]:
        committing = False
        try:
            self._connection.execute(_opening(tenant, locks))
            try:
                yield
            except psycopg.Error:
                raise  # The connection is closed next.
            except BaseException:
                self._connection.rollback()
                raise
            committing = bool(locks)
            self._connection.commit()
        except psycopg.Error as error:
            raise self._failure(error, committing) from error

    def close(self) -> None:
        self._connection.close()

    def _failure(self, error: psycopg.Error, committing: bool) -> StoreError:
        if isinstance(error, errors.DiskFull):
            return StoreError(FULL, in_doubt=committing)
        if self._connection.timed_out or isinstance(error, errors.QueryCanceled):
            return StoreError(SLOW, in_doubt=committing)
        if self._connection.closed:
            return StoreError(UNREACHABLE, repeatable=True, in_doubt=committing)
        return StoreError("is read-only" if isinstance(error, errors.ReadOnlySqlTransaction) else REFUSED)


def _opening(tenant: str | None, locks: Sequence[bytes]) -> sql.Composed:
    if tenant is None:
        opening = _BEGIN.format("neuro_net.sweep", repr(time.time()))
    else:
        opening = _BEGIN.format("neuro_net.tenant", tenant_label(tenant))
    if locks:
        opening += _WRITING.format(int(threaded.PATIENCE * 1000))
    # A row that does not exist cannot be locked. Taking these in order rules out a deadlock.
    for lock in sorted(int.from_bytes(blake2b(name, digest_size=8).digest(), signed=True) for name in locks):
        opening += _LOCK.format(lock)
    return opening


def _options(url: str) -> dict[str, Any]:
    try:
        given = conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        given = None  # Its message quotes the URL.
    if given is None:
        raise ConfigError(
            "The store's postgresql:// URL has an unknown option, or a % that is not written as %25."
        )
    return {
        "application_name": "neuro_net",
        "client_encoding": "UTF8",
        "connect_timeout": max(2, int(threaded.PATIENCE)),
        "keepalives_idle": 30,
        "keepalives_interval": 5,
        "keepalives_count": 3,
        **given,
    }


@contextmanager
def tenant_connection(database: str | Engine, tenant: str) -> Iterator[Connection]:
    """A transaction in which row-level security admits only the tenant's rows. It commits on leaving.

    A URL opens a connection each time, and an engine uses its pool.
    """
    engine = create_engine(**_engine_options(database)) if isinstance(database, str) else database
    with engine.begin() as connection:
        _bind(connection, tenant)
        yield connection


@asynccontextmanager
async def async_tenant_connection(
    database: "str | AsyncEngine", tenant: str
) -> "AsyncIterator[AsyncConnection]":
    """`tenant_connection`, for the event loop."""
    from sqlalchemy.ext.asyncio import create_async_engine

    engine = create_async_engine(**_engine_options(database)) if isinstance(database, str) else database
    async with engine.begin() as connection:
        await connection.run_sync(_bind, tenant)
        yield connection


def _engine_options(url: str) -> dict[str, Any]:
    location = locate(url, Path())
    if location.system != "Postgres":
        raise ConfigError("A tenant's connection needs a postgresql:// URL.")
    return {"url": "postgresql+psycopg://", "connect_args": _options(location.url), "poolclass": NullPool}


def _bind(connection: Connection, tenant: str) -> None:
    if connection.execute(_BIND, {"tenant": tenant_label(tenant)}).scalar_one():
        raise ConfigError(
            "This Postgres role is a superuser or has BYPASSRLS, so it would see every tenant's rows. "
            "Connect as a role without them."
        )
