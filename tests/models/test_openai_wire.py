"""The direct path: equal to ChatOpenAI, and right on replies that are odd or broken."""

import asyncio
import json
import os
import random
import ssl
import subprocess
import sys
from itertools import pairwise

import httpx2
import pytest
from aiohttp import web
from langchain_core.exceptions import ModelRefusalError, OutputParserException
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from neuro_net.errors import TurnError
from neuro_net.runtime.models import direct_backend, pool, route
from neuro_net.testing import Call, Reply

CONFIGS = [
    {"model": "gpt-5.2", "temperature": 0.3, "max_tokens": 9, "reasoning_effort": "low", "verbosity": "low"},
    {"model": "gpt-4o", "temperature": 0.3, "top_p": 0.5, "stop": ["x"], "extra_body": {"top_k": 3}},
    {"model": "o3", "model_kwargs": {"user": "kim"}, "default_headers": {"X-Team": "a"}, "organization": "o"},
]


@tool
def add(a: int, b: int = 2) -> int:
    """Adds."""


def essence(message):
    """What is left without the ids that the endpoint makes up."""
    calls = [(call["name"], call["args"]) for call in (*message.tool_calls, *message.invalid_tool_calls)]
    metadata = [
        message.response_metadata[key]
        for key in ("finish_reason", "normalized_finish_reason", "model_name", "model_provider")
    ]
    blocks = (
        message.content if isinstance(message.content, str) else [each["type"] for each in message.content]
    )
    return message.text, blocks, calls, len(message.tool_calls), message.usage_metadata, metadata


@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: config["model"])
@pytest.mark.parametrize("responses", [False, True], ids=["chat", "responses"])
@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("tool_choice", [None, "any", "add"])
async def test_requests_and_replies_equal_chatopenais(
    models, endpoint, weather, monkeypatch, config, responses, streamed, tool_choice
):
    monkeypatch.setattr(route, "call_class", None)  # So that the direct path cannot hand the work back.
    endpoint.script = lambda _: Reply(
        "Sí, ya.", [Call("weather", '{"town": "Tromsø"}'), Call("add", '{"a": 1}')]
    )
    config = config | {"use_responses_api": responses, "store": False}
    history = [
        SystemMessage("Be brief."),
        HumanMessage("¿Qué?", name="kim"),
        AIMessage("", name="desk", tool_calls=[{"name": "add", "args": {"a": 2**70, "b": "é"}, "id": "c1"}]),
        ToolMessage("3", tool_call_id="c1", name="add"),
        AIMessage("Three."),
        HumanMessage("More"),
    ]
    ours = models.get(config).bind_tools([weather, add], tool_choice=tool_choice)
    ours = ours.streaming_to(print) if streamed else ours
    async with httpx2.AsyncClient() as client:
        plain = ChatOpenAI(**config, http_async_client=client, streaming=streamed, stream_usage=True)
        plain = plain.bind_tools([weather, add], tool_choice=tool_choice)
        for _ in range(2):  # The second round sends each side's own kind of reply back.
            mine, theirs = await ours.ainvoke(history), await plain.ainvoke(history)
            sent, expected = endpoint.requests[-2:]
            assert sent.body == expected.body
            for header in ("Authorization", "X-Team", "OpenAI-Organization", "Content-Type"):
                assert sent.headers.get(header) == expected.headers.get(header)
            assert essence(mine) == essence(theirs)
            history += [mine, *(ToolMessage("ok", tool_call_id=call["id"]) for call in mine.tool_calls)]


TOWN = {
    "title": "Town",
    "description": "A town.",
    "type": "object",
    "properties": {"name": {"type": "string"}},
}


@pytest.mark.parametrize("responses", [False, True], ids=["chat", "responses"])
@pytest.mark.parametrize("text", ['{"name": "Oslo"}', '```json\n{"name": "Oslo"}\n```'])
async def test_structured_output_equals_chatopenais(models, endpoint, monkeypatch, responses, text):
    monkeypatch.setattr(route, "call_class", None)
    endpoint.script = lambda _: text
    config = CONFIGS[0] | {"use_responses_api": responses, "store": False}
    async with httpx2.AsyncClient() as client:
        for model in (models.get(config), ChatOpenAI(**config, http_async_client=client)):
            assert await model.with_structured_output(TOWN).ainvoke("hi") == {"name": "Oslo"}
    sent, expected = endpoint.requests
    assert sent.body == {"stream": False} | expected.body


@pytest.mark.parametrize(
    ("message", "error"),
    [({"content": '{"name": "Os'}, OutputParserException), ({"refusal": "No."}, ModelRefusalError)],
)
async def test_structured_output_is_never_made_up(talking_to, message, error):
    model = await talking_to(whole(message))
    with pytest.raises(error):
        await model.with_structured_output(TOWN).ainvoke("hi")


async def test_an_image_goes_through_langchains_class(models, endpoint):
    image = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    await models.get({}).ainvoke([HumanMessage([{"type": "text", "text": "See"}, image])])
    assert endpoint.requests[0].body["messages"][0]["content"][1]["image_url"]["url"].endswith("base64,AAAA")


