from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ListRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListResponse(_message.Message):
    __slots__ = ("networks",)
    NETWORKS_FIELD_NUMBER: _ClassVar[int]
    networks: _containers.RepeatedCompositeFieldContainer[NetworkInfo]
    def __init__(self, networks: _Optional[_Iterable[_Union[NetworkInfo, _Mapping]]] = ...) -> None: ...

class DescribeRequest(_message.Message):
    __slots__ = ("network",)
    NETWORK_FIELD_NUMBER: _ClassVar[int]
    network: str
    def __init__(self, network: _Optional[str] = ...) -> None: ...

class NetworkInfo(_message.Message):
    __slots__ = ("name", "description", "greeting", "tags", "parameters_json", "sly_data_schema_json", "sly_data_output_schema_json", "metadata_json")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    GREETING_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_JSON_FIELD_NUMBER: _ClassVar[int]
    SLY_DATA_SCHEMA_JSON_FIELD_NUMBER: _ClassVar[int]
    SLY_DATA_OUTPUT_SCHEMA_JSON_FIELD_NUMBER: _ClassVar[int]
    METADATA_JSON_FIELD_NUMBER: _ClassVar[int]
    name: str
    description: str
    greeting: str
    tags: _containers.RepeatedScalarFieldContainer[str]
    parameters_json: str
    sly_data_schema_json: str
    sly_data_output_schema_json: str
    metadata_json: str
    def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ..., greeting: _Optional[str] = ..., tags: _Optional[_Iterable[str]] = ..., parameters_json: _Optional[str] = ..., sly_data_schema_json: _Optional[str] = ..., sly_data_output_schema_json: _Optional[str] = ..., metadata_json: _Optional[str] = ...) -> None: ...

class ConnectivityRequest(_message.Message):
    __slots__ = ("network",)
    NETWORK_FIELD_NUMBER: _ClassVar[int]
    network: str
    def __init__(self, network: _Optional[str] = ...) -> None: ...

class ConnectivityResponse(_message.Message):
    __slots__ = ("nodes",)
    NODES_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedCompositeFieldContainer[NodeInfo]
    def __init__(self, nodes: _Optional[_Iterable[_Union[NodeInfo, _Mapping]]] = ...) -> None: ...

class NodeInfo(_message.Message):
    __slots__ = ("name", "kind", "tools", "middleware", "metadata_json")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    MIDDLEWARE_FIELD_NUMBER: _ClassVar[int]
    METADATA_JSON_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: str
    tools: _containers.RepeatedScalarFieldContainer[str]
    middleware: _containers.RepeatedScalarFieldContainer[str]
    metadata_json: str
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[str] = ..., tools: _Optional[_Iterable[str]] = ..., middleware: _Optional[_Iterable[str]] = ..., metadata_json: _Optional[str] = ...) -> None: ...

class ChatRequest(_message.Message):
    __slots__ = ("network", "text", "sly_data_json", "chat_context_json", "tokens", "activity", "trace")
    NETWORK_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    SLY_DATA_JSON_FIELD_NUMBER: _ClassVar[int]
    CHAT_CONTEXT_JSON_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    ACTIVITY_FIELD_NUMBER: _ClassVar[int]
    TRACE_FIELD_NUMBER: _ClassVar[int]
    network: str
    text: str
    sly_data_json: str
    chat_context_json: str
    tokens: bool
    activity: bool
    trace: bool
    def __init__(self, network: _Optional[str] = ..., text: _Optional[str] = ..., sly_data_json: _Optional[str] = ..., chat_context_json: _Optional[str] = ..., tokens: _Optional[bool] = ..., activity: _Optional[bool] = ..., trace: _Optional[bool] = ...) -> None: ...

class ChatEvent(_message.Message):
    __slots__ = ("origin", "instances", "token", "final", "error", "progress", "message", "tool_call", "tool_result", "middleware")
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    INSTANCES_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    FINAL_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    TOOL_CALL_FIELD_NUMBER: _ClassVar[int]
    TOOL_RESULT_FIELD_NUMBER: _ClassVar[int]
    MIDDLEWARE_FIELD_NUMBER: _ClassVar[int]
    origin: _containers.RepeatedScalarFieldContainer[str]
    instances: _containers.RepeatedScalarFieldContainer[int]
    token: Token
    final: Final
    error: Error
    progress: Progress
    message: Message
    tool_call: ToolCall
    tool_result: ToolResult
    middleware: MiddlewareRun
    def __init__(self, origin: _Optional[_Iterable[str]] = ..., instances: _Optional[_Iterable[int]] = ..., token: _Optional[_Union[Token, _Mapping]] = ..., final: _Optional[_Union[Final, _Mapping]] = ..., error: _Optional[_Union[Error, _Mapping]] = ..., progress: _Optional[_Union[Progress, _Mapping]] = ..., message: _Optional[_Union[Message, _Mapping]] = ..., tool_call: _Optional[_Union[ToolCall, _Mapping]] = ..., tool_result: _Optional[_Union[ToolResult, _Mapping]] = ..., middleware: _Optional[_Union[MiddlewareRun, _Mapping]] = ...) -> None: ...

