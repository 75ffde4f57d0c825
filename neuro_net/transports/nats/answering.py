"""Takes the calls that reach a server's networks: finds out who asks, and lets the service answer."""

import asyncio
import logging
import secrets
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing, closing, suppress

from nats.aio.msg import Msg

from neuro_net.config.settings import spell
from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError
from neuro_net.runtime.mesh.contract import Address
from neuro_net.runtime.mesh.visiting import Visitor
from neuro_net.runtime.outside.hops import DEPTH_HEADER, REQUEST_ID
from neuro_net.service import Service
from neuro_net.telemetry.tracing import incoming
from neuro_net.transports.nats import wire
from neuro_net.transports.nats.line import Line, too_large
from neuro_net.transports.nats.link import Link
from neuro_net.transports.nats.methods import Methods
from neuro_net.transports.nats.subjects import CLIENTS, OPEN, Route
from neuro_net.transports.nats.trust import Trust

log = logging.getLogger(__name__)

REQUEST_SECONDS = 60.0
SPARE_CALLS = 1024
"""Beyond the turns in flight, for the calls that run none."""


class Answering:
    def __init__(self, service: Service, link: Link, trust: Trust) -> None:
        self.tasks: set[asyncio.Task[None]] = set()
        self._service = service
        self._link = link
        self._trust = trust
        self._limit = service.settings.max_message_bytes
        self._forwarded = service.settings.forwarded_headers.replace(",", " ").split()

    async def on_knock(self, message: Msg) -> None:
        route, back = Route.read(message.subject), Route.read(message.reply)
        # The answer goes to the sender that the subject names, and never where a message asks.
        if route and back and back.place != OPEN and back == route.back(back.place):
            if str(route._replace(place=self._link.id)) in self._link.lines:
                return
            line = self._link.pick_up(back)
            task = asyncio.create_task(self._answer(line, route.to))
            line.on_failure = task.cancel
            self.tasks.add(task)
            task.add_done_callback(self.tasks.discard)

    async def _answer(self, line: Line, me: Address) -> None:
        with closing(line), suppress(TurnError):
            try:
                async with aclosing(await self._replies(line, me)) as replies:
                    async for reply in replies:
                        if len(reply) > self._limit:
                            raise too_large(f"a reply from {me}", self._limit)
                        await line.send(reply)
                return
            except TurnError as error:
                failure = error
            except TimeoutError:
                failure = TurnError(
                    Code.TIMEOUT, f"the request took more than {REQUEST_SECONDS:g} s to arrive"
                )
            except Exception as error:  # Tools fill events with what they like, and its text may quote that.
                failure = TurnError(Code.INTERNAL, f"{me} cannot send its reply ({type(error).__name__})")
            level = logging.DEBUG if failure.code is Code.NOT_FOUND else logging.WARNING
            log.log(
                level,
                "call by %r failed [%s %s]: %s",
                str(line.peer),
                failure.code,
                failure.error_id,
                failure,
            )
            await line.send(wire.refusal(failure))

    async def _replies(self, line: Line, me: Address) -> AsyncGenerator[bytes, None]:
        await self._check(line.peer, me)
        challenge = secrets.token_bytes(16)
        async with asyncio.timeout(REQUEST_SECONDS):
            await line.send(wire.REPLY + challenge)
            first = await line.receive(wire.MAX_COVER_BYTES, "a caller's credential, claims and headers")
            signature, _, text = first.partition(b"\n")
            with wire.reading(line.peer, Code.INVALID_REQUEST):
                cover = wire.COVER.validate_json(text)
                signed = signature.decode(), wire.statement(line.peer, me, challenge, text)
            caller = await self._caller(line.peer, cover, *signed)
            request = await line.receive(self._limit)
        if wire.digest(request) != cover.digest:
            raise TurnError(Code.UNAUTHENTICATED, "the request is not the one that was signed")
        incoming.set(cover.headers)
        return Methods(self._service, me, line.peer, cover, request).answer(caller)

    async def _check(self, sender: Address, me: Address) -> None:
        if len(self.tasks) > self._service.settings.max_turns + SPARE_CALLS:
            message = f"{me} has too many calls, by the limit of {spell('max_turns')}"
            raise TurnError(Code.OVERLOADED, message, retry_after=1)
        mesh = (await self._service.spec(me.name)).mesh
        if mesh is None or mesh.namespace != me.namespace:
            raise TurnError(Code.NOT_FOUND, f"{me} is not on the mesh")
        if sender.namespace != CLIENTS and not sender.is_accepted_by(mesh):
            raise TurnError(Code.NOT_FOUND, f"{me} does not accept {sender}")

    async def _caller(
        self, sender: Address, cover: wire.Cover, signature: str, signed: bytes
    ) -> Caller | None:
        """None is a peer that asks for no one, and so may run nothing."""
        if sender.namespace == CLIENTS:
            headers = {REQUEST_ID: str(uuid.uuid4())} if REQUEST_ID in self._forwarded else {}
            return await self._service.authenticate(cover.credential, "", headers)
        if (who := self._trust.admit(sender, cover.key, signature, signed, cover.identity)) is None:
            return None
        headers = {k: v for k, v in cover.headers.items() if k in (*self._forwarded, DEPTH_HEADER)}
        return Visitor(who.tenant, who.subject, who.address, headers, scopes=who.scopes, claims=who.claims)
