"""What a server tells its clients about its networks and sessions."""

from dataclasses import dataclass, field
from typing import Literal

from neuro_net.events import Approval, Json

SessionStatus = Literal["idle", "running", "waiting", "interrupted"]


@dataclass(frozen=True, slots=True)
class NetworkInfo:
    name: str
    description: str = ""
    """From the network's metadata, else the same as `greeting`."""
    greeting: str = ""
    """The front man's description."""
    tags: tuple[str, ...] = ()
    parameters: Json | None = None
    sly_data_schema: Json | None = None
    sly_data_output_schema: Json | None = None
    metadata: Json = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class NodeInfo:
    """One node of a network's connectivity, which lists them depth first from the front man."""

    name: str
    kind: str
    """`llm_agent`, `coded_tool`, `langchain_tool`, `external_agent`, `workflow`, or its `display_as`."""
    tools: tuple[str, ...] = ()
    """What it may call, and in a workflow the steps that may follow it."""
    middleware: tuple[str, ...] = ()
    """Class names, outermost first."""
    metadata: Json = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionInfo:
    id: str
    network: str
    title: str = ""
    status: SessionStatus = "idle"
    created_at: float = 0.0
    """In seconds since the epoch, as is `updated_at`."""
    updated_at: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Session(SessionInfo):
    messages: tuple[Json, ...] = ()
    """The history that the next turn starts from, as in a `chat_context`."""
    variables: Json = field(default_factory=dict)
    approvals: tuple[Approval, ...] = ()
    """What it waits for."""


@dataclass(frozen=True, slots=True)
class SessionPage:
    sessions: tuple[SessionInfo, ...] = ()
    """The last used first."""
    next: str | None = None
    """The `after` of the next page, if there is one."""
