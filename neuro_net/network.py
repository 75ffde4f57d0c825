"""Runs a registry inside the calling program, with no server."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, aclosing
from functools import partial
from os import PathLike, fspath
from typing import Any, Self, Unpack

from neuro_net.chatting import TurnOptions, final_of, make_turn
from neuro_net.config.builder import NetworkBuilder
from neuro_net.config.settings import Settings
from neuro_net.descriptions import Session, SessionPage
from neuro_net.errors import ConfigError, did_you_mean
from neuro_net.events import Decision, Event, Final, Turn
from neuro_net.neuro_san import imports
from neuro_net.service import Service
from neuro_net.service.catalog import Catalog, errors_in


class Network:
    """Use it as `async with Network.load(path) as network`, or call `aclose` when done."""

    def __init__(self, name: str, settings: Settings, catalog: Catalog) -> None:
        self.name = name
        self._open = partial(Service.open, settings, catalog)
        self._service: Service | None = None
        self._opening = asyncio.Lock()
        self._closing = AsyncExitStack()

    @classmethod
    def load(
        cls, source: str | PathLike[str] | NetworkBuilder, *, network: str | None = None, **settings: Any
    ) -> Self:
        """Load a network file, a builder, or a registry in which `network` is the one to chat with.

        Raises ConfigError with that network's problems. `settings` are those of the server.
        """
        imports.install()
        if isinstance(source, NetworkBuilder):
            loaded = Settings.load(**settings | {"reload": False})
            catalog, network = Catalog.of(source, loaded), network or source.name
        else:
            loaded = Settings.load(**{"reload": False, **settings}, registry=fspath(source))
            catalog = Catalog.load(loaded)
        listed = [name for name, each in catalog.served.items() if each.entry.public]
        name = network or next(iter(listed or catalog.served), "")
        if name not in catalog.served:
            unknown = f"{source} has no network '{name}'{did_you_mean(name, catalog.served)}"
            raise ConfigError(*errors_in(catalog.problems) or [unknown])
        if problems := errors_in(catalog.served[name].problems):
            raise ConfigError(*problems)
        return cls(name, loaded, catalog)

    def stream(
        self, text: str = "", *, network: str | None = None, **options: Unpack[TurnOptions]
    ) -> AsyncGenerator[Event, None]:
        """Send one message and yield events, ending in a Final or an Error."""
        turn = self._turn(network, text, options, tokens=True)
        return self._events(lambda service: service.stream(turn))

    async def chat(self, text: str, *, network: str | None = None, **options: Unpack[TurnOptions]) -> Final:
        """Send one message and return the answer, or raise TurnError."""
        turn = self._turn(network, text, options, tokens=False)
        return await final_of(self._events(lambda service: service.stream(turn)))

    async def decide(
        self, *answers: Decision, network: str | None = None, **options: Unpack[TurnOptions]
    ) -> Final:
        """Answer approvals of one paused turn, and return what it comes to, or raise TurnError."""
        options["decisions"] = answers
        return await self.chat("", network=network, **options)

    async def start(
        self, text: str = "", *, network: str | None = None, **options: Unpack[TurnOptions]
    ) -> str:
        """Begin a turn without waiting for it, and return the request id with which to rejoin it."""
        return await (await self._opened()).start(self._turn(network, text, options, tokens=True))

    def rejoin(self, request_id: str, cursor: int | None = 0) -> AsyncGenerator[Event, None]:
        """Yield a recorded turn's events after the cursor, ending in a Final or an Error."""
        return self._events(lambda service: service.rejoin(request_id, cursor))

    async def sessions(self, *, after: str | None = None, limit: int = 100) -> SessionPage:
        return await (await self._opened()).sessions(after=after, limit=limit)

    async def session(self, id: str) -> Session:
        return await (await self._opened()).session(id)

    async def delete_session(self, id: str) -> None:
        await (await self._opened()).delete_session(id)

    async def expire_sessions(self, older_than: float) -> int:
        """Delete the sessions that have been idle for that many seconds. Returns how many."""
        return await (await self._opened()).expire_sessions(older_than)

    def _turn(self, network: str | None, text: str, options: TurnOptions, *, tokens: bool) -> Turn:
        default = "" if options.get("decisions") else self.name
        return make_turn(network or default, text, options, tokens=tokens)

    async def _events(
        self, ask: Callable[[Service], AsyncGenerator[Event, None]]
    ) -> AsyncGenerator[Event, None]:
        async with aclosing(ask(await self._opened())) as events:
            async for event in events:
                yield event

    async def _opened(self) -> Service:
        async with self._opening:
            self._service = self._service or await self._closing.enter_async_context(self._open())
        return self._service

    async def aclose(self) -> None:
        if self._service:
            await self._service.settle()
        await self._closing.aclose()

    async def __aenter__(self) -> Self:
        await self._opened()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
