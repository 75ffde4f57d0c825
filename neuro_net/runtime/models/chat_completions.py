"""The chat completions API: ChatOpenAI's requests and messages, without its objects in between."""

import re
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from neuro_net.events import Json
from neuro_net.runtime.models.calls import RawCall, new_id, sort_calls
from neuro_net.runtime.models.failures import CUT_STREAM, ProviderError
from neuro_net.runtime.models.formats import REPLY_FORMAT, openai_format
from neuro_net.runtime.models.openai_wire import UnusualRequestError, calls_of, reported, usage_of

PATH = "chat/completions"
_FINISH_REASONS = {
    "stop": "stop",
    "length": "length",
    "tool_calls": "tool_call",
    "content_filter": "content_filter",
}
_WANTS_DEVELOPER_ROLE = re.compile(r"o\d").match


def request(params: Json, messages: list[BaseMessage], functions: list[Json], forced: str | None) -> Json:
    """Finish `params`, which is the caller's own copy, into a request."""
    if "max_tokens" in params:
        params["max_completion_tokens"] = params.pop("max_tokens")
    if wanted := params.pop(REPLY_FORMAT, None):
        params["response_format"] = openai_format(wanted)
    system = "developer" if _WANTS_DEVELOPER_ROLE(params["model"]) else "system"
    params["messages"] = [_message(message, system) for message in messages]
    if functions:
        params["tools"] = [{"type": "function", "function": function} for function in functions]
    if forced:
        params["tool_choice"] = {"type": "function", "function": {"name": forced}}
    return params


def _message(message: BaseMessage, system: str) -> Json:
    content, kind = message.content, type(message)
    if not isinstance(content, str) and not all(_is_bare_text(block) for block in content):
        raise UnusualRequestError
    if message.additional_kwargs and any(message.additional_kwargs.values()):
        raise UnusualRequestError
    wire: Json
    if kind is HumanMessage:
        wire = {"role": "user", "content": content}
    elif kind is SystemMessage:
        wire = {"role": system, "content": content}
    elif isinstance(message, AIMessage):
        wire = {"role": "assistant", "content": content}
        if calls := calls_of(message):
            wire["content"] = content or None
            wire["tool_calls"] = [
                {"type": "function", "id": call_id, "function": {"name": name, "arguments": arguments}}
                for call_id, name, arguments in calls
            ]
    elif isinstance(message, ToolMessage):
        return {"role": "tool", "content": content, "tool_call_id": message.tool_call_id}
    else:
        raise UnusualRequestError
    if message.name:
        wire["name"] = message.name
    return wire


def _is_bare_text(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "text" and block.keys() == {"type", "text"}


def reply(body: Json) -> AIMessage:
    if body.get("error"):
        raise reported(body["error"])
    choice = body["choices"][0]
    message, finish = choice["message"], choice.get("finish_reason")
    if finish == "error":
        raise reported(choice.get("error") or CUT_STREAM)
    calls = [
        RawCall(call.get("id"), call["function"].get("name"), call["function"].get("arguments"))
        for call in message.get("tool_calls") or ()
    ]
    valid, invalid = sort_calls(calls, truncated=finish == "length")
    refusal = message.get("refusal")
    metadata = {
        "token_usage": body.get("usage"),
        "model_provider": "openai",
        "model_name": body.get("model"),
        "system_fingerprint": body.get("system_fingerprint"),
        "id": body.get("id"),
        "finish_reason": finish,
    }
    if finish:
        reason = "refusal" if refusal else _FINISH_REASONS.get(finish, "other")
        metadata["normalized_finish_reason"] = "tool_call" if reason == "stop" and calls else reason
    return AIMessage(
        message.get("content") or "",
        # Some endpoints repeat ids, and a repeated id replaces a message in the history.
        id=new_id("lc_run--"),
        additional_kwargs={"refusal": refusal} if refusal else {},
        tool_calls=valid,
        invalid_tool_calls=invalid,
        usage_metadata=usage_of(body.get("usage"), "prompt_tokens", "completion_tokens"),
        response_metadata=metadata,
    )


class Stream:
    """Joins a stream's events into the body that the same request would get without streaming."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._calls: list[Json] = []
        self._by_index: dict[int | None, Json] = {}
        self._ending: Json = {}
        self._usage: Json | None = None

    def add(self, event: Json) -> str:
        """Return the text that the event adds."""
        if event.get("error"):
            raise reported(event["error"])
        self._usage = event.get("usage") or self._usage
        if not (choices := event.get("choices")):
            return ""
        delta = choices[0].get("delta") or {}
        text = delta.get("content") or ""
        if not isinstance(text, str):  # Mistral sends blocks, with its reasoning among them.
            text = "".join(block["text"] for block in text if block["type"] == "text")
        self._text.append(text)
        if refusal := delta.get("refusal"):
            self._refusal.append(refusal)
        for part in delta.get("tool_calls") or ():
            self._add_call(part)
        if choices[0].get("finish_reason"):
            self._ending = event
        return text

    def _add_call(self, part: Json) -> None:
        index, call_id, function = part.get("index"), part.get("id"), part.get("function") or {}
        call = self._by_index.get(index)
        # Some endpoints give every call the same index, or none. There a name, with no known id, starts one.
        is_known = call and (call_id == call["id"] if call_id else index is not None)
        if call is None or (function.get("name") and call["name"] and not is_known):
            call = self._by_index[index] = {"id": None, "name": None, "arguments": []}
            self._calls.append(call)
        call["id"] = call["id"] or call_id
        call["name"] = call["name"] or function.get("name")
        call["arguments"].append(function.get("arguments") or "")

    def body(self) -> Json:
        if not self._ending:
            raise ProviderError(CUT_STREAM, transient=True)
        calls = [
            {"id": call["id"], "function": {"name": call["name"], "arguments": "".join(call["arguments"])}}
            for call in self._calls
        ]
        message = {"content": "".join(self._text), "refusal": "".join(self._refusal), "tool_calls": calls}
        return self._ending | {
            "choices": [self._ending["choices"][0] | {"message": message}],
            "usage": self._usage,
        }
