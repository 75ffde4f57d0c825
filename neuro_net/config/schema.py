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
Names = Annotated[tuple[str, ...], BeforeValidator(values.listed)]
Protocol = Literal["mcp", "a2a", "ag-ui", "openai"]

API_VERSION = "neuro-net/v1"
START, END = "__start__", "__end__"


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


class Example(Spec):
    input: str = Field(description="What a user says.")
    output: str | Json | list[Any] = Field(description="What the agent answers.")


class PromptSpec(Spec):
    include_history: Annotated[bool | int, BeforeValidator(values.history_rule)] = Field(
        default=True, description="Whether the model sees earlier messages, or how many."
    )
    include_user_input: bool = Field(default=True, description="Whether it sees the user's message.")
    include_media_in_history: bool = Field(
        default=False, description="Whether images and files stay in the conversation."
    )
    include_internal_messages: bool = Field(
        default=True, description="Whether it sees outputs that are hidden from the user."
    )
    few_shot_examples: tuple[Example, ...] = Field(default=(), description="Shown after the instructions.")


class StreamingSpec(Spec):
    enable_streaming: bool = Field(default=True, description="Send its text while it is written.")
    show_output_to_user: bool | None = Field(
        default=None, description="Whether the user sees its output; by default, if that is the answer."
    )
    show_tool_to_user: bool = Field(default=True, description="Tell the user which tools it calls.")
    show_reasoning: bool = Field(default=False, description="Send the model's reasoning.")
    show_memory: bool = Field(default=True, description="Tell the user of its memory look-ups.")
    send_preview_snippet: bool = Field(default=False, description="Send its description when it starts.")
    main_chatbox: bool = Field(default=False, description="Tell clients that it owns the main chat.")


class OutputSpec(Located):
    json_schema: Json | None = Field(default=None, alias="schema", description="The answer's fields.")
    class_path: ClassPath | None = Field(default=None, alias="class", description="A pydantic class.")
    native: bool = Field(default=True, description="Let the provider enforce the schema, where it can.")


class VariableSpec(Located):
    json_schema: Json = Field(description="Its type.")
    default: Any = Field(default=None, description="Its value until one is assigned.")


class EdgeSpec(Located):
    start: str = Field(alias="from", description="A node, or START.")
    to: tuple[str, ...] = Field(default=(), description="The nodes that run next, together, or END.")
    condition: str = Field(default="", description="A template that leads to one of possible_outputs.")
    condition_type: Literal["literal", "expression"] = Field(
        default="literal", description="Whether a model reads the condition, or it is the next node's name."
    )
    possible_outputs: tuple[str, ...] = Field(default=(), description="Where the condition may lead.")
    llm_model: str | None = Field(default=None, description="The model that reads a literal condition.")

    @property
    def targets(self) -> tuple[str, ...]:
        return self.to or self.possible_outputs


class MeshSpec(Spec):
    namespace: str = Field(
        default="default", pattern=r"^[A-Za-z0-9_-]+$", description="The first part of the network's address."
    )
    accepted_networks: Annotated[
        tuple[Annotated[str, Field(pattern=r"^[A-Za-z0-9_*-]+\.[A-Za-z0-9_*/.-]+$")], ...],
        BeforeValidator(values.listed),
    ] = Field(default=(), description="The peers that it deals with, as namespace.name with * for any.")
    capabilities: Names = Field(default=(), description="What peers can find it by.")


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
    required_scopes: Names = Field(default=(), description="The scopes that a caller needs to use it.")
    return_direct: bool = Field(default=False, description="Its result is the calling agent's answer.")
    agent_type: Literal["llm_agent", "react_agent", "supervisor"] | None = Field(
        default=None, description="The kind of agent, which is checked against its other keys."
    )
    graph: ClassPath | None = Field(default=None, description="A LangGraph graph that answers for it.")
    network: str | None = Field(default=None, description="Another network that answers for it.")
    prompt_config: PromptSpec = Field(default=PromptSpec(), description="What its model is shown.")
    streaming_config: StreamingSpec | None = Field(default=None, description="What the user is shown.")
    structured_output: OutputSpec | None = Field(default=None, description="The form of its answer.")
    tool_choice: Annotated[str, BeforeValidator(values.tool_choice)] = Field(
        default="auto", description="auto, none, required, or the tool that it must call first."
    )
    max_iterations: Count | None = Field(default=None, description="Rounds of tool calls before it answers.")
    variable_assignments: Json = Field(default={}, description="The variables to set once it has answered.")
    dependencies: tuple[str, ...] = Field(
        default=(), description="The only earlier outputs that it is given."
    )
    inputs: Json = Field(default={}, description="The arguments of a step that is a tool or a network.")
    supervised_agents: Names = Field(default=(), description="The workers that it hands over to.")
    return_to_supervisor: bool = Field(default=True, description="Whether workers answer it, or the user.")
    max_handoffs: Count = Field(default=10, description="Handoffs to workers in one call.")
    successors: tuple[str, ...] = Field(default=(), exclude=True, description="Where its edges lead.")
    tool_name: str = Field(default="", exclude=True, description="What models call it, if not its name.")

    @field_validator("max_message_history")
    @classmethod
    def _unlimited_history(cls, count: int | None) -> int | None:
        return count if count is not None and count > 1 else None

    @property
    def is_agent(self) -> bool:
        return self.class_path is None and self.toolbox is None

    @property
    def shows_output(self) -> bool | None:
        return self.streaming_config.show_output_to_user if self.streaming_config else None

    @property
    def callees(self) -> tuple[str, ...]:
        """All that it leads to: tools, workers, the next steps, and `args.tools`, which its code calls."""
        in_code = self.args.get("tools")
        names = (
            in_code.values() if isinstance(in_code, dict) else in_code if isinstance(in_code, list) else ()
        )
        entries = (*self.tools, *names, *self.supervised_agents, *self.successors)
        return tuple(entry for entry in entries if isinstance(entry, str))


class NetworkSpec(Located):
    name: str
    nodes: tuple[NodeSpec, ...]
    entry_point: str = Field(description="The front man; by default the first node.")
    architecture: Literal["tree", "workflow", "supervisor"] = Field(
        default="tree", description="Who chooses the route. A workflow's front man stands for all its steps."
    )
    edges: tuple[EdgeSpec, ...] = Field(default=(), description="A workflow's routes.")
    recursion_limit: Count | None = Field(default=None, description="Steps that a workflow takes in a row.")
    variables: dict[str, VariableSpec] = Field(default={}, description="Typed values that agents can set.")
    protocols: Annotated[tuple[Protocol, ...], BeforeValidator(values.listed)] = Field(
        default=(), description="The further protocols that serve it."
    )
    mesh: MeshSpec | None = Field(default=None, description="Its place among networks on other servers.")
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