class Token(_message.Message):
    __slots__ = ("text",)
    TEXT_FIELD_NUMBER: _ClassVar[int]
    text: str
    def __init__(self, text: _Optional[str] = ...) -> None: ...

class Final(_message.Message):
    __slots__ = ("text", "structure_json", "sly_data_json", "usage", "session_id", "chat_context_json")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    STRUCTURE_JSON_FIELD_NUMBER: _ClassVar[int]
    SLY_DATA_JSON_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    CHAT_CONTEXT_JSON_FIELD_NUMBER: _ClassVar[int]
    text: str
    structure_json: str
    sly_data_json: str
    usage: Usage
    session_id: str
    chat_context_json: str
    def __init__(self, text: _Optional[str] = ..., structure_json: _Optional[str] = ..., sly_data_json: _Optional[str] = ..., usage: _Optional[_Union[Usage, _Mapping]] = ..., session_id: _Optional[str] = ..., chat_context_json: _Optional[str] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("code", "message", "error_id", "retry_after")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    ERROR_ID_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_FIELD_NUMBER: _ClassVar[int]
    code: str
    message: str
    error_id: str
    retry_after: float
    def __init__(self, code: _Optional[str] = ..., message: _Optional[str] = ..., error_id: _Optional[str] = ..., retry_after: _Optional[float] = ...) -> None: ...

class Progress(_message.Message):
    __slots__ = ("text", "structure_json")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    STRUCTURE_JSON_FIELD_NUMBER: _ClassVar[int]
    text: str
    structure_json: str
    def __init__(self, text: _Optional[str] = ..., structure_json: _Optional[str] = ...) -> None: ...

class Message(_message.Message):
    __slots__ = ("role", "text", "structure_json", "usage", "seconds")
    ROLE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    STRUCTURE_JSON_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    role: str
    text: str
    structure_json: str
    usage: Usage
    seconds: float
    def __init__(self, role: _Optional[str] = ..., text: _Optional[str] = ..., structure_json: _Optional[str] = ..., usage: _Optional[_Union[Usage, _Mapping]] = ..., seconds: _Optional[float] = ...) -> None: ...

class ToolCall(_message.Message):
    __slots__ = ("id", "tool", "args_json")
    ID_FIELD_NUMBER: _ClassVar[int]
    TOOL_FIELD_NUMBER: _ClassVar[int]
    ARGS_JSON_FIELD_NUMBER: _ClassVar[int]
    id: str
    tool: str
    args_json: str
    def __init__(self, id: _Optional[str] = ..., tool: _Optional[str] = ..., args_json: _Optional[str] = ...) -> None: ...

class ToolResult(_message.Message):
    __slots__ = ("id", "tool", "text", "failed", "seconds")
    ID_FIELD_NUMBER: _ClassVar[int]
    TOOL_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    id: str
    tool: str
    text: str
    failed: bool
    seconds: float
    def __init__(self, id: _Optional[str] = ..., tool: _Optional[str] = ..., text: _Optional[str] = ..., failed: _Optional[bool] = ..., seconds: _Optional[float] = ...) -> None: ...

class MiddlewareRun(_message.Message):
    __slots__ = ("name", "hook", "effect", "seconds")
    NAME_FIELD_NUMBER: _ClassVar[int]
    HOOK_FIELD_NUMBER: _ClassVar[int]
    EFFECT_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    name: str
    hook: str
    effect: str
    seconds: float
    def __init__(self, name: _Optional[str] = ..., hook: _Optional[str] = ..., effect: _Optional[str] = ..., seconds: _Optional[float] = ...) -> None: ...

class Usage(_message.Message):
    __slots__ = ("model_calls", "input_tokens", "output_tokens", "total_tokens", "cost", "agents", "models")
    class AgentsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Usage
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Usage, _Mapping]] = ...) -> None: ...
    class ModelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Usage
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Usage, _Mapping]] = ...) -> None: ...
    MODEL_CALLS_FIELD_NUMBER: _ClassVar[int]
    INPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    TOTAL_TOKENS_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    AGENTS_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    model_calls: int
    input_tokens: int
    output_tokens: int
    total_tokens: int
    cost: float
    agents: _containers.MessageMap[str, Usage]
    models: _containers.MessageMap[str, Usage]
    def __init__(self, model_calls: _Optional[int] = ..., input_tokens: _Optional[int] = ..., output_tokens: _Optional[int] = ..., total_tokens: _Optional[int] = ..., cost: _Optional[float] = ..., agents: _Optional[_Mapping[str, Usage]] = ..., models: _Optional[_Mapping[str, Usage]] = ...) -> None: ...
