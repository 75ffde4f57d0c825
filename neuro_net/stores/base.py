"""What a store can do. Sessions, approvals, reservations and users' data are all built on this."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from neuro_net.errors import NeuroNetError


class Key(NamedTuple):
    tenant: str
    kind: str
    id: str


@dataclass(frozen=True, slots=True)
class Record:
    """A value, and an append-only log that is read separately."""

    key: Key
    value: bytes
    version: int
    """Positive, and different after each write, also if the record was deleted in between."""
    owner: str
    updated_at: float
    expires_at: float | None
    log_length: int


SERVER = ""
"""As a tenant: for the records that belong to none."""

ABSENT = 0
"""As `expect`: the record must not exist."""


@dataclass(frozen=True, slots=True)
class Put:
    key: Key
    value: bytes
    expect: int | None = None
    """The version that the record must have; None takes any."""
    owner: str = ""
    """What `list` can select by."""
    expires_at: float | None = None
    """Seconds since the epoch. From then on the record and its log count as absent."""
    append: Sequence[bytes] = ()
    """Entries for the end of the record's log."""


@dataclass(frozen=True, slots=True)
class Delete:
    key: Key
    expect: int | None = None


class Conflict(NeuroNetError):  # noqa: N818
    """A record did not have the expected version, so nothing was written."""


class Store(Protocol):
    """One that is unreachable or full raises TurnError(Code.UNAVAILABLE), and recovers by itself."""

    async def check(self) -> None:
        """Connect now. A store in a newer format is a ConfigError. The default store is not created."""

    async def get(self, key: Key) -> Record | None: ...

    async def log(self, key: Key, start: int = 0) -> list[bytes]:
        """The entries of the record's log from position `start`."""

    async def write(self, *changes: Put | Delete) -> int:
        """Make all changes or none, durably. Returns the version that every Put now has.

        The changes share one tenant and name each key once. After a cancellation or an UNAVAILABLE error,
        only a read tells whether they were made.
        """

    async def list(
        self, tenant: str, kind: str, *, owner: str | None = None, after: str | None = None, limit: int = 100
    ) -> tuple[Sequence[Record], str | None]:
        """A page of records, last written first, and the `after` of the next page if there is one."""

    async def sweep(self) -> int:
        """Remove expired records of every tenant, without reading their values. Returns how many."""

    async def aclose(self) -> None: ...


async def every(store: Store, tenant: str, kind: str, owner: str | None = None) -> AsyncIterator[Record]:
    """Go through all pages of a listing."""
    after = None
    while True:
        records, after = await store.list(tenant, kind, owner=owner, after=after)
        for record in records:
            yield record
        if after is None:
            return
