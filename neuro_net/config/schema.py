"""The one schema. Every source of networks produces these frozen specs, with defaults already inherited."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    field_validator,
)

from neuro_net.config import values
from neuro_net.config.source import Source
from neuro_net.config.values import Count, Seconds
from neuro_net.events import Json

SlyDataRule = bool | dict[str, str]
"""Everything, nothing, or the keys that may cross with the name that each takes."""

ClassPath = Annotated[str, AfterValidator(values.class_path)]


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True, arbitrary_types_allowed=True)


class Located(Spec):
    source: InstanceOf[Source] = Field(default_factory=Source, exclude=True, repr=False)


class Crossing(Spec):
    sly_data: Annotated[SlyDataRule, BeforeValidator(values.sly_data_rule)] = Field(
        default=False, description="The keys of sly_data that cross."
    )
    messages: Annotated[bool | tuple[str, ...], BeforeValidator(values.message_rule)] = Field(
        default=False, description="The called networks whose messages are relayed."
    )


class Allow(Spec):
    to_upstream: Crossing = Field(default=Crossing(), description="What returns to this network's caller.")
    to_downstream: Crossing = Field(default=Crossing(), description="What called networks receive.")
    from_downstream: Crossing = Field(default=Crossing(), description="What is taken from called networks.")
    to_tracing: Crossing = Field(default=Crossing(), description="What traces may show.")
    reservations: bool = Field(default=False, description="Whether the code may deploy temporary networks.")
    connectivity: bool = Field(default=True, description="Whether clients may see this agent's tools.")


class ObjectSpec(Located):
    class_path: ClassPath = Field(alias="class", description="The class's dotted path.")
    args: Json = Field(default={}, description="The constructor's arguments.")


class HitlSpec(Spec):
    requires_human_approval: bool = Field(default=False, description="A person approves each call.")
    mandate_human_approval: bool = Field(default=False, description="The same, and nothing can lift it.")
    disable_human_approval: bool = Field(default=False, description="Lifts requires_human_approval.")
    confirmation_prompt: str = Field(default="", description="What the person is asked.")

    @property
    def gates(self) -> bool:
        return self.mandate_human_approval or (
            self.requires_human_approval and not self.disable_human_approval
        )


class MiddlewareSpec(Located):
    class_path: ClassPath = Field(alias="class", description="The middleware's dotted path.")
    args: Json = Field(default={}, description="The constructor's arguments.")
    shared: bool = Field(default=False, description="Keep one instance for the network's life.")
    streams: bool | None = Field(
        default=None, description="Whether tokens may pass before it sees the reply."
    )
    allow: Allow = Field(default=Allow(), description="What the middleware may do.")
    checkpointer: ObjectSpec | None = Field(
        default=None, description="A LangGraph checkpointer for the agent."
    )


class FunctionSpec(Spec):
    description: str = Field(default="", description="What callers are told that this node does.")
    parameters: Json | None = Field(default=None, description="The JSON Schema of its arguments.")
    sly_data_schema: Json | None = Field(default=None, description="The sly_data that clients should send.")
    sly_data_output_schema: Json | None = Field(
        default=None, description="The sly_data that clients get back."
    )
    invocation: Annotated[Literal["chatbot", "event"], BeforeValidator(values.invocation)] = Field(
        default="chatbot", description="Whether the caller waits for an answer."
    )


class McpSpec(Located):
    url: str | None = Field(default=None, description="The MCP server's address.")
    command: str | None = Field(default=None, description="The program that is the MCP server.")
    args: tuple[str, ...] = Field(default=(), description="The program's arguments.")
    env: dict[str, str] = Field(default={}, description="The program's environment variables.")
    tools: tuple[str, ...] | None = Field(default=None, description="The only tools to take from it.")


class NodeSpec(Located):
    name: str = Field(description="Unique in the network: letters, digits, _ and -.")
    function: FunctionSpec = Field(default=FunctionSpec(), description="How callers see this node.")
    instructions: str = Field(default="", description="The agent's system prompt.")
    command: str | None = Field(default=None, description="Added to the input that a calling agent gives.")
    tools: tuple[str | McpSpec, ...] = Field(
        default=(), description="The nodes and networks that it may call."
    )
    class_path: ClassPath | None = Field(
        default=None, alias="class", description="A coded tool's dotted path."
    )
    toolbox: str | None = Field(default=None, min_length=1, description="The name of a toolbox entry.")
    args: Json = Field(default={}, description="Arguments that override the model's.")
    allow: Allow = Field(default=Allow(), description="What may cross the network's edge.")
    middleware: tuple[MiddlewareSpec, ...] = Field(
        default=(), description="The agent's own, outermost first."
    )
    hitl_config: HitlSpec = Field(default=HitlSpec(), description="Whether a person approves its calls.")
    llm_config: dict[str, Any] = Field(default={}, description="The model and its settings.")
    structure_formats: Annotated[tuple[Literal["json"], ...], BeforeValidator(values.listed)] = Field(
        default=(), description="The formats to look for in the answer."
    )
    max_steps: Count = Field(default=10_000, description="Graph steps in one call of the agent.")
    max_attempts: Count = Field(default=3, description="Tries before a failure is an error.")
    max_execution_seconds: Seconds = Field(
        default=300, gt=0, description="The time for one call of the agent."
    )
    max_message_history: Annotated[int | None, BeforeValidator(values.number)] = Field(
        default=None, description="Messages kept between turns; 1 or less keeps all."
    )
    error_formatter: Literal["string", "json"] = Field(default="string", description="How errors are worded.")
    error_fragments: Annotated[tuple[str, ...], BeforeValidator(values.listed)] = Field(
        default=(), description="Text that marks an answer as an error."
    )
    display_as: str | None = Field(default=None, description="The kind of node that clients are told.")
    metadata: Json = Field(default={}, description="Free-form data for clients.")

    @field_validator("max_message_history")
    @classmethod
    def _unlimited_history(cls, count: int | None) -> int | None:
        return count if count is not None and count > 1 else None

    @property
    def is_agent(self) -> bool:
        return self.class_path is None and self.toolbox is None

    @property
    def callees(self) -> tuple[str, ...]:
        """The references in `tools`, and those in `args.tools`, which the node's code calls."""
        in_code = self.args.get("tools")
        names = (
            in_code.values() if isinstance(in_code, dict) else in_code if isinstance(in_code, list) else ()
        )
        return tuple(entry for entry in (*self.tools, *names) if isinstance(entry, str))


