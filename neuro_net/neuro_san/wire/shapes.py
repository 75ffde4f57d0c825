"""The protocol's messages. These types check requests, and describe both directions in OpenAPI."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from neuro_net.errors import Code
from neuro_net.events import Json

MessageType = Literal[
    "UNKNOWN", "SYSTEM", "HUMAN", "AI", "AGENT", "AGENT_FRAMEWORK", "AGENT_TOOL_RESULT", "AGENT_PROGRESS"
]
_TYPE_NAMES = {
    0: "UNKNOWN",
    1: "SYSTEM",
    2: "HUMAN",
    4: "AI",
    100: "AGENT",
    101: "AGENT_FRAMEWORK",
    103: "AGENT_TOOL_RESULT",
    104: "AGENT_PROGRESS",
}


def _type_name(sent: Any) -> Any:
    return _TYPE_NAMES.get(sent, sent) if type(sent) is int else sent


class Origin(TypedDict):
    tool: str
    instantiation_index: NotRequired[int]


class HistoryMessage(TypedDict):
    type: Annotated[MessageType, BeforeValidator(_type_name)]
    origin: NotRequired[Annotated[Any, Field(description="The same as its history's.")]]
    text: NotRequired[str | None]


class ChatHistory(TypedDict, total=False):
    origin: list[Origin] | None
    messages: list[HistoryMessage] | None


class ChatContext(TypedDict, total=False):
    chat_histories: list[ChatHistory] | None


class UserMessage(TypedDict):
    text: str


class ChatFilter(TypedDict, total=False):
    chat_filter_type: Annotated[
        Any, Field(description="MAXIMAL, or 2, for every message; anything else for the answer alone.")
    ]


class ChatRequest(TypedDict):
    user_message: UserMessage
    sly_data: NotRequired[Json | None]
    chat_context: NotRequired[ChatContext | None]
    chat_filter: NotRequired[ChatFilter | None]


class ChatMessage(TypedDict):
    type: MessageType
    origin: NotRequired[list[Origin]]
    text: str
    structure: NotRequired[Json]
    tool_result_origin: NotRequired[list[Origin]]
    chat_context: NotRequired[ChatContext]
    sly_data: NotRequired[Json]


class ChatResponse(TypedDict):
    """One line of the stream. Only the last line of a failed turn has `error`, `code` and `error_id`."""

    response: ChatMessage
    error: NotRequired[str]
    code: NotRequired[Code]
    error_id: NotRequired[str]


class AgentInfo(TypedDict):
    agent_name: str
    description: str
    tags: list[str]


class ConciergeResponse(TypedDict):
    agents: list[AgentInfo]


class Function(TypedDict):
    description: str
    parameters: NotRequired[Json]
    sly_data_schema: NotRequired[Json]
    sly_data_output_schema: NotRequired[Json]
    invocation: NotRequired[Literal["event"]]


class FunctionResponse(TypedDict):
    function: Function


class ConnectivityInfo(TypedDict):
    origin: str
    tools: list[str]
    display_as: str
    metadata: NotRequired[Json]


class ConnectivityResponse(TypedDict):
    connectivity_info: list[ConnectivityInfo]
    metadata: NotRequired[Json]
