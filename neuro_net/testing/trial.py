"""Runs one middleware in a one-agent network, on a scripted model."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from neuro_net.config.builder import NetworkBuilder
from neuro_net.config.settings import Settings
from neuro_net.errors import ConfigError
from neuro_net.events import Error, Event, Final, Json, Turn
from neuro_net.runtime.models.calls import Options
from neuro_net.runtime.models.route import Route, interceptor
from neuro_net.service import Service
from neuro_net.service.catalog import Catalog, errors_in
from neuro_net.testing.model import ScriptedModel
from neuro_net.testing.script import Request, Script

_NAME = "agent"


@dataclass(frozen=True)
class Trial:
    requests: list[Request]
    """What models were sent, the middleware's own included."""
    events: list[Event]
    """The turn's trace, ending in a Final or an Error."""

    @property
    def error(self) -> Error | None:
        return last if isinstance(last := self.events[-1], Error) else None

    @property
    def final(self) -> Final:
        """Raises the TurnError of a turn that failed."""
        if self.error:
            raise self.error.exception()
        last = self.events[-1]
        assert isinstance(last, Final)
        return last


def run_middleware(
    middleware: Any,
    text: str = "Hello.",
    *,
    script: Script = None,
    tools: Sequence[Any] = (),
    instructions: str = "Help the user.",
    sly_data: Json | None = None,
    chat_context: Json | None = None,
) -> Trial:
    """`middleware` is what NetworkBuilder takes, or a list of such. Raises ConfigError as a load would."""
    builder = NetworkBuilder(_NAME, model={"class": "neuro_net.testing.ScriptedModel"}).agent(
        _NAME,
        instructions,
        tools=tools,
        middleware=middleware if isinstance(middleware, list | tuple) else [middleware],
        allow={"to_upstream": {"sly_data": True}},
    )
    turn = Turn(_NAME, text, sly_data or {}, chat_context, trace=True)
    with ThreadPoolExecutor(1) as thread:  # An async test's thread already runs an event loop.
        return thread.submit(asyncio.run, _run(builder, turn, ScriptedModel(script))).result()


async def _run(builder: NetworkBuilder, turn: Turn, model: ScriptedModel) -> Trial:
    settings = Settings(store="memory://", reload=False)
    catalog = Catalog.of(builder, settings)
    if problems := errors_in(catalog.served[_NAME].problems):
        raise ConfigError(*problems)
    scripted = catalog.project.models.adopt(model).route

    async def answer(_: Route, messages: list[BaseMessage], options: Options) -> AIMessage:
        return await scripted.send(messages, options)

    interceptor.set(answer)
    async with Service.open(settings, catalog) as service:
        return Trial(model.requests, [event async for event in service.stream(turn)])
