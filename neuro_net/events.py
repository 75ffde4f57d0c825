"""The one contract: a Turn goes in, and Events stream out until a Final or an Error."""

import mimetypes
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from neuro_net.errors import Code, TurnError

Json = dict[str, Any]
Overlap = Literal["queue", "reject", "replace"]


@dataclass(frozen=True, slots=True)
class Decision:
    """A person's answer to an Approval."""

    id: str
    approve: bool = True
    args: Json | None = None
    """Approve with these arguments instead."""
    text: str = ""
    """The reason for a rejection, or the answer to a question that a tool asked."""


@dataclass(frozen=True, slots=True)
class Attachment:
    """An image or a file that goes with a message."""

    mime_type: str
    data: bytes = field(repr=False)
    name: str = ""

    @classmethod
    def of(cls, path: str | PathLike[str]) -> Self:
        """Read a file. One whose ending says nothing of its type is taken for text."""
        file = Path(path)
        return cls(mimetypes.guess_type(file)[0] or "text/plain", file.read_bytes(), file.name)


@dataclass(frozen=True, slots=True)
class Turn:
    """One message from a user to a network, or a person's answers to a turn that has paused."""

    network: str = ""
    """May be left out for a session that exists, and with decisions."""
    text: str = ""
    sly_data: Json = field(default_factory=dict, repr=False)
    chat_context: Json | None = None
    """The `chat_context` of the previous Final, to continue that conversation."""
    tokens: bool = True
    """Send the answer as Token events while it is written."""
    activity: bool = False
    """Send a Progress with structure `{"activity": "started" | "finished"}` around each agent and tool."""
    trace: bool = False
    """Send Message, ToolCall, ToolResult and MiddlewareRun events."""
    timeout: float | None = None
    session_id: str | None = None
    """Continue this session, which is made if it is new."""
    decisions: Sequence[Decision] = ()
    request_id: str | None = None
    """Run once however often it is sent, go on if the client hangs up, and record the events."""
    overlap: Overlap | None = None
    """What to do if another turn is running on the session. By default, what the network says."""
    attachments: Sequence[Attachment] = ()


@dataclass(slots=True)
class Usage:
    """What models were asked to do. A total also lists each agent's and each model's own share."""

    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    cost: float = 0.0
    """In US dollars, for the models whose price is known."""
    agents: dict[str, "Usage"] = field(default_factory=dict)
    models: dict[str, "Usage"] = field(default_factory=dict)
    """By `provider:model`."""

    def copy(self) -> "Usage":
        copy = Usage()
        copy.add(self)
        return copy

    def add(self, other: "Usage") -> None:
        self.model_calls += other.model_calls
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.total_tokens += other.total_tokens
        self.cost += other.cost
        for mine, theirs in ((self.agents, other.agents), (self.models, other.models)):
            for name, share in theirs.items():
                mine.setdefault(name, Usage()).add(share)


@dataclass(frozen=True, slots=True, kw_only=True)
class BaseEvent:
    type: ClassVar[str]
    origin: tuple[str, ...] = ()
    """The path of agent names, from the front man down."""
    instances: tuple[int, ...] = ()
    """For each name in `origin`, which of its calls in this turn is meant, from 1. Empty on tokens."""
    cursor: int | None = None
    """In a turn with a request id: rejoin with this to get the events after this one."""

    def to_json(self) -> Json:
        """Free-form data is not copied, since it may hold anything, such as a connection."""
        values = ((each.name, getattr(self, each.name)) for each in fields(self))
        return {"type": self.type} | {k: _plain(v) for k, v in values if k != "cursor" or v is not None}


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(each.to_json() if isinstance(each, BaseEvent) else each for each in value)
    return asdict(value) if isinstance(value, Usage) else value


@dataclass(frozen=True, slots=True, kw_only=True)
class Token(BaseEvent):
    type: ClassVar[str] = "token"
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Progress(BaseEvent):
    type: ClassVar[str] = "progress"
    text: str = ""
    structure: Json | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Message(BaseEvent):
    """A message to or from an agent's model, a note in the journal, or what one model call used."""

    type: ClassVar[str] = "message"
    role: Literal["system", "user", "assistant", "note", "model"]
    text: str
    structure: Json | None = None
    usage: Usage | None = None
    """On an agent's answer, what it and those below it used. With the role `model`, what that call used."""
    seconds: float = 0.0
    """Set with `usage`: how long it took."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolCall(BaseEvent):
    """The agent at `origin` calls a tool, which may be another agent."""

    type: ClassVar[str] = "tool_call"
    id: str
    tool: str
    args: Json


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolResult(BaseEvent):
    type: ClassVar[str] = "tool_result"
    id: str
    tool: str
    text: str
    failed: bool = False
    seconds: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class MiddlewareRun(BaseEvent):
    """One hook of one middleware ran."""

    type: ClassVar[str] = "middleware"
    name: str
    hook: str
    effect: Literal["passed", "changed", "blocked", "jumped"]
    seconds: float
    changed: tuple[str, ...] = ()
    """Which parts of the state or the request it replaced, or `response`. Never their values."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Approval(BaseEvent):
    """The turn has paused, and waits for a Decision with this id."""

    type: ClassVar[str] = "approval"
    id: str
    tool: str
    args: Json
    prompt: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Final(BaseEvent):
    type: ClassVar[str] = "final"
    text: str
    structure: Json | None = None
    sly_data: Json = field(default_factory=dict, repr=False)
    usage: Usage = field(default_factory=Usage)
    session_id: str | None = None
    chat_context: Json = field(default_factory=dict)
    """Empty if the turn named a session that keeps the history."""
    variables: Json = field(default_factory=dict)
    approvals: tuple[Approval, ...] = ()
    """If the turn has paused: all that it waits for."""
    rejected: tuple[str, ...] = ()
    """The ids of the approvals that were waiting, and that this turn's message has rejected."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Error(BaseEvent):
    type: ClassVar[str] = "error"
    code: Code
    message: str
    error_id: str
    retry_after: float | None = None

    @classmethod
    def of(cls, error: TurnError) -> Self:
        return cls(
            origin=error.origin,
            code=error.code,
            message=error.message,
            error_id=error.error_id,
            retry_after=error.retry_after,
        )

    def exception(self) -> TurnError:
        return TurnError(self.code, self.message, error_id=self.error_id, retry_after=self.retry_after)


Event = Token | Progress | Message | ToolCall | ToolResult | MiddlewareRun | Approval | Final | Error
