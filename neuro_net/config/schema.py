"""The one schema. Every source of networks produces these frozen specs, with defaults already inherited."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from neuro_net.config.source import Source
from neuro_net.events import Json

SlyDataRule = bool | dict[str, str]
"""Everything, nothing, or the keys that may cross with the name that each takes."""


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True, arbitrary_types_allowed=True)


class Located(Spec):
    source: Source = Field(default_factory=Source, exclude=True, repr=False)


class Crossing(Spec):
    sly_data: SlyDataRule = False
    messages: bool | tuple[str, ...] = False


class Allow(Spec):
    to_upstream: Crossing = Crossing()
    to_downstream: Crossing = Crossing()
    from_downstream: Crossing = Crossing()
    to_tracing: Crossing = Crossing()
    reservations: bool = False
    connectivity: bool = True


class MiddlewareSpec(Located):
    class_path: str = Field(alias="class")
    args: Json = {}
    shared: bool = False
    streams: bool | None = None
    allow: Allow = Allow()


class FunctionSpec(Spec):
    description: str = ""
    parameters: Json | None = None
    sly_data_schema: Json | None = None
    sly_data_output_schema: Json | None = None
    invocation: Literal["chatbot", "event"] = "chatbot"


class McpSpec(Located):
    url: str | None = None
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    tools: tuple[str, ...] | None = None


class NodeSpec(Located):
    name: str
    function: FunctionSpec = FunctionSpec()
    instructions: str = ""
    command: str | None = None
    tools: tuple[str | McpSpec, ...] = ()
    class_path: str | None = Field(None, alias="class")
    toolbox: str | None = None
    args: Json = {}
    allow: Allow = Allow()
    middleware: tuple[MiddlewareSpec, ...] = ()
    llm_config: dict[str, Any] = {}
    structure_formats: tuple[Literal["json"], ...] = ()
    max_steps: int = 10_000
    max_attempts: int = 3
    max_execution_seconds: float = 300
    max_message_history: int | None = None
    error_formatter: Literal["string", "json"] = "string"
    error_fragments: tuple[str, ...] = ()
    display_as: str | None = None
    metadata: Json = {}

    @property
    def is_agent(self) -> bool:
        return self.class_path is None and self.toolbox is None

    @property
    def callees(self) -> tuple[str, ...]:
        """The references in `tools`, and those in `args.tools`, which the node's code calls."""
        in_code = self.args.get("tools", ())
        names = in_code.values() if isinstance(in_code, dict) else in_code
        return tuple(entry for entry in (*self.tools, *names) if isinstance(entry, str))


class NetworkSpec(Located):
    name: str
    nodes: tuple[NodeSpec, ...]
    entry_point: str
    middleware: tuple[MiddlewareSpec, ...] = ()
    request_timeout_seconds: float | None = None
    llm_info_file: str | None = None
    toolbox_info_file: str | None = None
    metadata: Json = {}

    @property
    def front_man(self) -> NodeSpec:
        return next(node for node in self.nodes if node.name == self.entry_point)