class NetworkSpec(Located):
    name: str
    nodes: tuple[NodeSpec, ...]
    entry_point: str = Field(description="The front man; by default the first node.")
    middleware: tuple[MiddlewareSpec, ...] = Field(default=(), description="Around every agent's own list.")
    request_timeout_seconds: Seconds | None = Field(
        default=None, description="The time for a turn; 0 is none."
    )
    save_messages: bool = Field(default=True, description="Whether a session keeps the history.")
    persistent_state: bool = Field(default=True, description="Whether a session keeps middleware's state.")
    auto_title: bool = Field(default=False, description="Whether a model gives each session a title.")
    overlap: Literal["queue", "reject", "replace"] = Field(
        default="queue", description="What a turn does when another is running on its session."
    )
    llm_info_file: str | None = Field(default=None, description="A file that describes more models.")
    toolbox_info_file: str | None = Field(default=None, description="A file of toolbox entries.")
    metadata: Json = Field(
        default={}, description="Free-form data for clients; description and tags are listed."
    )

    @field_validator("request_timeout_seconds")
    @classmethod
    def _unlimited_time(cls, seconds: float | None) -> float | None:
        return seconds or None

    @property
    def front_man(self) -> NodeSpec:
        return next(node for node in self.nodes if node.name == self.entry_point)
