"""The live objects that tools and middleware can ask for by parameter name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from neuro_net.events import Json, Usage

if TYPE_CHECKING:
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


ANONYMOUS = Caller()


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
        """The name of the network."""

    @property
    def usage(self) -> Usage:
        """What the whole turn has used so far."""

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


class OutputFilter(Protocol):
    """Rewrites one text as it streams. Middleware offers one by defining `output_filter()`."""

    def feed(self, text: str) -> str:
        """Take the next piece, and return what is now safe to send."""

    def flush(self) -> str:
        """The text has ended: return what was held back."""
