"""API keys. The store holds only their hashes."""

import hashlib
import hmac
import re
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter

from neuro_net import jsonish
from neuro_net.errors import Code, TurnError
from neuro_net.service.access.identity import Identity, refusal
from neuro_net.stores.base import ABSENT, SERVER, Delete, Key, Put, Store, every

REVOCATION_SECONDS = 1.0
"""How long a server trusts a key without asking the store again."""

_KIND = "api-key"
_FORM = re.compile(r"nn_([0-9a-f]{12})_[\w-]{43}")


@dataclass(frozen=True, slots=True)
class ApiKey:
    id: str
    tenant: str
    subject: str
    scopes: tuple[str, ...]
    roles: tuple[str, ...]
    created_at: float
    expires_at: float | None
    digest: str


_READER = TypeAdapter(ApiKey)


class Keys:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def create(
        self,
        tenant: str,
        scopes: Sequence[str] = (),
        roles: Sequence[str] = (),
        subject: str | None = None,
        lifetime: float | None = None,
    ) -> str:
        """Return the new key, which cannot be read again."""
        if not tenant.strip():
            raise TurnError(Code.INVALID_REQUEST, "a key needs a tenant")
        id, now = secrets.token_hex(6), time.time()
        secret = f"nn_{id}_{secrets.token_urlsafe(32)}"
        expires_at = None if lifetime is None else now + lifetime
        key = ApiKey(
            id, tenant, subject or f"key-{id}", tuple(scopes), tuple(roles), now, expires_at, _digest(secret)
        )
        await self._store.write(Put(_place(id), jsonish.dumps(key), ABSENT, tenant, expires_at))
        return secret

    async def list(self, tenant: str | None = None) -> AsyncIterator[ApiKey]:
        async for record in every(self._store, SERVER, _KIND, tenant):
            yield _READER.validate_json(record.value)

    async def revoke(self, id_or_key: str) -> None:
        id = whole[1] if (whole := _FORM.fullmatch(id_or_key)) else id_or_key
        if await self._store.get(_place(id)) is None:
            raise TurnError(Code.NOT_FOUND, f"there is no key with the id '{id[:12]}'")
        await self._store.write(Delete(_place(id)))

    async def identify(self, secret: str) -> Identity:
        checked_at, form = time.time(), _FORM.fullmatch(secret)
        record = await self._store.get(_place(form[1])) if form else None
        key = _READER.validate_json(record.value) if record else None
        if key is None or not hmac.compare_digest(key.digest, _digest(secret)):
            raise refusal("the API key is wrong, has expired or was revoked")
        until = min(checked_at + REVOCATION_SECONDS, key.expires_at or float("inf"))
        return Identity(key.tenant, key.subject, frozenset(key.scopes), key.roles, until)


def _place(id: str) -> Key:
    # A key's tenant is not known until the key is found, so keys belong to none.
    return Key(SERVER, _KIND, id)


def _digest(secret: str) -> str:
    # 256 random bits cannot be guessed, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()
