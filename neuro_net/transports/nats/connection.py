"""A client's way to networks through NATS alone. It stands in for the gRPC connection."""

import asyncio
import math
import threading
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing
from functools import partial
from typing import Any, TypeVar

from google.protobuf import message_factory
from google.protobuf.message import Message

from neuro_net.errors import Code, ConfigError, TurnError
from neuro_net.runtime.mesh.contract import Address
from neuro_net.transports.nats import wire
from neuro_net.transports.nats.link import Link
from neuro_net.transports.nats.location import Location
from neuro_net.transports.nats.roll import Roll
from neuro_net.transports.nats.subjects import CLIENTS, read_address, spelt
from neuro_net.v1 import agents_pb2 as pb

T = TypeVar("T")

_ASK_SECONDS = 30.0
_NO_LIMIT = 2**31  # The server has the limit, and names it.
_MAX_LISTING = 64


class NatsConnection:
    """Connects at the first call, and again at the first after a connection is lost."""

    def __init__(self, url: str, tls: object, api_key: str | None) -> None:
        if tls:
            raise ConfigError("for NATS, TLS is set in the URL: tls://HOST:PORT?ca=FILE")
        self._location = Location.parse(url)
        self.address = self._location.label
        self._me = Address(CLIENTS, self._location.name)
        self._credential = (api_key or "").strip() or None
        self._last_network = ""
        self._link: Link | None = None
        self._roll: Roll | None = None
        self._connecting = asyncio.Lock()

    async def ask(self, method: str, request: Message, timeout: float | None = _ASK_SECONDS) -> Any:
        if method == "List" and not self._location.network:
            return await self._list(request)
        return await self._ask(self._target(request), method, request, self._credential, timeout)

    async def stream(
        self, method: str, request: Message, timeout: float | None
    ) -> AsyncGenerator[pb.ChatEvent]:
        to = self._target(request)
        # The network keeps the deadline, and a line notices if the network is gone.
        cover = wire.Cover(method, timeout if timeout != math.inf else None, self._credential)
        replies = wire.call(await self._linked(), self._me, to, cover, request.SerializeToString(), _NO_LIMIT)
        async with aclosing(replies):
            async for _, body in replies:
                with wire.reading(to):
                    event = pb.ChatEvent.FromString(body)
                yield event
                if event.WhichOneof("event") in ("final", "error"):
                    return

    async def close(self) -> None:
        link, self._link = self._link, None
        if link:
            await link.close()

    async def _ask(
        self, to: Address, method: str, request: Message, credential: str | None, timeout: float | None
    ) -> Any:
        kind = pb.DESCRIPTOR.services_by_name["Agents"].methods_by_name[method].output_type
        cover = wire.Cover(method, credential=credential)
        replies = wire.call(await self._linked(), self._me, to, cover, request.SerializeToString(), _NO_LIMIT)
        try:
            async with asyncio.timeout(timeout), aclosing(replies):
                _, body = await anext(replies)
        except TimeoutError:
            raise TurnError(Code.TIMEOUT, f"{to} did not answer in time") from None
        with wire.reading(to):
            return message_factory.GetMessageClass(kind).FromString(body)

    async def _list(self, request: Message) -> pb.ListResponse:
        """The credential is not sent: anyone can announce a network, and would be given it."""
        room = asyncio.Semaphore(_MAX_LISTING)

        async def listed(address: Address) -> list[pb.NetworkInfo]:
            try:
                async with room:
                    networks = list((await self._ask(address, "List", request, None, 5)).networks[:1])
            except TurnError as error:
                networks = [pb.NetworkInfo()] if error.code is Code.UNAUTHENTICATED else []
            for each in networks:
                each.name = str(address)
            return networks

        link = await self._linked()
        self._roll = self._roll or Roll(link)
        found = await asyncio.gather(*map(listed, await self._roll.matching("*.*")))
        return pb.ListResponse(networks=[each for networks in found for each in networks])

    def _target(self, request: Any) -> Address:
        """A request that names no network goes to the URL's, or else to the one that was named last."""
        named = getattr(getattr(request, "turn", request), "network", "")
        self._last_network = named or self._last_network
        if not (name := named or self._location.network or self._last_network):
            raise TurnError(Code.INVALID_REQUEST, f"name the network: {self.address}/NAMESPACE.NAME")
        if (address := read_address(spelt(Address.parse(name[:2000])))) is None:
            raise TurnError(Code.NOT_FOUND, f"'{name[:200]}' is not an address, which is NAMESPACE.NAME")
        return address

    async def _linked(self) -> Link:
        async with self._connecting:
            if self._link is None or self._link.closed.is_set():
                try:
                    self._link, self._roll = await Link.connect(self._location), None
                except ConfigError as error:
                    raise TurnError(Code.UNAUTHENTICATED, str(error)) from None
                await self._link.attend(self._me)
            return self._link


class BlockingNatsConnection:
    """Blocks where a NatsConnection would wait. NATS needs an event loop, so one runs in a thread."""

    def __init__(self, url: str, tls: object, api_key: str | None) -> None:
        self._new = partial(NatsConnection, url, tls, api_key)
        self._connection = self._new()
        self.address = self._connection.address
        self._running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None
        self._starting = threading.Lock()

    async def ask(self, method: str, request: Message, timeout: float | None = _ASK_SECONDS) -> Any:
        return self._finish(self._connection.ask(method, request, timeout))

    async def stream(
        self, method: str, request: Message, timeout: float | None
    ) -> AsyncGenerator[pb.ChatEvent]:
        events, reading = self._connection.stream(method, request, timeout), asyncio.Lock()

        async def step() -> pb.ChatEvent | None:
            async with reading:
                return await anext(events, None)

        async def end() -> None:
            async with reading:  # An interrupted step may still be unwinding.
                await events.aclose()

        try:
            while (event := self._finish(step())) is not None:
                yield event
        finally:
            self._finish(end())

    async def close(self) -> None:
        if self._running:
            self._finish(self._connection.close())
            (loop, thread), self._running, self._connection = self._running, None, self._new()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    def _finish(self, work: Coroutine[Any, Any, T]) -> T:
        with self._starting:
            if self._running is None:
                loop = asyncio.new_event_loop()
                self._running = loop, threading.Thread(target=loop.run_forever, daemon=True)
                self._running[1].start()
        future = asyncio.run_coroutine_threadsafe(work, self._running[0])
        try:
            return future.result()
        finally:
            future.cancel()
