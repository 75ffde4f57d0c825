"""Lists, reads and deletes a caller's sessions."""

import time
from contextlib import suppress
from copy import deepcopy

from neuro_net.context import Caller
from neuro_net.descriptions import Session, SessionInfo, SessionPage, SessionStatus
from neuro_net.errors import Code, TurnError
from neuro_net.events import Json
from neuro_net.service.naming import id_in, own_key
from neuro_net.service.sessions.checkpointers import Checkpointers
from neuro_net.service.sessions.histories import Histories
from neuro_net.service.sessions.holding import Holds
from neuro_net.service.sessions.records import Head, Stored, approval_key, head_in, missing, state_key
from neuro_net.stores.base import Conflict, Delete, Key, Put, Record
from neuro_net.stores.scoped import delete_values_of

MAX_PAGE = 1000


class Archive:
    def __init__(self, holds: Holds, histories: Histories, checkpointers: Checkpointers) -> None:
        self._records, self._leases, self._signals = holds.records, holds.leases, holds.signals
        self._store = holds.records.store
        self._histories = histories
        self._checkpointers = checkpointers

    async def page(self, caller: Caller, after: str | None, limit: int) -> SessionPage:
        if not (isinstance(limit, int) and 0 < limit <= MAX_PAGE):
            raise TurnError(Code.INVALID_REQUEST, f"limit: it must be from 1 to {MAX_PAGE}")
        records, next_page = await self._store.list(
            caller.tenant, "session", owner=caller.subject, after=after, limit=limit
        )
        found = [
            SessionInfo(**await self._summary(record, head)) for record in records if (head := _sound(record))
        ]
        return SessionPage(tuple(found), next_page)

    async def read(self, id: str, caller: Caller) -> Session:
        key = own_key(caller, "session", id)
        if (record := await self._store.get(key)) is None:
            raise missing(key)
        stored = Stored(key, head_in(record), record.version, record.log_length)
        state = await self._records.state(stored)
        return Session(
            **await self._summary(record, stored.head),
            messages=tuple(deepcopy(await self._histories.read(stored))),
            variables=state.variables,
            approvals=state.waiting,
        )

    async def delete(self, id: str, caller: Caller) -> None:
        key = own_key(caller, "session", id)
        while record := await self._store.get(key):
            head = _sound(record)
            with suppress(Conflict):
                await self._store.write(*self._removal(record, head))
                self._signals.send(key)
                if head and head.queue:
                    await self._leases.obey(key.tenant)
                await self._delete_requests(key)
                await self._forget([(record, head)])
                return
        raise missing(key)

    async def expire(self, older_than: float, caller: Caller) -> int:
        if not (isinstance(older_than, int | float) and older_than >= 0):
            raise TurnError(Code.INVALID_REQUEST, "older_than: it must be 0 or more seconds")
        cutoff, count, after = time.time() - older_than, 0, None
        while True:
            records, after = await self._store.list(
                caller.tenant, "session", owner=caller.subject, after=after
            )
            old = [(each, _sound(each)) for each in records if each.updated_at < cutoff]
            count += await self._remove(
                [(each, head) for each, head in old if not (head and await self._is_running(each.key, head))]
            )
            if after is None:
                return count

    async def _remove(self, sessions: list[tuple[Record, Head | None]]) -> int:
        """Remove those that have not been used since they were read."""
        try:
            await self._store.write(*(change for each in sessions for change in self._removal(*each)))
        except Conflict:
            return sum([await self._remove([each]) for each in sessions]) if sessions[1:] else 0
        for record, head in sessions:
            if head is None or head.has_requests:
                await self._delete_requests(record.key)
        await self._forget(sessions)
        return len(sessions)

    def _removal(self, record: Record, head: Head | None) -> list[Put | Delete]:
        key = record.key
        changes: list[Put | Delete] = [Delete(key, record.version), Delete(state_key(key))]
        if head:
            changes += [Delete(approval_key(key, id)) for id in head.approvals]
            changes += [self._leases.stop_order(key.tenant, t, "the session was deleted") for t in head.queue]
        return changes

    async def _forget(self, sessions: list[tuple[Record, Head | None]]) -> None:
        """What is kept elsewhere of one caller's deleted sessions."""
        keys = {head.uid: record.key for record, head in sessions if head}
        for uid, key in keys.items():
            self._histories.forget(uid)
            self._records.forget(uid)
            await self._checkpointers.forget(key, uid)
        if keys:
            await delete_values_of(self._store, sessions[0][0].key.tenant, [*keys])

    async def _delete_requests(self, session: Key) -> None:
        while requests := (await self._store.list(session.tenant, "request", owner=session.id))[0]:
            await self._store.write(*(Delete(each.key) for each in requests))

    async def _summary(self, record: Record, head: Head) -> Json:
        return {
            "id": id_in(record.key),
            "network": head.network,
            "title": head.title,
            "status": await self._status(record.key, head),
            "created_at": head.created_at,
            "updated_at": record.updated_at,
        }

    async def _status(self, key: Key, head: Head) -> SessionStatus:
        if await self._is_running(key, head):
            return "running"
        return "waiting" if head.paused else "interrupted" if head.interrupted or head.queue else "idle"

    async def _is_running(self, key: Key, head: Head) -> bool:
        for ticket in head.queue:
            if await self._leases.is_alive(key.tenant, ticket):
                return True
        return False


def _sound(record: Record) -> Head | None:
    try:
        return head_in(record)
    except TurnError:  # It has been logged.
        return None
