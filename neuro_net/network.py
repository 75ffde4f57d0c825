"""Runs a registry inside the calling program, with no server."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing
from os import PathLike, fspath
from typing import Any, Self, Unpack

from neuro_net.chatting import TurnOptions, final_of, make_turn
from neuro_net.config.settings import Settings
from neuro_net.errors import ConfigError, did_you_mean
from neuro_net.events import Event, Final, Turn
from neuro_net.neuro_san import imports
from neuro_net.service import Service
from neuro_net.service.catalog import Catalog, errors_in


class Network:
    """Use it as `async with Network.load(path) as network`, or call `aclose` when done."""

    def __init__(self, name: str, settings: Settings, catalog: Catalog) -> None:
        self.name = name
        self._opener = Service.open(settings, catalog)
        self._service: Service | None = None
        self._opening = asyncio.Lock()
        self._closing = AsyncExitStack()

    @classmethod
    def load(cls, path: str | PathLike[str], *, network: str | None = None, **settings: Any) -> Self:
        """Load a network file, or a registry with `network` naming the one to chat with by default.

        Raises ConfigError with that network's problems. `settings` are those of the server.
        """
        loaded = Settings.load(**{"reload": False, **settings}, registry=fspath(path))
        imports.install()
        catalog = Catalog.load(loaded)
        listed = [name for name, each in catalog.served.items() if each.entry.public]
        name = network or next(iter(listed or catalog.served), "")
        if name not in catalog.served:
            unknown = f"{path} has no network '{name}'{did_you_mean(name, catalog.served)}"
            raise ConfigError(*errors_in(catalog.problems) or [unknown])
        if problems := errors_in(catalog.served[name].problems):
            raise ConfigError(*problems)
        return cls(name, loaded, catalog)

    def stream(
        self, text: str, *, network: str | None = None, **options: Unpack[TurnOptions]
    ) -> AsyncGenerator[Event, None]:
        """Send one message and yield events, ending in a Final or an Error."""
        return self._run(make_turn(network or self.name, text, options, tokens=True))

    async def chat(self, text: str, *, network: str | None = None, **options: Unpack[TurnOptions]) -> Final:
        """Send one message and return the answer, or raise TurnError."""
        return await final_of(self._run(make_turn(network or self.name, text, options, tokens=False)))

    async def _run(self, turn: Turn) -> AsyncGenerator[Event, None]:
        async with aclosing((await self._opened()).stream(turn)) as events:
            async for event in events:
                yield event

    async def _opened(self) -> Service:
        async with self._opening:
            self._service = self._service or await self._closing.enter_async_context(self._opener)
        return self._service

    async def aclose(self) -> None:
        await self._closing.aclose()

    async def __aenter__(self) -> Self:
        await self._opened()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
