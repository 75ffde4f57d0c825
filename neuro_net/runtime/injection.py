"""Makes the live objects that tools and middleware ask for by parameter name."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from neuro_net.config.schema import Allow
from neuro_net.config.source import Source
from neuro_net.events import Event, Json, Message, Progress, Usage
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.sly_data import copy_data
from neuro_net.runtime.variables import VariablesView
from neuro_net.stores.scoped import ScopedStore


def origin_of(frame: Frame) -> list[Json]:
    return [{"tool": n, "instantiation_index": i} for n, i in zip(frame.origin, frame.instances, strict=True)]


def origin_text(frame: Frame) -> str:
    steps = zip(frame.origin, frame.instances, strict=True)
    return ".".join(name if index == 1 else f"{name}-{index:02}" for name, index in steps)


@dataclass(frozen=True, slots=True, repr=False)
class Reporter:
    """The `journal` and the `progress_reporter`."""

    _frame: Frame

    def write(self, text: str, structure: Json | None = None) -> None:
        if self._frame.tracing:
            self._send(Message(role="note", text=str(text), structure=copy_data(structure)))

    async def write_message(self, message: BaseMessage | str, origin: list[Json] | None = None) -> None:
        text = message.text if isinstance(message, BaseMessage) else message
        self.write(text, getattr(message, "structure", None))

    async def write_message_if_next_not_dupe(self, message: BaseMessage | str) -> None:
        await self.write_message(message)

    def get_origin(self) -> list[Json]:
        return origin_of(self._frame)

    def report(self, text: str = "", structure: Json | None = None) -> None:
        if not isinstance(structure, dict | None):
            raise ValueError(f"a progress structure must be a dict, not {type(structure).__name__}")
        streaming = self._frame.nearest_agent.streaming
        if structure and "memory" in structure and streaming and not streaming.show_memory:
            return
        if text or structure is not None:
            self._send(Progress(text=str(text), structure=copy_data(structure)))

    async def async_report_progress(self, structure: Json | None, content: str = "") -> None:
        self.report(content, structure)

    def _send(self, event: Event) -> None:
        loop = self._frame.run.loop
        if asyncio._get_running_loop() is loop:
            self._frame.emit(event)
        else:
            loop.call_soon_threadsafe(self._frame.emit, event)


@dataclass(frozen=True, slots=True, repr=False)
class Capsule:
    """The `activation_capsule`."""

    _frame: Frame

    @property
    def network(self) -> str:
        return self._frame.network.home

    @property
    def usage(self) -> Usage:
        return self._frame.run.usage.copy()

    @property
    def conversation(self) -> str | None:
        return self._frame.run.conversation

    @property
    def project_root(self) -> Path:
        return self._frame.run.resources.root

    @property
    def has_model(self) -> bool:
        return self._frame.nearest_agent.has_model

    def mask(self, text: str) -> str:
        return self._frame.run.mask(text)

    @property
    def network_store(self) -> ScopedStore:
        return ScopedStore(self._frame.run.resources.store, "", self.network)

    def screen(self, value: Any) -> Any:
        return self._frame.screen(value)

    async def secret(self, purpose: str) -> bytes:
        return await self._frame.run.resources.vault.derive(f"middleware:{purpose}")

    def after_turn(self, job: Callable[[], Awaitable[object]]) -> None:
        run = self._frame.run
        start = partial(run.resources.background.start, job, self._frame.explain)
        run.afterwards.append(partial(copy_context().run, start))  # Its model calls find this agent's keys.

    @property
    def turn_state(self) -> dict[Any, Any]:
        return self._frame.run.state

    @property
    def network_state(self) -> dict[Any, Any]:
        return self._frame.network.state

    def limit_turn(
        self, *, model_calls: int | None = None, tokens: int | None = None, cost: float | None = None
    ) -> None:
        budget = self._frame.run.budget
        for name, limit in (("model_calls", model_calls), ("tokens", tokens), ("cost", cost)):
            if limit is not None:
                setattr(budget, name, min(getattr(budget, name), limit))
        self._frame.run.check_spending()

    def create_chat_model(
        self, llm_config: Json, sly_data: Json | None = None, num_fallbacks: int | None = None
    ) -> BaseChatModel:
        return self._frame.network.models.get(llm_config)

    async def use_tool(self, tool_name: str, tool_args: Json, sly_data: Json | None = None) -> str:
        return await self._frame.network.use_tool(self._frame, tool_name, tool_args, sly_data)


INJECTABLES: dict[str, Callable[[Frame], Any]] = {
    "chat_history": lambda frame: frame.chat_history,
    "sly_data": lambda frame: frame.sly_data,
    "journal": Reporter,
    "progress_reporter": Reporter,
    "origin": origin_of,
    "origin_str": origin_text,
    "activation_capsule": Capsule,
    "reservationist": lambda frame: frame.run.directory.reservationist(),
    "store": lambda frame: ScopedStore(
        frame.run.resources.store, frame.run.caller.tenant, frame.network.home
    ),
    "variables": lambda frame: VariablesView(frame.variables, frame.agent),
    "caller": lambda frame: frame.run.caller,
}


def wanted(parameters: Mapping[str, inspect.Parameter], listed: Iterable[str]) -> tuple[str, ...]:
    """The injectable names that are listed in `args`, or that are parameters without a default."""
    required = (name for name, each in parameters.items() if each.default is each.empty)
    return tuple(name for name in dict.fromkeys((*listed, *required)) if name in INJECTABLES)


def check_grant(needs: Iterable[str], allow: Allow, source: Source) -> None:
    if "reservationist" in needs and not allow.reservations:
        raise source.error("a reservationist needs the grant `allow { reservations = true }`")


def live_objects(frame: Frame, names: Iterable[str]) -> Json:
    return {name: INJECTABLES[name](frame) for name in names}
