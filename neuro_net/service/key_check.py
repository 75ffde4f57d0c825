"""Keeps a server off a store that others are using with a secret key that it lacks."""

import asyncio
import logging
import time
from contextlib import suppress
from pathlib import Path

from neuro_net.config.settings import Settings, spell
from neuro_net.errors import ConfigError, TurnError
from neuro_net.stores.base import SERVER, Delete, Key, Put, Store
from neuro_net.stores.location import locate
from neuro_net.stores.vault import Vault

log = logging.getLogger(__name__)

PROOF_SECONDS = 30.0
"""A proof lapses, so that a lost key does not lock every server out for good."""
_KIND = "key-proof"
_MISMATCH = (
    f"another server on this store encrypts with a secret key that this one lacks; give every replica "
    f"the same {spell('secret_key')}. A server counts until {PROOF_SECONDS:g} s after it stops."
)


class KeyCheck:
    """Running servers keep a record sealed with their key, and each must be able to open them all."""

    def __init__(self, settings: Settings, store: Store, vault: Vault) -> None:
        # Processes on one SQLite file share the key beside it.
        self._applies = locate(settings.store, Path()).system in ("Postgres", "Redis")
        self._store = store
        self._vault = vault

    async def join(self) -> None:
        if not self._applies:
            return
        if await self._agrees():
            key = await self._prove()
            if await self._agrees():  # Again, for a server that is starting at the same moment.
                return
            await self._store.write(Delete(key))
        raise ConfigError(_MISMATCH)

    async def keep(self) -> None:
        while self._applies:
            await asyncio.sleep(PROOF_SECONDS / 3)
            with suppress(TurnError):  # The store has logged it.
                await self._prove()
                if not await self._agrees():
                    log.error(_MISMATCH)

    async def _prove(self) -> Key:
        key = Key(SERVER, _KIND, (await self._vault.derive(_KIND)).hex())
        proof = await self._vault.seal(b"", key)
        await self._store.write(Put(key, proof, expires_at=time.time() + PROOF_SECONDS))
        return key

    async def _agrees(self) -> bool:
        proofs, _ = await self._store.list(SERVER, _KIND)
        try:
            for proof in proofs:
                await self._vault.open(proof.value, proof.key)
        except TurnError:
            return False
        return True
