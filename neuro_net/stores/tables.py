"""The tables of SQLite and Postgres, and the statements on them."""

from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    bindparam,
    or_,
    select,
    tuple_,
)
from sqlalchemy.schema import CreateIndex, CreateTable

_metadata = MetaData()

formats = Table(
    "neuro_net_format", _metadata, Column("version", Integer, primary_key=True, autoincrement=False)
)

# Indexes hold digests, since names may be longer than an index entry can be.
records = Table(
    "neuro_net_records",
    _metadata,
    Column("address", LargeBinary, primary_key=True),
    Column("shelf", LargeBinary, nullable=False),
    Column("owner_shelf", LargeBinary, nullable=False),
    Column("tenant", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("stamp", BigInteger, nullable=False),
    Column("expires_at", Double),
    Column("log_length", Integer, nullable=False),
    Column("value", LargeBinary, nullable=False),
)
_expiring = records.c.expires_at.is_not(None)
_indexes = (
    Index("neuro_net_by_kind", records.c.shelf, records.c.stamp, records.c.address),
    Index("neuro_net_by_owner", records.c.owner_shelf, records.c.stamp, records.c.address),
    Index("neuro_net_by_expiry", records.c.expires_at, sqlite_where=_expiring, postgresql_where=_expiring),
)

entries = Table(
    "neuro_net_entries",
    _metadata,
    Column("address", ForeignKey(records.c.address, ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("tenant", Text, nullable=False),
    Column("entry", LargeBinary, nullable=False),
)


def migrations(dialect: Dialect) -> list[list[str]]:
    """For each format, the statements that reach it from the one before."""
    first: list[Any] = [*map(CreateTable, (formats, records, entries)), *map(CreateIndex, _indexes)]
    return [[str(statement.compile(dialect=dialect)) for statement in first]]


class Statements(NamedTuple):
    """SQL text with named parameters, for the driver's own cursor, which costs less CPU than an engine."""

    format: str
    set_format: str
    get: str
    log: str
    claim: str
    insert: str
    update: str
    append: str
    delete: str
    by_kind: str
    by_owner: str
    sweep: str


@cache
def statements(dialect: Dialect) -> Statements:
    c = records.c
    this = c.address == bindparam("address")
    live = or_(c.expires_at.is_(None), c.expires_at > bindparam("now"))
    fields = (c.id, c.value, c.version, c.owner, c.stamp, c.expires_at, c.log_length)
    changing = ("owner_shelf", "owner", "version", "stamp", "expires_at", "log_length", "value")

    def first(query: Any) -> Any:
        # SQLite's dialect adds a parameter for OFFSET unless there is one.
        return query.limit(bindparam("count")).offset(bindparam("skip"))

    def listing(column: Column[bytes]) -> Any:
        before = tuple_(c.stamp, c.address) < tuple_(bindparam("stamp"), bindparam("address"))
        query = select(c.address, *fields).where(column == bindparam("shelf"), before, live)
        return first(query.order_by(c.stamp.desc(), c.address.desc()))

    expired = first(select(c.address).where(c.expires_at <= bindparam("now")).order_by(c.expires_at))
    built = {
        "format": select(formats.c.version),
        "set_format": formats.insert(),
        "get": select(*fields).where(this, live),
        "log": select(entries.c.entry)
        .join(records)
        .where(this, live, entries.c.position >= bindparam("start"))
        .order_by(entries.c.position),
        "claim": select(c.version, c.expires_at, c.log_length).where(this).with_for_update(),
        "insert": records.insert(),
        "update": records.update().where(this).values({name: bindparam(name) for name in changing}),
        "append": entries.insert(),
        "delete": records.delete().where(this),
        "by_kind": listing(c.shelf),
        "by_owner": listing(c.owner_shelf),
        "sweep": records.delete().where(c.address.in_(expired.with_for_update(skip_locked=True))),
    }
    return Statements(**{name: str(statement.compile(dialect=dialect)) for name, statement in built.items()})