@pytest.mark.parametrize("config", [{}, {"n": 1}])
async def test_a_schema_arrives_whole_and_is_never_stale(models, endpoint, weather, config):
    model = models.get(config).bind_tools([weather])
    await model.ainvoke("hi")
    weather.args_schema["properties"]["book"] = {"type": "object", "default": {"title": "Emma"}}
    await model.ainvoke("hi")
    assert endpoint.requests[1].schemas == {"weather": weather.args_schema}


@pytest.mark.parametrize("extra", [{}, {"truncation": "disabled"}])
async def test_a_call_that_middleware_edited_is_sent_as_edited(models, endpoint, weather, extra):
    endpoint.script = [[Call("weather", {"town": "kim@example.org"}), Call("weather", {"town": "b"})], "ok"]
    model = models.get({"use_responses_api": True, **extra}).bind_tools([weather])
    reply = await model.ainvoke("hi")
    reply.tool_calls = [reply.tool_calls[0] | {"args": {"town": "[hidden]"}}]
    await model.ainvoke([reply, ToolMessage("rain", tool_call_id=reply.tool_calls[0]["id"])])
    assert "kim@" not in str(endpoint.requests[1].body)


async def test_provider_tools_join_the_agents(models, endpoint, weather):
    model = models.get({"provider_tools": [{"type": "web_search"}], "use_responses_api": True})
    await model.bind_tools([weather]).ainvoke("hi")
    assert [each["type"] for each in endpoint.requests[0].body["tools"]] == ["function", "web_search"]


def whole(message, finish="stop"):
    async def answer(request, body):
        return web.json_response({"choices": [{"message": message, "finish_reason": finish}]})

    return answer


def sending(*pieces, content_type="text/event-stream"):
    async def answer(request, body):
        response = web.StreamResponse(headers={"Content-Type": content_type})
        await response.prepare(request)
        for piece in pieces:
            await response.write(piece)
            await asyncio.sleep(0)
        return response

    return answer


def event(delta, finish=None, end="\n\n"):
    chunk = {"choices": [{"delta": delta, "finish_reason": finish}]}
    return f"data: {json.dumps(chunk, ensure_ascii=False)}{end}".encode()


@pytest.fixture
def talking_to(models, serve):
    async def talking_to(handler):
        return models.get({"base_url": (await serve(handler)).url, "api_key": "k", "max_retries": 0})

    return talking_to


async def test_what_has_arrived_goes_on_at_once_and_as_one(talking_to):
    seen = asyncio.Queue()

    async def answer(request, body):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(event({"content": "a "}) + event({"content": "b"}))
        await response.write(event({"content": f" after '{await seen.get()}'"}, "stop"))
        return response

    model = await talking_to(answer)
    assert (await model.streaming_to(seen.put_nowait).ainvoke("hi")).text == "a b after 'a b'"


@pytest.mark.parametrize("seed", range(10))
async def test_a_stream_may_be_split_anywhere(talking_to, seed):
    chance = random.Random(seed)
    texts = ["".join(chance.choices('aé😀\n" \u2028', k=4)) for _ in range(9)]
    end = chance.choice(["\n\n", "\r\n\r\n", "\n\n: ping\n\n"])
    events = [event({"reasoning_content": "hm"}), *(event({"content": text}, end=end) for text in texts)]
    wire = b"".join([*events, event({}, "stop", end), b"data: [DONE]\n\n"])
    cuts = [0, *sorted(chance.sample(range(len(wire)), 60)), len(wire)]
    model = await talking_to(sending(*(wire[a:b] for a, b in pairwise(cuts) if a < b)))
    seen = []
    assert (await model.streaming_to(seen.append).ainvoke("hi")).text == "".join(texts)
    assert "".join(seen) == "".join(texts)


@pytest.mark.parametrize(
    ("arguments", "finish", "expected"),
    [
        ("", "stop", {}),
        (None, "stop", {}),
        ({"n": 1}, "stop", {"n": 1}),
        ('{"n": 123456789012345678901234567890}', "stop", {"n": 123456789012345678901234567890}),
        ("", "length", None),
        ("[1]", "stop", None),
        ("null", "stop", None),
        ('{"n": NaN}', "stop", None),
        pytest.param("[" * 100_000, "stop", None, id="deep"),
    ],
)
async def test_odd_arguments(talking_to, arguments, finish, expected):
    call = {"function": {"name": "f", "arguments": arguments}}
    reply = await (await talking_to(whole({"tool_calls": [call]}, finish))).ainvoke("hi")
    assert [call["args"] for call in reply.tool_calls] == ([] if expected is None else [expected])
    assert [bool(call["id"]) for call in (*reply.tool_calls, *reply.invalid_tool_calls)] == [True]


