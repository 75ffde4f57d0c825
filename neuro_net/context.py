"""The live objects that tools and middleware can ask for by parameter name."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, Protocol

from neuro_net.events import Json, Usage

if TYPE_CHECKING:
    from asyncio import Event
    from pathlib import Path

    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import BaseMessage


@dataclass(frozen=True, slots=True)
class Caller:
    """Who asked for a turn. The server decides this: no request or model can."""

    tenant: str = "default"
    subject: str = "anonymous"
    address: str = ""
    """The client's IP address; empty in-process."""
    headers: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    """The forwarded request headers. These are only what the client claims."""
    scopes: frozenset[str] | None = None
    """What the caller is granted. None is everything."""
    tenant_info: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """What templates see as `tenant`."""
    claims: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """What templates see as `subject`."""

    def may(self, scope: str) -> bool:
        """`admin` grants every scope, and `*` in a granted scope stands for any text."""
        if self.scopes is None or scope in self.scopes or "admin" in self.scopes:
            return True
        wild = (each.replace("[", "[[]").replace("?", "[?]") for each in self.scopes if "*" in each)
        return any(fnmatchcase(scope, pattern) for pattern in wild)


ANONYMOUS = Caller()

running_for: ContextVar[Caller] = ContextVar("running_for")


def current_caller() -> Caller:
    """Who asked for the turn that this tool or middleware works for. Raises LookupError outside a turn."""
    if (caller := running_for.get(None)) is None:
        raise LookupError("there is no caller outside a turn")
    return caller


class Journal(Protocol):
    """Adds `message` events to the trace. History is untouched."""

    def write(self, text: str, structure: Json | None = None) -> None:
        """Write a note, from any thread."""

    async def write_message(self, message: BaseMessage | str, origin: list[Json] | None = None) -> None: ...

    async def write_message_if_next_not_dupe(self, message: BaseMessage | str) -> None: ...

    def get_origin(self) -> list[Json]: ...


class ProgressReporter(Protocol):
    """Sends `progress` events, which every client gets."""

    def report(self, text: str = "", structure: Json | None = None) -> None:
        """Report progress, from any thread."""

    async def async_report_progress(self, structure: Json | None, content: str = "") -> None: ...


class ActivationCapsule(Protocol):
    """Reaches the running turn and its network."""

    @property
    def network(self) -> str:
        """The name of the network, or of the one that it is a copy of."""

    @property
    def usage(self) -> Usage:
        """What the whole turn has used so far."""

    @property
    def conversation(self) -> str | None:
        """Names the turn's session among all tenants', if it has one."""

    @property
    def project_root(self) -> Path: ...

    @property
    def has_model(self) -> bool:
        """False where a workflow, a graph or a tool answers in the place of this agent's model."""

    def mask(self, text: str) -> str:
        """Hide the turn's sly_data, configured keys and URL passwords, and cut the text short, for a log."""

    @property
    def network_store(self) -> Any:
        """Like `store`, but one for all tenants together."""

    def screen(self, value: Any) -> Any:
        """Pass each text in the value through the output filters of this agent and those above it."""

    async def secret(self, purpose: str) -> bytes:
        """A key for that purpose, the same on every server that shares the secret key."""

    def after_turn(self, job: Callable[[], Awaitable[object]]) -> None:
        """Run `await job()` in the background if the turn ends in an answer."""

    @property
    def turn_state(self) -> dict[Any, Any]:
        """Scratch space that all agents of this turn share. It never leaves the process."""

    @property
    def network_state(self) -> dict[Any, Any]:
        """Scratch space that all turns of all callers share, until the network is reloaded."""

    def limit_turn(
        self, *, model_calls: int | None = None, tokens: int | None = None, cost: float | None = None
    ) -> None:
        """Fail the turn with `budget_exceeded` when its total passes a limit. A limit can only be lowered."""

    def create_chat_model(
        self, llm_config: Json, sly_data: Json | None = None, num_fallbacks: int | None = None
    ) -> BaseChatModel:
        """Return a model whose calls count towards the turn and whose tokens stay out of the answer."""

    async def use_tool(self, tool_name: str, tool_args: Json, sly_data: Json | None = None) -> str:
        """Call an agent or tool of this network, or `/another_network`, and return its text."""


@dataclass(eq=False, slots=True)
class Reservation:
    """The name and the time of a temporary network."""

    id: str
    lifetime: float
    expires_at: float
    """Seconds since the epoch. The lifetime counts from deployment."""

    def handle(self) -> Json:
        """What clients expect in `sly_data.agent_reservations`."""
        return {
            "reservation_id": self.id,
            "lifetime_in_seconds": self.lifetime,
            "expiration_time_in_seconds": self.expires_at,
        }

    def get_reservation_id(self) -> str:
        return self.id

    def get_lifetime_in_seconds(self) -> float:
        return self.lifetime

    def get_expiration_time_in_seconds(self) -> float:
        return self.expires_at

    def get_url(self) -> str:
        return self.id


class Reservationist(Protocol):
    """Deploys temporary networks. Inside `async with`, deployments take effect together at the end."""

    async def reserve(self, lifetime_in_seconds: float = 86400, prefix: str = "") -> Reservation: ...

    def validate_with(self, external_networks: Any = None, mcp_servers: Any = None) -> Reservationist:
        """Grants nothing: only the registry and the server's settings decide what a spec may name."""

    async def deploy(self, specs: Mapping[Reservation, Json], confirmation: bool = False) -> Event:
        """Raises ValueError for a spec that is not valid. The event is set once they are deployed."""

    async def deploy_one(self, reservation: Reservation, spec: Json, confirmation: bool = False) -> Event: ...

    async def deploy_copy(self, reservation: Reservation, network: str) -> Event:
        """Deploy a network of the registry that the caller may run."""

    async def __aenter__(self) -> None: ...

    async def __aexit__(self, failure: object, *_: object) -> None: ...


class OutputFilter(Protocol):
    """Rewrites one text as it streams. Middleware offers one by defining `output_filter()`."""

    def feed(self, text: str) -> str:
        """Take the next piece, and return what is now safe to send."""

    def flush(self) -> str:
        """The text has ended: return what was held back."""
