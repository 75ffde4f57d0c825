"""OpenAI's Responses API."""

import time
from collections.abc import Iterator

import orjson

from neuro_net.events import Json
from neuro_net.testing.script import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    TOTAL_TOKENS,
    Reply,
    Request,
    new_id,
    text_of,
)

USAGE = {
    "input_tokens": INPUT_TOKENS,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": OUTPUT_TOKENS,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": TOTAL_TOKENS,
}


def messages(body: Json) -> list[Json]:
    """Restate the input as chat-completions messages, so that one script serves both APIs."""
    found: list[Json] = []
    if body.get("instructions"):
        found.append({"role": "system", "content": body["instructions"]})
    items = body["input"]
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        match item:
            case {"role": role}:
                found.append({"role": role, "content": text_of(item)})
            case {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}:
                if not found or found[-1]["role"] != "assistant":
                    found.append({"role": "assistant", "content": None})
                call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
                found[-1].setdefault("tool_calls", []).append(call)
            case {"type": "function_call_output", "call_id": call_id, "output": output}:
                found.append({"role": "tool", "tool_call_id": call_id, "content": output})
    return found


def whole(request: Request, reply: Reply) -> Json:
    output: list[Json] = []
    if reply.text or not reply.calls:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        output.append({"type": "message", "id": new_id("msg"), "role": "assistant", "content": [part]})
    for call in reply.calls:
        ids = {"id": new_id("fc"), "call_id": new_id("call")}
        output.append({"type": "function_call", **ids, "name": call.name, "arguments": call.arguments})
    return {
        "id": new_id("resp"),
        "object": "response",
        "created_at": int(time.time()),
        "model": request.model,
        "status": "completed",
        "output": [item | {"status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": USAGE,
    }


def stream(request: Request, reply: Reply) -> Iterator[bytes]:
    for number, (name, fields) in enumerate(_events(whole(request, reply), reply)):
        event = {"type": f"response.{name}", "sequence_number": number, **fields}
        yield b"event: response.%b\ndata: %b\n\n" % (name.encode(), orjson.dumps(event))


def _events(response: Json, reply: Reply) -> Iterator[tuple[str, Json]]:
    yield "created", {"response": response | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        is_text = item["type"] == "message"
        empty: Json = {"content": []} if is_text else {"arguments": ""}
        yield "output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}}
        if is_text:
            part, place = item["content"][0], place | {"content_index": 0}
            yield "content_part.added", place | {"part": part | {"text": ""}}
            for piece in reply.pieces:
                yield "output_text.delta", place | {"delta": piece, "logprobs": []}
            ending = [
                ("output_text.done", place | {"text": reply.text, "logprobs": []}),
                ("content_part.done", place | {"part": part}),
            ]
        else:
            yield "function_call_arguments.delta", place | {"delta": item["arguments"]}
            ending = [("function_call_arguments.done", place | {"arguments": item["arguments"]})]
        if reply.cut:
            return
        yield from ending
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": response}
