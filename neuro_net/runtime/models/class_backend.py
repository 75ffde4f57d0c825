"""Calls a model through its LangChain class."""

import json
from contextlib import aclosing
from copy import deepcopy
from typing import Any, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, message_chunk_to_message
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool

from neuro_net.events import Json
from neuro_net.runtime.models.calls import (
    Options,
    RawCall,
    Sink,
    calls_to_resend,
    functions_of,
    is_plain_tool,
    new_id,
    sort_calls,
)
from neuro_net.runtime.models.choices import Choice
from neuro_net.runtime.models.failures import CUT_STREAM, MAX_REPLY_BYTES, TOO_LARGE, ProviderError
from neuro_net.runtime.models.formats import REPLY_FORMAT, class_settings
from neuro_net.runtime.models.providers import PROVIDERS, Provider
from neuro_net.runtime.models.structured import STRUCTURED

_FINISH_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
_LENGTH_REASONS = ("length", "max_tokens", "MAX_TOKENS", "incomplete")
_PROVIDER_PACKAGES = {provider.package for provider in PROVIDERS.values()}
# These clients drop a parameter's other keywords, such as `default`, so its description carries them.
_KEPT_KEYWORDS = {
    "ollama": {"type", "items", "description", "enum"},
    "gemini": {"type", "items", "description", "enum", "properties", "required", "anyOf", "title"},
}
_CHUNK_BYTES = 200  # About what a chunk takes on the wire, so that endless empty ones reach the limit too.


async def call_class(
    model: BaseChatModel, choice: Choice, messages: list[BaseMessage], options: Options, sink: Sink | None
) -> AIMessage:
    config: RunnableConfig = {"callbacks": []}  # Not the graph's: they would see the call twice.
    package = type(model).__module__.partition(".")[0]
    if package in _PROVIDER_PACKAGES:
        messages = list(map(_sendable, messages))
    if options.structure is not None:
        structured = model.with_structured_output(**options.structure, include_raw=True)
        result = cast("dict[str, Any]", await structured.ainvoke(messages, config, **options.settings))
        raw: AIMessage = result.pop("raw")
        return raw.model_copy(update={"additional_kwargs": {**raw.additional_kwargs, STRUCTURED: result}})
    bound = _bind(model, choice, options)
    reply = await _stream(bound, messages, config, sink) if sink else await bound.ainvoke(messages, config)
    finish = next(filter(None, map(reply.response_metadata.get, _FINISH_KEYS)), None)
    streamed = isinstance(reply, AIMessageChunk) or package == "langchain_ollama"  # Which always streams.
    if streamed and not finish and package in _PROVIDER_PACKAGES and model.require_finish_signal is not False:
        raise ProviderError(CUT_STREAM, transient=True)
    return _with_strict_calls(reply, truncated=finish in _LENGTH_REASONS)


def _bind(model: BaseChatModel, choice: Choice, options: Options) -> Runnable[Any, AIMessage]:
    settings = dict(options.settings)
    wanted, name = settings.pop(REPLY_FORMAT, None), choice.label.partition(":")[0]
    bound = _with_tools(model, choice, [*options.tools, *choice.common.provider_tools], settings)
    native = class_settings(model, name, wanted, may_call=options.may_call) if wanted else None
    return bound.bind(**native) if native else bound


def _with_tools(
    model: BaseChatModel, choice: Choice, tools: list[Any], settings: Json
) -> Runnable[Any, AIMessage]:
    if not tools:
        return model.bind(**settings) if settings else model
    kind = type(model).__name__ if settings.get("tool_choice") == "none" else ""
    if "Anthropic" in kind:
        settings["tool_choice"] = {"type": "none"}  # Its class would take the word for a tool's name.
    elif "Bedrock" in kind:
        del settings["tool_choice"]  # The API has no such choice.
    if provider := choice.provider:
        tools = [_described(tool, provider) if is_plain_tool(tool) else tool for tool in tools]
    strict: dict[str, Any] = {"strict": True} if choice.common.tool_strict else {}
    return model.bind_tools(tools, **strict | settings)


def _described(tool: BaseTool, provider: Provider) -> Json:
    function = deepcopy(functions_of([tool])[0])
    if kept := _KEPT_KEYWORDS.get(provider.name):
        for schema in function["parameters"].get("properties", {}).values():
            if dropped := {key: value for key, value in schema.items() if key not in kept}:
                schema["description"] = f"{schema.get('description', '')} {json.dumps(dropped)}".lstrip()
    return {"type": "function", "function": function}


def _sendable(message: BaseMessage) -> BaseMessage:
    """Make `tool_calls` the one account of a message's calls, since that is what middleware edits."""
    if not isinstance(message, AIMessage):
        return message
    calls = calls_to_resend(message)
    content = message.content
    if isinstance(content, list):
        arguments = {call["id"]: json.dumps(call["args"], ensure_ascii=False) for call in calls}
        blocks: list[Any] = content
        content = [
            block | {"arguments": arguments[block["call_id"]]} if _is_call(block) else block
            for block in blocks
            if not _is_call(block) or block.get("call_id") in arguments
        ]
    return message.model_copy(update={"content": content, "tool_calls": calls, "invalid_tool_calls": []})


def _is_call(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "function_call" and "call_id" in block


async def _stream(
    model: Runnable[Any, AIMessage], messages: list[BaseMessage], config: RunnableConfig, sink: Sink
) -> AIMessage:
    chunks: list[Any] = []
    size = 0
    async with aclosing(cast("Any", model.astream(messages, config))) as stream:
        async for chunk in stream:
            chunks.append(chunk)
            size += _CHUNK_BYTES + len(str(chunk.content))
            size += sum(len(part["args"] or "") for part in getattr(chunk, "tool_call_chunks", ()))
            if size > MAX_REPLY_BYTES:
                raise ProviderError(TOO_LARGE)
            if text := chunk.text:
                sink(str(text))
    return cast("AIMessage", chunks[0] + chunks[1:] if len(chunks) > 1 else chunks[0])


def _with_strict_calls(reply: AIMessage, *, truncated: bool) -> AIMessage:
    """LangChain completes broken JSON in streamed calls, so they are parsed again from their text."""
    invalid = []
    if isinstance(reply, AIMessageChunk):
        calls = [RawCall(part["id"], part["name"], part["args"]) for part in reply.tool_call_chunks]
        reply = cast("AIMessage", message_chunk_to_message(reply))
    else:
        calls = [RawCall(call["id"], call["name"], call["args"]) for call in reply.tool_calls]
        invalid = [call | {"id": call["id"] or new_id("call_")} for call in reply.invalid_tool_calls]
    valid, broken = sort_calls(calls, truncated=truncated and not invalid)
    return reply.model_copy(update={"tool_calls": valid, "invalid_tool_calls": [*broken, *invalid]})
