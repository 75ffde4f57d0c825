"""What all agents of one turn share: its event stream, its usage and its limits."""

from __future__ import annotations

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from neuro_net.config.settings import Settings, spell
from neuro_net.context import Caller, Reservationist
from neuro_net.errors import Code, TurnError
from neuro_net.events import Event, Json, Turn, Usage
from neuro_net.runtime.approvals import Approvals
from neuro_net.runtime.background import Background
from neuro_net.runtime.masking import mask, strings_in
from neuro_net.runtime.sly_data import REQUEST_METADATA
from neuro_net.runtime.turnstile import Turnstile
from neuro_net.runtime.variables import Variables
from neuro_net.telemetry.tracing import open_tracer
from neuro_net.telemetry.watch import TurnWatch

if TYPE_CHECKING:
    from neuro_net.runtime.models import Models
    from neuro_net.runtime.network import CompiledNetwork
    from neuro_net.runtime.threads import Threads
    from neuro_net.stores.base import Store
    from neuro_net.stores.vault import Vault
    from neuro_net.telemetry.spans import Tracer


@dataclass(frozen=True, slots=True)
class Resources:
    """What all turns of one server share."""

    settings: Settings
    models: Models
    threads: Threads
    store: Store
    vault: Vault
    root: Path
    background: Background = field(default_factory=Background)
    starts: Turnstile = field(default_factory=Turnstile)
    replies: Turnstile = field(default_factory=Turnstile)
    """Apart from `starts`, so that new turns do not hold up those under way."""
    tracer: Tracer | None = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "tracer", open_tracer(self.settings))


@dataclass(frozen=True, slots=True)
class Overrides:
    """What one tenant changes in one network."""

    llm_config: Json | None = None
    """Laid over each agent's own."""
    disabled_tools: Collection[str] = ()
    instructions: Mapping[str, str] = field(default_factory=dict)
    """By agent."""


class Directory(Protocol):
    """The networks that one turn may call."""

    async def find(self, name: str) -> CompiledNetwork:
        """Raise TurnError for a network that is unknown or did not load."""

    def reservationist(self) -> Reservationist: ...

    def overrides(self, network: str) -> Overrides | None: ...


@dataclass(slots=True)
class Budget:
    model_calls: float = math.inf
    tokens: float = math.inf
    cost: float = math.inf


class Run:
    def __init__(
        self,
        turn: Turn,
        caller: Caller,
        resources: Resources,
        directory: Directory,
        emit: Callable[[Event], None],
    ) -> None:
        self.turn = turn
        self.caller: Caller = caller
        self.resources: Resources = resources
        self.directory: Directory = directory
        self.emit = emit
        self.loop = asyncio.get_running_loop()
        self.watch = TurnWatch(turn, caller, resources.tracer)
        self.usage = Usage()
        self.budget = Budget()
        self.approvals = Approvals()
        self.variables = Variables()
        self.state: dict[Any, Any] = {}
        self.conversation: str | None = None
        """Names the session among all tenants', if the turn has one."""
        self.closing = AsyncExitStack()
        """Unwound when the turn ends, however it ends."""
        self.afterwards: list[Callable[[], None]] = []
        """Called once the turn has its answer."""
        self.calls: Counter[str] = Counter()
        self.sly_data_copies: list[Json] = [turn.sly_data]
        self.culprits: dict[BaseException, str] = {}
        """The hook in which each exception was first seen."""
        self.failure: TurnError | None = None
        """Once set, no more work starts, even if user code has swallowed the exception."""
        self._overrides: dict[str, Overrides | None] = {}

    def overrides(self, network: str) -> Overrides | None:
        """Looked up once, so that all agents of the turn see the same."""
        if network not in self._overrides:
            self._overrides[network] = self.directory.overrides(network)
        return self._overrides[network]

    def enter(self, sly_data: Json) -> None:
        """Begin to use a network's own copy of sly_data."""
        self.sly_data_copies.append(sly_data)
        if self.caller.headers:
            sly_data[REQUEST_METADATA] = dict(self.caller.headers)

    def check(self) -> None:
        if self.failure:
            raise self.failure

    def fail(self, code: Code, message: str) -> TurnError:
        self.failure = self.failure or TurnError(code, message)
        return self.failure

    def admit_model_call(self) -> None:
        self.check()
        limit, used = self.resources.settings.max_model_calls, self.usage.model_calls
        if used >= limit:
            message = f"the turn needs more than {limit} model calls, the limit of {spell('max_model_calls')}"
            raise self.fail(Code.LIMIT_EXCEEDED, message)
        if used >= self.budget.model_calls:
            message = f"the turn needs more than its budget of {self.budget.model_calls:g} model calls"
            raise self.fail(Code.BUDGET_EXCEEDED, message)

    def check_spending(self) -> None:
        if self.usage.total_tokens > self.budget.tokens:
            message = (
                f"the turn used {self.usage.total_tokens} tokens, over its budget of {self.budget.tokens}"
            )
            raise self.fail(Code.BUDGET_EXCEEDED, message)
        if self.usage.cost > self.budget.cost:
            message = f"the turn cost ${self.usage.cost:.4g}, over its budget of ${self.budget.cost:g}"
            raise self.fail(Code.BUDGET_EXCEEDED, message)

    def mask(self, text: str) -> str:
        """Make text from an exception fit to show."""
        return mask(text, self._secrets())

    def _secrets(self) -> Iterator[str]:
        yield from strings_in(self.sly_data_copies)
        yield from self.resources.models.secrets()
