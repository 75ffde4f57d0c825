"""How a session lies in the store.

Its `session` record has a small Head as value and the history as log. What may hold sly_data is sealed
in a `session-state` record, and an `approval` record leads from each approval's id to the session. They
change together, in writes that expect the session record's version.
"""

import logging
import time
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import TypeAdapter

from neuro_net import jsonish
from neuro_net.errors import Code, TurnError
from neuro_net.events import Approval, Json
from neuro_net.runtime.run import Resources
from neuro_net.service.leases import Ticket
from neuro_net.service.naming import id_in, subject_in
from neuro_net.stores.base import Delete, Key, Put, Record

log = logging.getLogger(__name__)

_CACHED_STATES = 4096
_CACHED_STATE_BYTES = 8192


@dataclass(frozen=True, slots=True)
class Head:
    uid: str
    """Differs from that of any other session, an earlier one with the same id included."""
    network: str
    created_at: float
    active_at: float
    """When the history and the state were last written."""
    title: str = ""
    turns: int = 0
    queue: tuple[Ticket, ...] = ()
    """The turn that holds the session, then those that wait for it."""
    paused: bool = False
    interrupted: bool = False
    approvals: tuple[str, ...] = ()
    """The ids of its `approval` records."""
    has_state: bool = False
    has_requests: bool = False
    base: int = 0
    """The history can be read from this entry of the log on."""


@dataclass(frozen=True, slots=True)
class State:
    memory: str | None = None
    variables: Json = field(default_factory=dict)
    """As the client was last shown them."""
    pause: str | None = None
    waiting: tuple[Approval, ...] = ()
    rewind: str = "[]"
    """The delta from the history to the one from which the paused turn began."""
    approved: tuple[str, ...] = ()
    """The tools that have been approved in the paused turn."""


class Stored(NamedTuple):
    key: Key
    head: Head
    version: int
    log_length: int


_HEAD, _STATE = TypeAdapter(Head), TypeAdapter(State)


def head_in(record: Record) -> Head:
    try:
        return _HEAD.validate_json(record.value)
    except ValueError:
        raise damaged(record.key) from None


def missing(key: Key) -> TurnError:
    return TurnError(Code.NOT_FOUND, f"there is no session '{id_in(key)}'")


def damaged(key: Key) -> TurnError:
    error = TurnError(
        Code.NOT_FOUND, f"the session '{id_in(key)}' was not found: it is damaged, so delete it"
    )
    log.error("the session %r of tenant %r is damaged (error %s)", id_in(key), key.tenant, error.error_id)
    return error


def state_key(session: Key) -> Key:
    return session._replace(kind="session-state")


def approval_key(session: Key, id: str) -> Key:
    return Key(session.tenant, "approval", f"{subject_in(session)}\n{id}")


class Records:
    def __init__(self, resources: Resources) -> None:
        self.store = resources.store
        self._vault = resources.vault
        self._settings = resources.settings
        self._states: OrderedDict[str, tuple[float, bytes]] = OrderedDict()
        """By uid: the small states that this server wrote last, each with its `active_at`."""

    async def read(self, key: Key) -> Stored | None:
        record = await self.store.get(key)
        return Stored(key, head_in(record), record.version, record.log_length) if record else None

    async def state(self, stored: Stored) -> State:
        if not stored.head.has_state:
            return State()
        written_at, known = self._states.get(stored.head.uid, (None, b""))
        if written_at == stored.head.active_at:
            return _STATE.validate_json(known)
        if (record := await self.store.get(state_key(stored.key))) is None:
            return State()
        try:
            return _STATE.validate_json(await self._vault.open(record.value, record.key))
        except ValueError:
            raise damaged(stored.key) from None

    def put(self, stored: Stored, head: Head, append: tuple[bytes, ...] = ()) -> Put:
        expires_at = self.expiry(head.active_at)
        if expires_at and head.queue:
            expires_at = max(expires_at, time.time() + self._settings.max_turn_seconds)
        return Put(
            stored.key, jsonish.dumps(head), stored.version, subject_in(stored.key), expires_at, append
        )

    async def companions(
        self, stored: Stored, state: State, approvals: tuple[str, ...], active_at: float
    ) -> list[Put | Delete]:
        """The changes that give a session this state and these approval records."""
        key, expires_at = stored.key, self.expiry(active_at)
        changes: list[Put | Delete] = [
            *(Put(approval_key(key, id), id_in(key).encode(), expires_at=expires_at) for id in approvals),
            *(Delete(approval_key(key, id)) for id in stored.head.approvals if id not in approvals),
        ]
        if state != State():
            plain = jsonish.dumps(state)
            self._remember(stored.head.uid, active_at, plain)
            sealed = await self._vault.seal(plain, state_key(key))
            changes.append(Put(state_key(key), sealed, expires_at=expires_at))
        elif stored.head.has_state:
            changes.append(Delete(state_key(key)))
        return changes

    def forget(self, uid: str) -> None:
        self._states.pop(uid, None)

    def _remember(self, uid: str, active_at: float, state: bytes) -> None:
        """Safe before the write: if that fails, no head has this `active_at`."""
        self.forget(uid)
        if len(state) <= _CACHED_STATE_BYTES:
            self._states[uid] = active_at, state
        if len(self._states) > _CACHED_STATES:
            self._states.popitem(last=False)

    def expiry(self, active_at: float) -> float | None:
        return active_at + days * 86400 if (days := self._settings.session_days) else None
