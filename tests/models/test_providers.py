"""Each provider's real client, against a mock of its wire format."""

import base64
import gc
import json
import os
import struct
import zlib

import pytest
from aiohttp import web
from langchain_core.messages import HumanMessage, ToolMessage

from neuro_net.config.source import Source
from neuro_net.errors import Code, TurnError
from neuro_net.runtime.models.providers import PROVIDERS

# Google's client subclasses aiohttp's session, and LangChain reads its error responses without awaiting.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Inheritance class AiohttpClientSession", "ignore:coroutine 'ClientResponse.json' was never"
)

ARGS = {"town": "Oslo"}


def sse(events):
    text = "".join(
        (f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events
    )
    return web.Response(text=text, content_type="text/event-stream")


def aws_events(events):
    """AWS's binary framing: lengths, headers and payload, with two checksums."""
    body = b""
    for kind, payload in events:
        fields = {":event-type": kind, ":message-type": "event", ":content-type": "application/json"}
        headers = b"".join(
            bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
            for name, value in fields.items()
        )
        data = json.dumps(payload).encode()
        frame = struct.pack(">II", len(headers) + len(data) + 16, len(headers))
        frame += struct.pack(">I", zlib.crc32(frame)) + headers + data
        body += frame + struct.pack(">I", zlib.crc32(frame))
    return web.Response(body=body, content_type="application/vnd.amazon.eventstream")


def claude(path, body, cut, arguments='{"town": "Oslo"}'):
    call = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": ARGS}
    usage = {"input_tokens": 10, "output_tokens": 5}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude", "usage": usage}
    if not (body.get("stream") or path.endswith("stream")):
        content = [{"type": "text", "text": "Looking"}, call]
        headers = {"x-amzn-bedrock-input-token-count": "10", "x-amzn-bedrock-output-token-count": "5"}
        return web.json_response(message | {"content": content, "stop_reason": "tool_use"}, headers=headers)
    metrics = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 10, "outputTokenCount": 5}}
    events = [
        {"type": "message_start", "message": message | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Looking"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": call | {"input": {}}},
        {
            "type": "content_block_delta",
            "index": 1,
            "delta": {"type": "input_json_delta", "partial_json": arguments},
        },
        {"type": "content_block_stop", "index": 1},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use", "stop_sequence": None},
            "usage": usage,
        },
        {"type": "message_stop", **metrics},
    ][: -2 if cut else None]
    if path.endswith("stream"):
        return aws_events(
            ("chunk", {"bytes": base64.b64encode(json.dumps(e).encode()).decode()}) for e in events
        )
    return sse(events)


def converse(path, body, cut):
    call = {"toolUseId": "t1", "name": "weather"}
    end = {"usage": {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}, "metrics": {"latencyMs": 1}}
    if not path.endswith("stream"):
        message = {"role": "assistant", "content": [{"text": "Looking"}, {"toolUse": call | {"input": ARGS}}]}
        return web.json_response({"output": {"message": message}, "stopReason": "tool_use", **end})
    events = [
        ("messageStart", {"role": "assistant"}),
        ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "Looking"}}),
        ("contentBlockStart", {"contentBlockIndex": 1, "start": {"toolUse": call}}),
        ("contentBlockDelta", {"contentBlockIndex": 1, "delta": {"toolUse": {"input": json.dumps(ARGS)}}}),
        ("messageStop", {"stopReason": "tool_use"}),
        ("metadata", end),
    ]
    return aws_events(events[: -2 if cut else None])


def gemini(path, body, cut):
    parts = [{"text": "Looking"}, {"functionCall": {"name": "weather", "args": ARGS}}]
    reply = {
        "candidates": [
            {"content": {"role": "model", "parts": parts}} | ({} if cut else {"finishReason": "STOP"})
        ],
        "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15},
    }
    return sse([reply]) if "stream" in path else web.json_response(reply)


def ollama(path, body, cut):
    calls = [{"function": {"name": "weather", "arguments": ARGS}}]
    lines = [
        {"message": {"role": "assistant", "content": "Looking", "tool_calls": calls}, "done": False},
        {"message": {"role": "assistant", "content": ""}, "done": True, "done_reason": "stop"}
        | {"prompt_eval_count": 10, "eval_count": 5},
    ]
    return web.Response(text="\n".join(map(json.dumps, lines[: 1 if cut else 2])))


def completions(path, body, cut):
    call = {
        "index": 0,
        "id": "c1",
        "type": "function",
        "function": {"name": "weather", "arguments": json.dumps(ARGS)},
    }
    message = {"role": "assistant", "content": "Looking", "tool_calls": [call]}
    choice = {
        "delta" if body.get("stream") else "message": message,
        "finish_reason": None if cut else "tool_calls",
    }
    reply = {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}}
    return sse([reply]) if body.get("stream") else web.json_response(reply)


