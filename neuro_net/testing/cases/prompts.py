"""All that one call shows a model, as text that is the same for every provider and on every run."""

import json
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel

from neuro_net.events import Json
from neuro_net.runtime.models.calls import Options, functions_of, is_plain_tool


def prompt_of(messages: Sequence[BaseMessage], options: Options) -> str:
    """Tool calls' ids are left out, since results follow in the order of their calls."""
    return "".join(f"{part}\n" for part in _parts(messages, options))


def tools_of(options: Options) -> list[Json]:
    return [_function(tool) for tool in options.tools]


def calls_of(reply: AIMessage) -> list[tuple[str, str]]:
    """Each call's tool, and its arguments as text."""
    whole = [(call["name"], as_json(call["args"])) for call in reply.tool_calls]
    return whole + [(call["name"] or "", call["args"] or "") for call in reply.invalid_tool_calls]


def as_json(value: Any, *, sort: bool = False) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=sort, default=_plain)


def _parts(messages: Sequence[BaseMessage], options: Options) -> Iterator[str]:
    for tool in tools_of(options):
        yield f"[tool {tool.get('name', '')}] {tool.get('description', '')}"
        yield as_json({key: tool[key] for key in tool.keys() - {"name", "description"}}, sort=True)
    if settings := options.settings | (options.structure or {}):
        yield f"[settings] {as_json(settings, sort=True)}"
    for message in messages:
        role = {"human": "user", "ai": "assistant", "tool": "result"}.get(message.type, message.type)
        yield f"[{role}]"
        if text := str(message.text):
            yield text
        if isinstance(message, AIMessage):  # Its other blocks, such as reasoning, are the provider's own.
            yield from (f"[call {name}] {args}" for name, args in calls_of(message))
        elif isinstance(message.content, list):
            for block in message.content:
                if isinstance(block, dict) and block.get("type") != "text":
                    content = as_json({key: block[key] for key in block.keys() - {"id"}}, sort=True)
                    yield f"[{block.get('type')} {sha256(content.encode(errors='replace')).hexdigest()[:16]}]"


def _function(tool: Any) -> Json:
    if isinstance(tool, BaseTool) and is_plain_tool(tool):
        return functions_of([tool])[0]
    described: Json = tool if isinstance(tool, dict) else convert_to_openai_tool(tool)
    return dict(described.get("function", described))


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True)
    return _function(value) if isinstance(value, type) else type(value).__name__
