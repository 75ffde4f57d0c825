"""One call to a model, and the tools and tool calls in it."""

import json
import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn
from weakref import WeakKeyDictionary

import orjson
from langchain_core.messages import AIMessage, InvalidToolCall, ToolCall
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_core.utils.json_schema import dereference_refs

from neuro_net.events import Json

Sink = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class Options:
    """All that is bound to a model before it gets its messages."""

    tools: Sequence[Any] = ()
    settings: Json = field(default_factory=dict)
    structure: Json | None = None
    """The arguments of `with_structured_output`."""
    sink: Sink | None = None

    @property
    def may_call(self) -> bool:
        return bool(self.tools) and self.settings.get("tool_choice") != "none"


class RawCall(NamedTuple):
    id: str | None
    name: str | None
    arguments: str | Json | None


def encode(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # It refuses huge integers and half a surrogate pair.
        return json.dumps(value).encode()


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


_parse_arguments = json.JSONDecoder(parse_constant=_refuse).decode  # orjson rounds huge integers.


def sort_calls(calls: Sequence[RawCall], *, truncated: bool) -> tuple[list[ToolCall], list[InvalidToolCall]]:
    """Tell the calls that are whole from those that are not. None is repaired; each gets its own id."""
    valid: list[ToolCall] = []
    invalid: list[InvalidToolCall] = []
    ids = set()
    for position, (call_id, name, arguments) in enumerate(calls, 1):
        call_id = call_id if call_id and call_id not in ids else new_id("call_")
        ids.add(call_id)
        try:
            args = _arguments(arguments, cut=truncated and position == len(calls))
            if not name:
                raise ValueError("the call names no tool")
            valid.append(ToolCall(name=name, args=args, id=call_id, type="tool_call"))
        except (ValueError, RecursionError) as error:
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            invalid.append(
                InvalidToolCall(
                    name=name or "unnamed", args=text, id=call_id, error=str(error), type="invalid_tool_call"
                )
            )
    return valid, invalid


def _arguments(given: str | Json | None, *, cut: bool) -> Json:
    if isinstance(given, str) and given.strip():
        args = _parse_arguments(given)
    elif cut:  # Only text can show that it is complete.
        raise ValueError("the arguments were cut off at the limit of output tokens")
    else:
        args = {} if given is None or isinstance(given, str) else given
    if not isinstance(args, dict):
        raise ValueError("the arguments are not a JSON object")
    return args


def calls_to_resend(message: AIMessage) -> list[ToolCall]:
    """A message's calls, with broken arguments quoted: servers refuse a history that does not parse."""
    return message.tool_calls + [
        ToolCall(name=call["name"] or "unnamed", args={"invalid_json": call["args"]}, id=call["id"])
        for call in message.invalid_tool_calls
    ]


def is_plain_tool(tool: Any) -> bool:
    """Whether a tool is a function and no more, in which no provider's class would find anything special."""
    return isinstance(tool, BaseTool) and bool(tool.args_schema) and not tool.extras


_class_parameters: WeakKeyDictionary[type, Json] = WeakKeyDictionary()


def functions_of(tools: Iterable[BaseTool]) -> list[Json]:
    """Describe plain tools. Schemas are cached by content or by class, so a changed tool is never stale."""
    functions = []
    for tool in tools:
        schema: Any = tool.args_schema
        if isinstance(schema, dict):
            parameters = _dict_parameters(encode(schema))
        elif (parameters := _class_parameters.get(schema, {})) == {}:
            parameters = _class_parameters[schema] = convert_to_openai_tool(tool)["function"]["parameters"]
        functions.append({"name": tool.name, "description": tool.description, "parameters": parameters})
    return functions


@lru_cache(maxsize=4096)
def _dict_parameters(schema: bytes) -> Json:
    # LangChain's conversion also drops every key called "title", even from a default value.
    whole = dereference_refs(json.loads(schema))
    return {
        key: value
        for key, value in whole.items()
        if key not in ("$defs", "definitions", "title", "description")
    }
