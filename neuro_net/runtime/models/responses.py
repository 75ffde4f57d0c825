"""The Responses API: ChatOpenAI's requests and messages, without its objects in between."""

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from neuro_net.events import Json
from neuro_net.runtime.models.calls import RawCall, new_id, sort_calls
from neuro_net.runtime.models.failures import CUT_STREAM, ProviderError
from neuro_net.runtime.models.formats import REPLY_FORMAT
from neuro_net.runtime.models.openai_wire import UnusualRequestError, calls_of, reported, usage_of

PATH = "responses"
_METADATA = (
    "created_at",
    "id",
    "incomplete_details",
    "metadata",
    "object",
    "status",
    "model",
    "service_tier",
)
_INCOMPLETE_REASONS = {"max_output_tokens": "length", "content_filter": "content_filter"}
_ROLES: dict[type, str] = {HumanMessage: "user", SystemMessage: "system"}


def request(params: Json, messages: list[BaseMessage], functions: list[Json], forced: str | None) -> Json:
    """Finish `params`, which is the caller's own copy, into a request."""
    params.pop("stop", None)
    if "max_tokens" in params:
        params["max_output_tokens"] = params.pop("max_tokens")
    if effort := params.pop("reasoning_effort", None):
        params["reasoning"] = {"effort": effort, **params.get("reasoning", {})}
    if verbosity := params.pop("verbosity", None):
        params["text"] = {"verbosity": verbosity}
    if wanted := params.pop(REPLY_FORMAT, None):
        params["text"] = {**params.get("text", {}), "format": {"type": "json_schema", **wanted}}
    stored = params.get("store") is not False
    params["input"] = [item for message in messages for item in _items(message, stored)]
    if functions:
        params["tools"] = [{"type": "function", **function, "strict": False} for function in functions]
    if forced:
        params["tool_choice"] = {"type": "function", "name": forced}
    return params


def _items(message: BaseMessage, stored: bool) -> Iterator[Json]:
    if message.additional_kwargs and any(message.additional_kwargs.values()):
        raise UnusualRequestError
    if isinstance(message, AIMessage):
        yield from _assistant_items(message, stored)
    elif not isinstance(message.content, str):
        raise UnusualRequestError
    elif role := _ROLES.get(type(message)):
        yield {"type": "message", "role": role, "content": message.content}
    elif isinstance(message, ToolMessage):
        yield {"type": "function_call_output", "output": message.content, "call_id": message.tool_call_id}
    else:
        raise UnusualRequestError


def _assistant_items(message: AIMessage, stored: bool) -> Iterator[Json]:
    calls = {
        call_id: {"type": "function_call", "name": name, "arguments": arguments, "call_id": call_id}
        for call_id, name, arguments in calls_of(message)
    }
    content = message.content
    blocks: list[Any] = content if isinstance(content, list) else [{"type": "text", "text": content}]
    if calls and not content:
        blocks = []
    for block in blocks:
        kind = block.get("type") if isinstance(block, dict) else None
        if kind == "text" and not block.get("annotations") and not (stored and block.get("id")):
            part = {"type": "output_text", "text": block["text"], "annotations": []}
            yield {"type": "message", "role": "assistant", "content": [part], **_pick(block, "phase")}
        elif kind == "function_call":
            # Middleware edits and drops calls in `tool_calls`, so that beats the copy in the content.
            if call := calls.pop(block.get("call_id"), None):
                yield _pick(block, "id", "status") | call
        elif kind == "reasoning" and "summary" in block and "index" not in block:
            if stored or block.get("encrypted_content"):
                yield block
        else:
            raise UnusualRequestError
    yield from calls.values()


def _pick(source: Json, *keys: str) -> Json:
    return {key: source[key] for key in keys if source.get(key) is not None}


def reply(body: Json) -> AIMessage:
    status = body.get("status")
    if body.get("error") or status in ("failed", "cancelled"):
        raise reported(body.get("error") or f"the response's status is {status}")
    blocks: list[Any] = []
    for item in body["output"]:
        if item["type"] == "message":
            blocks += [_block(part) | _pick(item, "id", "phase") for part in item["content"]]
        else:
            blocks.append(_pick(item, *item))
    calls = [
        RawCall(block.get("call_id"), block.get("name"), block.get("arguments"))
        for block in blocks
        if block["type"] == "function_call"
    ]
    valid, invalid = sort_calls(calls, truncated=status == "incomplete")
    if any(block["type"] == "refusal" for block in blocks):
        reason = "refusal"
    elif status == "incomplete":
        reason = _INCOMPLETE_REASONS.get((body.get("incomplete_details") or {}).get("reason", ""), "other")
    else:
        reason = "tool_call" if calls else "stop"
    metadata = {"model_provider": "openai", "model_name": body.get("model"), "finish_reason": status}
    return AIMessage(
        blocks,
        id=new_id("lc_run--"),
        tool_calls=valid,
        invalid_tool_calls=invalid,
        usage_metadata=usage_of(body.get("usage"), "input_tokens", "output_tokens"),
        response_metadata=_pick(body, *_METADATA) | metadata | {"normalized_finish_reason": reason},
    )


def _block(part: Json) -> Json:
    if part["type"] == "output_text":
        return {"type": "text", "text": part["text"], "annotations": part.get("annotations") or []}
    return part


class Stream:
    """Waits for the last event, which holds the whole response."""

    def __init__(self) -> None:
        self._items: list[Json] = []
        self._response: Json | None = None

    def add(self, event: Json) -> str:
        """Return the text that the event adds."""
        kind = event.get("type")
        if kind == "response.output_text.delta":
            return str(event["delta"])
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._response = event["response"]
        elif kind == "error" or event.get("error"):
            raise reported(event.get("error") or event)
        return ""

    def body(self) -> Json:
        if self._response is None:
            raise ProviderError(CUT_STREAM, transient=True)
        return self._response | {"output": self._response.get("output") or self._items}
