"""How a server's networks find their peers and call them."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass

from pydantic import TypeAdapter

from neuro_net.config.schema import MeshSpec, NetworkSpec
from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError
from neuro_net.events import Error, Event, Final, Turn
from neuro_net.runtime.mesh.contract import Address, Handback, Handover, NotReached, Offer
from neuro_net.transports.grpc.codec import decode_event, encode
from neuro_net.transports.nats import wire
from neuro_net.transports.nats.line import too_large
from neuro_net.transports.nats.link import Link
from neuro_net.transports.nats.roll import Roll
from neuro_net.transports.nats.trust import Trust
from neuro_net.v1 import agents_pb2 as pb

MAX_OFFER_BYTES = 2**18
MAX_ASKING = 64
PATIENCE_SECONDS = 2.0
"""How long an agent waits for a peer's offer before it starts without."""
RETRY_PATIENCE_SECONDS = 0.2
RETRY_SECONDS = 1.0

_OFFER, _HANDBACK = TypeAdapter(Offer), TypeAdapter(Handback)


@dataclass(slots=True)
class _Inquiry:
    servers: frozenset[str]
    """The answer holds for as long as these are the servers that announce the peer."""
    task: "asyncio.Task[Offer | TurnError]"
    waited_until: float
    retry_at: float = math.inf


class NatsPeers:
    """Lives as long as one link."""

    def __init__(self, link: Link, specs: Mapping[str, NetworkSpec], trust: Trust, limit: int) -> None:
        """`specs` is kept up to date with the registry's networks that are on the mesh."""
        self._roll = Roll(link)
        self._link = link
        self._specs = specs
        self._trust = trust
        self._limit = limit
        self._inquiries: dict[tuple[Address, str], dict[Address, _Inquiry]] = {}
        self._asking = asyncio.Semaphore(MAX_ASKING)

    async def find(self, network: str, pattern: str) -> dict[Address, Offer | TurnError]:
        (me, mesh), live = self._member(network), await self._roll.matching(pattern)
        if self._link.closed.is_set():
            raise NotReached(Code.UNAVAILABLE, "there is no connection to NATS")
        known, now = self._inquiries.get((me, pattern), {}), time.monotonic()
        inquiries = self._inquiries[me, pattern] = {
            peer: self._inquiry(me, peer, servers, known.get(peer), now)
            for peer, servers in live.items()
            if peer != me and peer.is_accepted_by(mesh)
        }
        if waiting := [
            each for each in inquiries.values() if each.waited_until > now and not each.task.done()
        ]:
            seconds = max(each.waited_until for each in waiting) - now
            await asyncio.wait([each.task for each in waiting], timeout=seconds)
        return {
            peer: each.task.result()
            if each.task.done()
            else TurnError(Code.TIMEOUT, f"{peer} does not answer")
            for peer, each in inquiries.items()
        }

    async def call(
        self, network: str, peer: Address, turn: Turn, caller: Caller, handover: Handover
    ) -> AsyncGenerator[Event | Handback, None]:
        me, mesh = self._member(network)
        if not peer.is_accepted_by(mesh):
            raise NotReached(Code.NOT_FOUND, f"{me} no longer accepts {peer}")
        # The person at this server's console is not the one at the peer's.
        claims = {name: value for name, value in caller.claims.items() if name != "console"}
        identity = wire.Identity(caller.tenant, caller.subject, caller.address, caller.scopes, claims)
        cover = wire.Cover("Chat", turn.timeout, None, identity, self._trust.public_key, {**caller.headers})
        try:
            request = wire.dumps(handover) + b"\n" + encode(turn, pb.ChatRequest).SerializeToString()
        except TurnError as error:
            raise NotReached(error.code, error.message) from None
        replies = wire.call(self._link, me, peer, cover, request, self._limit, self._trust.sign)
        try:
            async with aclosing(replies):
                async for kind, body in replies:
                    if (event := _event(peer, kind, body)) is not None:
                        yield event
                    if isinstance(event, Final | Error):
                        return
        except wire.Refused as error:
            yield Error.of(error)

    def _member(self, network: str) -> tuple[Address, MeshSpec]:
        """Only the registry gives a network an address, so a reservation cannot claim one."""
        if (spec := self._specs.get(network)) is None or spec.mesh is None:
            raise NotReached(Code.NOT_FOUND, f"{network} is not on the mesh: it needs a `mesh` block")
        return Address(spec.mesh.namespace, network), spec.mesh

    def _inquiry(
        self, me: Address, peer: Address, servers: frozenset[str], known: _Inquiry | None, now: float
    ) -> _Inquiry:
        is_same = known is not None and known.servers == servers
        if known and is_same and now < known.retry_at:
            return known
        patience = RETRY_PATIENCE_SECONDS if is_same else PATIENCE_SECONDS
        inquiry = _Inquiry(servers, asyncio.create_task(self._ask(me, peer)), now + patience)

        def note_failure(task: "asyncio.Task[Offer | TurnError]") -> None:
            answer = None if task.cancelled() else task.result()
            is_final = isinstance(answer, wire.Refused) and answer.code is not Code.OVERLOADED
            if not (isinstance(answer, Offer) or is_final):
                inquiry.retry_at = time.monotonic() + RETRY_SECONDS

        inquiry.task.add_done_callback(note_failure)
        return inquiry

    async def _ask(self, me: Address, peer: Address) -> Offer | TurnError:
        cover = wire.Cover("Offer", key=self._trust.public_key)
        replies = wire.call(self._link, me, peer, cover, b"", MAX_OFFER_BYTES, self._trust.sign)
        try:
            async with self._asking, asyncio.timeout(10), aclosing(replies):
                _, body = await anext(replies)
            with wire.reading(peer):
                return _OFFER.validate_json(body)
        except TimeoutError:
            return TurnError(Code.TIMEOUT, f"{peer} does not answer")
        except TurnError as error:
            if error.code is Code.TOO_LARGE:
                return too_large(f"the offer of {peer}", MAX_OFFER_BYTES, "a description with its parameters")
            return error.with_traceback(None)


def _event(peer: Address, kind: bytes, body: bytes) -> Event | Handback | None:
    with wire.reading(peer):
        if kind == wire.HANDBACK:
            return _HANDBACK.validate_json(body)
        return decode_event(pb.ChatEvent.FromString(body))