CLAUDE_ON_AWS = "global.anthropic.claude-sonnet-5-5"
# The mock, the model's name, the argument that holds the address, and the variable that holds the key.
CASES = {
    "anthropic": (claude, "claude-sonnet", "anthropic_api_url", "ANTHROPIC_API_KEY"),
    "gemini": (gemini, "gemini-3-flash", "base_url", "GOOGLE_API_KEY"),
    "azure-openai": (completions, "azure-gpt-4o", "azure_endpoint", "AZURE_OPENAI_API_KEY"),
    "openrouter": (completions, "openrouter/free", "openrouter_api_base", "OPENROUTER_API_KEY"),
    "nvidia": (completions, "nvidia-deepseek-r1", "nvidia_base_url", "NVIDIA_API_KEY"),
    "ollama": (ollama, "gemma4:e4b", "base_url", None),
    "anthropic-bedrock": (claude, "bedrock-claude-sonnet", None, "AWS_ACCESS_KEY_ID"),
    "bedrock": (claude, f"bedrock:{CLAUDE_ON_AWS}", "endpoint_url", "AWS_ACCESS_KEY_ID"),
    "bedrock-converse": (converse, f"bedrock_converse:{CLAUDE_ON_AWS}", "endpoint_url", "AWS_ACCESS_KEY_ID"),
}


@pytest.fixture(params=CASES)
def provider(request):
    if not os.environ.get("CI"):
        pytest.importorskip(PROVIDERS[request.param].package)
    yield request.param
    if request.param == "gemini":
        gc.collect()  # So that its warning comes while it is ignored.


@pytest.fixture
def connect(provider, models, serve, weather):
    async def connect(refusal=None, cut=False, key=True, **options):
        mock, name, address, variable = CASES[provider]

        async def answer(request, body):
            return refusal() if refusal else mock(request.path, body, cut, **options)

        server = await serve(answer)
        os.environ.update(
            AWS_REGION="us-east-1", OPENAI_API_KEY="not-this-one", OPENAI_API_BASE=server.url + "/no"
        )
        if variable and key:
            os.environ.update({variable: "the-key", "AWS_SECRET_ACCESS_KEY": "secret"})
        os.environ["ANTHROPIC_BEDROCK_BASE_URL"] = server.url
        config = {"model_name": name, "max_tokens": 77} | ({address: server.url} if address else {})
        assert models.check(config, Source()) == []
        return models.get(config).bind_tools([weather]), server.requests

    return connect


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
async def test_a_tool_round_trip(provider, connect, enter, streamed):
    host, seen = enter(), []
    model, requests = await connect()
    model = model.streaming_to(seen.append) if streamed else model
    reply = await model.ainvoke("hi")
    [call] = reply.tool_calls
    assert (reply.text, call["args"], seen) == ("Looking", ARGS, ["Looking"] * streamed)
    assert [(label.partition(":")[0], usage.total_tokens) for label, usage in host.usage] == [(provider, 15)]
    sent = json.dumps(requests[0].body)
    assert '["C", "F"]' in sent
    assert '"default": "C"' in sent.replace("\\", "")
    assert "77" in sent
    assert ("the-key" in str(requests[0].headers)) == (provider != "ollama")
    assert "not-this-one" not in str(requests[0].headers)
    assert not requests[0].url.path.startswith("/no")
    await model.ainvoke(
        [HumanMessage("hi"), reply, ToolMessage("rain", tool_call_id=call["id"], name="weather")]
    )
    assert "Oslo" in json.dumps(requests[1].body)


@pytest.mark.parametrize(("status", "attempts"), [(429, 3), (503, 3), (400, 1)])
async def test_the_clients_own_retries_are_off(connect, status, attempts):
    error = {"error": {"message": "no", "code": status, "status": "NO"}, "message": "no"}
    model, requests = await connect(lambda: web.json_response(error, status=status))
    with pytest.raises(TurnError, match=f"status {status}"):
        await model.ainvoke("hi")
    assert len(requests) == attempts


async def test_retry_after_is_read(provider, connect):
    if provider == "ollama":
        pytest.skip("its client drops the headers")
    model, _ = await connect(lambda: web.json_response({}, status=429, headers={"Retry-After": "900"}))
    with pytest.raises(TurnError) as caught:
        await model.ainvoke("hi")
    assert caught.value.retry_after == 900


async def test_a_cut_stream_is_a_failure(connect):
    model, _ = await connect(cut=True)
    with pytest.raises(TurnError, match=r"cut off|Incomplete"):
        await model.streaming_to(print).ainvoke("hi")


async def test_a_missing_key_is_named(provider, connect):
    if provider == "ollama":
        pytest.skip("it needs none")
    model, _ = await connect(key=False)
    with pytest.raises(TurnError, match=CASES[provider][3]) as caught:
        await model.ainvoke("hi")
    assert caught.value.code == Code.MISSING_KEY


@pytest.mark.parametrize("provider", ["anthropic"], indirect=True)
async def test_claudes_broken_call_can_be_answered(connect):
    model, requests = await connect(arguments='{"town": "Os')
    reply = await model.streaming_to(print).ainvoke("hi")
    assert (reply.tool_calls, reply.invalid_tool_calls[0]["id"]) == ([], "toolu_1")
    await model.ainvoke([HumanMessage("hi"), reply, ToolMessage("bad JSON", tool_call_id="toolu_1")])
    assert [block["type"] for block in requests[1].body["messages"][1]["content"]] == ["text", "tool_use"]
