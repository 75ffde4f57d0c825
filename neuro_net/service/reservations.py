"""Temporary networks that tools and middleware deploy. They live in the store, so every replica has them."""

import asyncio
import logging
import re
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

from neuro_net import jsonish
from neuro_net.config.settings import spell
from neuro_net.context import Caller, Reservation
from neuro_net.errors import Code, ConfigError, TurnError
from neuro_net.events import Json
from neuro_net.runtime.network import CompiledNetwork
from neuro_net.runtime.run import Resources
from neuro_net.service.catalog import Catalog
from neuro_net.service.vetting import compile_untrusted
from neuro_net.stores.base import ABSENT, Conflict, Key, Put

log = logging.getLogger(__name__)

MAX_LIFETIME = 24 * 3600.0
MAX_SPEC_BYTES = 2**20
MAX_COMPILED = 256
_ID = re.compile(r"[\w.-]{0,100}[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class _Compiled(NamedTuple):
    network: CompiledNetwork
    vetted_for: tuple[Catalog, frozenset[str] | None]


class Reservations:
    def __init__(self, resources: Resources, retire: Callable[[Collection[CompiledNetwork]], None]) -> None:
        self._resources = resources
        self._retire = retire
        self._storing = asyncio.Lock()
        self._compiled: OrderedDict[Key, _Compiled] = OrderedDict()

    async def find(self, id: str, caller: Caller, catalog: Catalog) -> CompiledNetwork | None:
        """The caller's own reservation with that id, if it has not expired."""
        key = Key(caller.tenant, "reservation", id)
        record = await self._resources.store.get(key) if _ID.fullmatch(id) else None
        if record is None or record.owner != caller.subject:
            return None
        known = self._compiled.get(key)
        if known and known.vetted_for == (catalog, caller.scopes):
            self._compiled.move_to_end(key)
            return known.network
        try:
            content = jsonish.loads(record.value)
            if "copy_of" in content:
                return _copy(id, catalog.find(content["copy_of"]))
            network = await _compile(id, content, caller, catalog)
        except (ConfigError, TurnError, ValueError, LookupError, TypeError) as error:
            kind = type(error).__name__
            log.error("the reservation %s is damaged, or no longer fits the registry: %s", id, kind)
            return None
        if replaced := self._compiled.pop(key, None):
            self._retire([replaced.network])
        self._compiled[key] = _Compiled(network, (catalog, caller.scopes))
        if len(self._compiled) > MAX_COMPILED:
            self._retire([self._compiled.popitem(last=False)[1].network])
        return network

    def close(self) -> None:
        self._retire([each.network for each in self._compiled.values()])

    async def deploy(self, contents: Mapping[Reservation, Json], caller: Caller, catalog: Catalog) -> None:
        """All or none. A spec that is not valid, or not allowed, raises ValueError."""
        values = {reservation: jsonish.dumps(content) for reservation, content in contents.items()}
        for reservation, value in values.items():
            if len(value) > MAX_SPEC_BYTES:
                raise ValueError(f"a reserved network may have at most {MAX_SPEC_BYTES} bytes")
            try:
                if "spec" in (content := jsonish.loads(value)):
                    await (await _compile(reservation.id, content, caller, catalog)).aclose()
            except ConfigError as error:
                raise ValueError(f"the network cannot be deployed:\n{error}") from None
        async with self._storing:
            while not await self._try_to_store(values, caller):
                log.debug("another server deployed a reservation at the same moment")

    async def _try_to_store(self, values: Mapping[Reservation, bytes], caller: Caller) -> bool:
        """The tenant's ledger of expiry times makes the cap hold when deployments race."""
        store, limit, now = self._resources.store, self._resources.settings.max_reservations, time.time()
        ledger_key = Key(caller.tenant, "reservation-ledger", "")
        ledger = await store.get(ledger_key)
        expiries = {id: at for id, at in jsonish.loads(ledger.value).items() if at > now} if ledger else {}
        if again := [each.id for each in values if each.id in expiries]:
            raise ValueError(f"{again[0]} is already deployed")
        if len(expiries) + len(values) > limit:
            message = (
                f"there would be more than {limit} reservations, the limit of {spell('max_reservations')}"
            )
            raise TurnError(Code.LIMIT_EXCEEDED, message)
        puts = []
        for each, value in values.items():
            each.expires_at = expiries[each.id] = now + each.lifetime
            key = Key(caller.tenant, "reservation", each.id)
            puts.append(Put(key, value, owner=caller.subject, expires_at=each.expires_at))
        version = ledger.version if ledger else ABSENT
        try:
            await store.write(
                *puts, Put(ledger_key, jsonish.dumps(expiries), version, expires_at=max(expiries.values()))
            )
        except Conflict:
            return False
        return True


def _copy(id: str, original: CompiledNetwork) -> CompiledNetwork:
    """It follows its original, guards included, so it stores none of its keys and has nothing to close."""
    return replace(original, spec=original.spec.model_copy(update={"name": id}))


async def _compile(id: str, content: Json, caller: Caller, catalog: Catalog) -> CompiledNetwork:
    return await asyncio.to_thread(compile_untrusted, id, content["spec"], content["peers"], catalog, caller)


class Reservationist:
    """The injected `reservationist`."""

    def __init__(
        self, reservations: Reservations, caller: Caller, catalog: Catalog, find: Callable[[str], object]
    ) -> None:
        self._deploy = partial(reservations.deploy, caller=caller, catalog=catalog)
        self._find = find
        self._issued: dict[Reservation, str] = {}
        self._batch: dict[Reservation, Json] | None = None
        self._deployed = asyncio.Event()

    async def reserve(self, lifetime_in_seconds: float = MAX_LIFETIME, prefix: str = "") -> Reservation:
        if not lifetime_in_seconds > 0:
            raise ValueError("a reservation's lifetime must be more than 0 seconds")
        label = re.sub(r"[^A-Za-z0-9_.-]", "_", prefix)[:80].rstrip("-")
        lifetime = min(float(lifetime_in_seconds), MAX_LIFETIME)
        reservation = Reservation(f"{label}-{uuid.uuid4()}".lstrip("-"), lifetime, time.time() + lifetime)
        self._issued[reservation] = reservation.id
        return reservation

    def validate_with(self, external_networks: Any = None, mcp_servers: Any = None) -> Self:
        return self

    async def deploy(self, specs: Mapping[Reservation, Json], confirmation: bool = False) -> asyncio.Event:
        peers = list(self._issued.values())
        return await self._submit({each: {"spec": spec, "peers": peers} for each, spec in specs.items()})

    async def deploy_one(
        self, reservation: Reservation, spec: Json, confirmation: bool = False
    ) -> asyncio.Event:
        return await self.deploy({reservation: spec})

    async def deploy_copy(self, reservation: Reservation, network: str) -> asyncio.Event:
        try:
            self._find(network)
        except TurnError as error:
            raise ValueError(error.message) from None
        return await self._submit({reservation: {"copy_of": network}})

    async def _submit(self, contents: dict[Reservation, Json]) -> asyncio.Event:
        if any(self._issued.get(each) != each.id for each in contents):
            raise ValueError("only a reservation from this reservationist's `reserve` can be deployed")
        if self._batch is not None:
            self._batch |= contents
        elif contents:
            await self._deploy(contents)
            self._deployed.set()
        return self._deployed

    async def __aenter__(self) -> None:
        self._batch, self._deployed = {}, asyncio.Event()

    async def __aexit__(self, failure: object, *_: object) -> None:
        batch, self._batch = self._batch, None
        if batch and not failure:
            await self._submit(batch)
