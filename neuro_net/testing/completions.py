"""OpenAI's chat completions API."""

import time
from collections.abc import Iterator

import orjson

from neuro_net.events import Json
from neuro_net.testing.script import INPUT_TOKENS, OUTPUT_TOKENS, TOTAL_TOKENS, Reply, Request, new_id

USAGE = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": TOTAL_TOKENS}


def messages(body: Json) -> list[Json]:
    return list(body["messages"])


def whole(request: Request, reply: Reply) -> Json:
    message: Json = {"role": "assistant", "content": reply.text}
    if reply.calls:
        calls = [_call(call.name, call.arguments) for call in reply.calls]
        message |= {"content": reply.text or None, "tool_calls": calls}
    choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
    return _envelope(request, "chat.completion") | {"choices": [choice], "usage": USAGE}


def stream(request: Request, reply: Reply) -> Iterator[bytes]:
    envelope = _envelope(request, "chat.completion.chunk")

    def frame(**fields: object) -> bytes:
        return b"data: %b\n\n" % orjson.dumps(envelope | fields)

    for delta in _deltas(reply):
        yield frame(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
    if reply.cut:
        return
    yield frame(choices=[{"index": 0, "delta": {}, "finish_reason": reply.finish_reason}])
    if (request.body.get("stream_options") or {}).get("include_usage"):
        yield frame(choices=[], usage=USAGE)
    yield b"data: [DONE]\n\n"


def _deltas(reply: Reply) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    for piece in reply.pieces:
        yield {"content": piece}
    for index, call in enumerate(reply.calls):
        yield {"tool_calls": [{"index": index, **_call(call.name, "")}]}
        yield {"tool_calls": [{"index": index, "function": {"arguments": call.arguments}}]}


def _call(name: str, arguments: str) -> Json:
    return {"id": new_id("call"), "type": "function", "function": {"name": name, "arguments": arguments}}


def _envelope(request: Request, kind: str) -> Json:
    return {"id": new_id("chatcmpl"), "object": kind, "created": int(time.time()), "model": request.model}
