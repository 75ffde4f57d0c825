"""Translates a request into a Turn, and a turn's end into the last message of the stream."""

import json
from collections.abc import Iterable

from neuro_net.config.schema import NetworkSpec, NodeSpec
from neuro_net.events import Error, Final, Json, Turn
from neuro_net.neuro_san.wire.shapes import (
    ChatContext,
    ChatMessage,
    ChatRequest,
    ChatResponse,
    HistoryMessage,
    MessageType,
    Origin,
)
from neuro_net.transports.http.failures import failure_of

Path = tuple[tuple[str, int], ...]
"""Each name from the front man down, and which of its calls is meant."""

# No other type is passed on: above all, a client cannot supply system text.
_ROLES = {"HUMAN": "user", "AI": "assistant", "AGENT_TOOL_RESULT": "assistant"}


def read_turn(request: ChatRequest, spec: NetworkSpec) -> Turn:
    is_maximal = (request.get("chat_filter") or {}).get("chat_filter_type") in ("MAXIMAL", 2)
    earlier = [
        {"role": role, "text": text}
        for each in _history(request.get("chat_context") or {}, spec.entry_point)
        if (role := _ROLES.get(each["type"])) and (text := each.get("text"))
    ]
    return Turn(
        spec.name,
        request["user_message"]["text"],
        sly_data=request.get("sly_data") or {},
        chat_context={"messages": earlier} if earlier else None,
        tokens=False,
        activity=is_maximal,
        trace=is_maximal,
    )


def _history(context: ChatContext, front_man: str) -> list[HistoryMessage]:
    """The front man's history, even if a reload has renamed it since."""
    tops = [each for each in context.get("chat_histories") or () if len(each.get("origin") or ()) <= 1]
    named = [each for each in tops if any(step["tool"] == front_man for step in each.get("origin") or ())]
    return next((each.get("messages") or [] for each in named or tops), [])


def origin_of(path: Iterable[tuple[str, int]]) -> list[Origin]:
    return [{"tool": name, "instantiation_index": index} for name, index in path]


def message(kind: MessageType, path: Path, text: str, structure: Json | None = None) -> ChatMessage:
    made: ChatMessage = {"type": kind, "text": _sendable(text)}
    if path:
        made["origin"] = origin_of(path)
    if structure is not None:
        made["structure"] = structure
    return made


def answer(final: Final, front_man: NodeSpec) -> ChatResponse:
    made = message("AGENT_FRAMEWORK", (), final.text, final.structure)
    made["chat_context"] = _context(final.chat_context, front_man)
    if final.sly_data:
        made["sly_data"] = final.sly_data
    return {"response": made}


def failure(error: Error, turn: Turn, front_man: NodeSpec) -> ChatResponse:
    """neuro-san's clients know no error but an answer with these words."""
    text = f"Agent stopped due to exception: {error.message} [{error.code} {error.error_id}]"
    agent = ".".join(error.origin) or front_man.name
    if front_man.error_formatter == "json":
        text = f"```json\n{json.dumps({'error': text, 'tool': agent}, indent=4)}\n```"
    else:
        text = f"Error from {agent}: {text}"
    made = message("AGENT_FRAMEWORK", (), text)
    # They also forget the conversation after a reply without a context, so they get it back as it was.
    made["chat_context"] = _context(turn.chat_context or {}, front_man)
    return {"response": made, **failure_of(error)}


def _context(ours: Json, front_man: NodeSpec) -> ChatContext:
    """The format has no tool calls, and keeps their results as the agent's own words."""
    origin = origin_of([(front_man.name, 1)])
    messages: list[HistoryMessage] = [
        {
            "type": "HUMAN" if each["role"] == "user" else "AI",
            "origin": origin,
            "text": _sendable(each["text"]),
        }
        for each in ours.get("messages", ())
        if each["text"] and "tool_calls" not in each
    ]
    return {"chat_histories": [{"origin": origin, "messages": messages}]} if messages else {}


def _sendable(text: str) -> str:
    """Models can produce half a surrogate pair, which UTF-8 has no form for."""
    return text if text.isascii() else text.encode(errors="replace").decode()