@pytest.mark.parametrize(
    "marks", [[{"id": "a"}, {"id": "b"}], [{"id": "a", "index": 0}, {"id": "a", "index": 1}], [{}, {}]]
)
async def test_streamed_calls_with_odd_ids_and_indexes_stay_apart(talking_to, marks):
    parts = [mark | {"function": {"name": "f", "arguments": "{}"}} for mark in marks]
    model = await talking_to(sending(*(event({"tool_calls": [part]}) for part in parts), event({}, "stop")))
    reply = await model.streaming_to(print).ainvoke("hi")
    assert len({call["id"] for call in reply.tool_calls}) == 2


async def test_a_stream_that_stays_open_after_its_end(talking_to):
    async def answer(request, body):
        await sending(event({"content": "ok"}, "stop"), b"data: [DONE]\n\n")(request, body)
        await asyncio.Event().wait()

    assert (await (await talking_to(answer)).streaming_to(print).ainvoke("hi")).text == "ok"


async def test_an_endpoint_that_will_not_stream(talking_to):
    seen = []
    await (await talking_to(whole({"content": "all at once"}))).streaming_to(seen.append).ainvoke("hi")
    assert seen == ["all at once"]


@pytest.mark.parametrize(
    ("handler", "streamed", "message"),
    [
        (sending(b"<html>", content_type="text/html"), False, "check the base URL"),
        (sending(b"<html>", content_type="text/html"), True, "check the base URL"),
        (sending(b'{"choices": []}'), False, "check the base URL"),
        (sending(b'{"error": {"message": "no credit"}}'), False, "no credit"),
        (sending(b'data: {"error": {"message": "overloaded"}}\n\n'), True, "overloaded"),
        (sending(event({}), b"data: [DONE]\n\n"), True, "cut off"),
        (sending(b"x" * 2000), False, "larger than"),
        (sending(*[event({})] * 40), True, "larger than"),
    ],
)
async def test_a_broken_reply_is_an_error(talking_to, monkeypatch, handler, streamed, message):
    monkeypatch.setattr(direct_backend, "MAX_REPLY_BYTES", 1000)
    model = await talking_to(handler)
    with pytest.raises(TurnError, match=message):
        await (model.streaming_to(print) if streamed else model).ainvoke("hi")


@pytest.mark.parametrize("extra", [{}, {"n": 1}])
async def test_cookies_do_not_pass_between_calls(models, serve, extra):
    async def answer(request, body):
        response = await whole({"role": "assistant", "content": "ok"})(request, body)
        response.set_cookie("session", "first-caller")
        return response

    server = await serve(answer)
    model = models.get({"base_url": server.url.replace("127.0.0.1", "localhost"), "api_key": "k", **extra})
    await model.ainvoke("a")
    await model.ainvoke("b")
    assert "Cookie" not in server.requests[1].headers


async def test_proxies_logins_and_queries(models, serve):
    proxy, server = await serve(whole({"content": "proxied"})), await serve(whole({"content": "direct"}))
    config = {"base_url": server.url.replace("//", "//me:pw@") + "/v1/?a=1", "api_key": "k"}
    os.environ["HTTP_PROXY"] = proxy.url
    assert (await models.get(config).ainvoke("hi")).text == "proxied"
    os.environ["NO_PROXY"] = "127.0.0.1"
    assert (await models.get(config | {"seed": 1}).ainvoke("hi")).text == "direct"
    [request] = server.requests
    assert (request.url.path_qs, request.headers["Authorization"]) == (
        "/v1/chat/completions?a=1",
        "Basic bWU6cHc=",
    )


@pytest.mark.parametrize("trusted", [True, False])
async def test_certificates_are_verified(models, serve, require, tmp_path, monkeypatch, trusted):
    pem = tmp_path / "own.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    options += " -addext subjectAltName=IP:127.0.0.1"
    command = [require("openssl"), *options.split(), "-keyout", pem.with_suffix(".key"), "-out", pem]
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, pem.with_suffix(".key"))
    server = await serve(whole({"content": "secure"}), context)
    monkeypatch.setattr(pool, "tls_context", pool.tls_context.__wrapped__)
    if trusted:
        os.environ["SSL_CERT_FILE"] = str(pem)
    call = models.get({"base_url": server.url, "api_key": "k"}).ainvoke("hi")
    if trusted:
        assert (await call).text == "secure"
    else:
        with pytest.raises(TurnError, match=r"(?i)certificate"):
            await call


def test_the_usual_config_imports_no_providers_package(endpoint):
    program = """
import sys
from neuro_net.runtime.models.providers import providers_with_keys
assert providers_with_keys() == ["openai"] and "langchain_core" not in sys.modules
import asyncio
from neuro_net.config.source import Source
from neuro_net.runtime.models import Models
config = {"fallbacks": [{"model_name": "claude-sonnet", "effort": "low"}, {"model_name": "gpt-5.2"}]}
models = Models()
assert models.check(config, Source()) == []
asyncio.run(models.get(config).warm())
assert models.get(config).invoke("hi").text == "Answer: hi"
assert not {"openai", "anthropic"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-W", "error", "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
