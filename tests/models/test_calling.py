"""Keys, fallbacks, retries, streaming and usage."""

import asyncio
import json
import os
import time

import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import ToolMessage

from neuro_net.errors import Code, ConfigError, TurnError
from neuro_net.runtime.models import pool
from neuro_net.testing import Call, Reply

# `n` is an argument that only LangChain's class takes.
WAYS = {
    "chat": {},
    "responses": {"use_responses_api": True},
    "chat-by-class": {"n": 1},
    "responses-by-class": {"use_responses_api": True, "truncation": "disabled"},
}


@pytest.fixture(params=WAYS.values(), ids=WAYS)
def way(request, endpoint):
    return request.param


def chain(*names, **shared):
    return {"fallbacks": [{"model_name": f"openai:{name}"} for name in names], **shared}


async def failure(call):
    with pytest.raises(TurnError) as caught:
        await call
    return caught.value


async def test_a_reply_is_counted_and_priced_once(models, endpoint, enter, way):
    host = enter()
    endpoint.script = [Reply(status=500), "hello"]
    assert (await models.get(way).ainvoke("hi")).text == "hello"
    [(label, usage)] = host.usage
    assert (host.calls, label, usage.model_calls, usage.total_tokens) == (1, "openai:gpt-5.2", 0, 15)
    assert usage.cost == pytest.approx((10 * 1.75 + 5 * 14) / 1e6)
    assert not endpoint.requests[0].body.get("stream")


async def test_a_sink_gets_the_text_and_the_caller_the_message(models, endpoint, enter, weather, way):
    host, seen = enter(), []
    endpoint.script = [Reply(chunks=["a ", "b"], calls=[Call("weather", {"town": "Oslo"})])]
    reply = await models.get(way).streaming_to(seen.append).bind_tools([weather]).ainvoke("hi")
    assert ("".join(seen), reply.text, reply.type) == ("a b", "a b", "ai")
    assert reply.tool_calls[0]["args"] == {"town": "Oslo"}
    assert host.usage[0][1].total_tokens == 15


@pytest.mark.parametrize("streamed", [True, False])
@pytest.mark.parametrize("arguments", ['{"town": "Os', '{"town": "Oslo"', '{"town": "a"} x'])
async def test_broken_arguments_are_never_repaired(models, endpoint, weather, way, streamed, arguments):
    endpoint.script = [[Call("weather", arguments), Call("weather", {"town": "Rome"})]]
    model = models.get(way).bind_tools([weather])
    reply = await (model.streaming_to(print) if streamed else model).ainvoke("hi")
    assert [call["args"] for call in reply.tool_calls] == [{"town": "Rome"}]
    assert [(call["args"], bool(call["id"])) for call in reply.invalid_tool_calls] == [(arguments, True)]


async def test_a_broken_call_goes_back_as_json_that_servers_accept(models, endpoint, way):
    endpoint.script = [Call("weather", '{"town": "Os'), "sorry"]
    reply = await models.get(way).ainvoke("hi")
    await models.get(way).ainvoke([reply, ToolMessage("bad", tool_call_id=reply.invalid_tool_calls[0]["id"])])
    [call] = endpoint.requests[1].messages[0]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"invalid_json": '{"town": "Os'}


async def test_there_is_one_retry_budget(models, endpoint, way):
    endpoint.script = lambda _: Reply("busy", status=503)
    error = await failure(models.get(way).ainvoke("hi"))
    assert (error.code, len(endpoint.requests)) == (Code.MODEL_ERROR, 3)
    assert "openai:gpt-5.2 failed with status 503" in error.message
    assert error.__cause__ is not None


async def test_fallbacks_share_the_budget_and_refusals_are_not_retried(models, endpoint):
    endpoint.script = lambda request: Reply(status=400 if request.model == "a" else 500)
    error = await failure(models.get(chain("a", "b", max_retries=1)).ainvoke("hi"))
    assert [request.model for request in endpoint.requests] == ["a", "b", "b"]
    assert "openai:a" in error.message
    assert "openai:b" in error.message


async def test_retry_after_is_honoured(models, endpoint, way):
    times = []
    endpoint.script = lambda _: (
        times.append(time.monotonic()) or ("ok" if times[1:] else Reply(status=429, retry_after=0.2))
    )
    await models.get(way).ainvoke("hi")
    assert times[1] - times[0] >= 0.19


async def test_a_long_retry_after_is_passed_to_the_client(models, endpoint):
    endpoint.script = [Reply(status=429, retry_after=3600)]
    assert (await failure(models.get({}).ainvoke("hi"))).retry_after == 3600


async def test_a_slow_model_times_out_and_the_next_takes_over(models, endpoint):
    endpoint.script = lambda request: Reply("fast", delay=30 if request.model == "slow" else 0)
    config = {"model_name": "openai:slow", "request_timeout": 0.05, "max_retries": 0}
    assert (await failure(models.get(config).ainvoke("hi"))).code == Code.TIMEOUT
    assert (await models.get({"fallbacks": [config, {}]}).ainvoke("hi")).text == "fast"


async def test_a_cut_stream_fails_without_repeating_tokens(models, endpoint, way):
    seen = []
    endpoint.script = [Reply("one two", cut=True), "unused"]
    error = await failure(models.get({"fallbacks": [way, way]}).streaming_to(seen.append).ainvoke("hi"))
    assert (error.code, "".join(seen), len(endpoint.requests)) == (Code.MODEL_ERROR, "one two", 1)


@pytest.mark.parametrize("streamed", [True, False])
async def test_a_reply_cut_before_any_token_is_retried(models, endpoint, way, streamed):
    endpoint.script = [Reply(calls=[Call("weather")], cut=True), "whole"]
    model = models.get(way)
    assert (await (model.streaming_to(print) if streamed else model).ainvoke("hi")).text == "whole"


@pytest.mark.parametrize("error", [ValueError("full"), TimeoutError(), TurnError(Code.OVERLOADED, "slow")])
async def test_a_sinks_exception_passes_through(models, endpoint, way, error):
    def sink(_):
        raise error

    with pytest.raises(type(error)) as caught:
        await models.get(way).streaming_to(sink).ainvoke("hi")
    assert (caught.value, len(endpoint.requests)) == (error, 1)


@pytest.mark.parametrize(("method", "requests"), [("start_model_call", 0), ("record_usage", 1)])
async def test_the_hosts_refusal_passes_through(models, endpoint, enter, method, requests):
    refusal = TurnError(Code.BUDGET_EXCEEDED, "spent")

    def refuse(*_):
        raise refusal

    setattr(enter(), method, refuse)
    assert await failure(models.get(chain("a", "b")).ainvoke("hi")) is refusal
    assert len(endpoint.requests) == requests


async def test_a_missing_key_names_its_variables(models):
    config = {"fallbacks": [{}, {"model_name": "claude-sonnet"}, {"openai_api_key": "sly_data"}]}
    error = await failure(models.get(config).ainvoke("hi"))
    assert error.code == Code.MISSING_KEY
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "sly_data.llm_config.openai_api_key"):
        assert name in error.message


@pytest.mark.parametrize("supplied", [None, "text", {}, {"openai_api_key": " "}, {"openai_api_key": 7}])
async def test_the_servers_key_never_stands_in_for_a_callers(models, endpoint, enter, supplied):
    enter(llm_config=supplied)
    error = await failure(models.get({"openai_api_key": "sly_data"}).ainvoke("hi"))
    assert (error.code, endpoint.requests) == (Code.MISSING_KEY, [])


@pytest.mark.parametrize(
    "config",
    [
        {"openai_api_base": "sly_data"},
        {"openai_proxy": "sly_data", "api_key": "the-servers"},
        {"class": "anthropic", "base_url": "sly_data", "api_key": "sly_data", "auth_token": "the-servers"},
        {"class": "azure-openai", "azure_endpoint": "sly_data"},
        {"class": "bedrock", "endpoint_url": "sly_data"},
    ],
)
def test_a_caller_cannot_have_the_servers_key_sent_to_an_address(models, config):
    with pytest.raises(ConfigError, match="would send the server's key"):
        models.get(config)


@pytest.mark.parametrize(("key", "sent"), [("sly_data", "Bearer mine"), ("none", "Bearer none")])
async def test_a_caller_can_name_an_address_with_a_key_of_its_own(models, endpoint, enter, key, sent):
    enter(llm_config={"base_url": endpoint.url, "api_key": "mine"})
    await models.get({"base_url": "sly_data", "api_key": key}).ainvoke("hi")
    assert endpoint.requests[0].headers["Authorization"] == sent


async def test_callers_keys_are_not_mixed_or_hoarded(models, endpoint, enter, way, monkeypatch):
    monkeypatch.setattr(pool, "MAX_CLIENTS", 4)
    endpoint.script = lambda request: Reply(request.headers["Authorization"], delay=0.01)
    model = models.get({"openai_api_key": "sly_data", **way})

    async def turn(number):
        enter(llm_config={"openai_api_key": f"key-{number}"})
        return (await model.ainvoke("hi")).text

    assert await asyncio.gather(*map(turn, range(20))) == [f"Bearer key-{n}" for n in range(20)]
    assert len((await model.route.pool.clients())._models) <= 4


async def test_entries_without_keys_are_skipped_and_groups_are_shuffled(models, endpoint):
    group = chain("a", "b")["fallbacks"]
    model = models.get({"fallbacks": [{"model_name": "gemini-3-flash"}, group, {"model_name": "openai:c"}]})
    for _ in range(40):
        await model.ainvoke("hi")
    assert {request.model for request in endpoint.requests} == {"a", "b"}
    assert model.model_name == "a"


async def test_calls_are_not_capped_by_the_pool(models, endpoint):
    everyone = asyncio.Barrier(150)  # aiohttp's own limit is 100.

    async def wait_for_all(_):
        await everyone.wait()
        return "ok"

    endpoint.script = wait_for_all
    model = models.get({"request_timeout": 20, "max_retries": 0})
    assert len(await asyncio.gather(*(model.ainvoke("hi") for _ in range(150)))) == 150


async def test_an_error_is_brief_and_never_holds_part_of_a_secret(models, endpoint):
    endpoint.script = [
        Reply("word " * 38 + "sk-0123456789abcdef more", status=400),
        Reply("bad sk-te**89", status=401),
    ]
    for _ in range(2):
        message = (await failure(models.get({}).ainvoke("hi"))).message
        assert "sk-" not in message
        assert len(message) < 260


async def test_a_prompt_that_is_too_long_is_told_apart(models, endpoint, way):
    endpoint.script = [Reply("Your input exceeds the context window of this model.", status=400)]
    assert isinstance(await failure(models.get(way).ainvoke("hi")), ContextOverflowError)


async def test_secrets(models):
    os.environ.update(ANTHROPIC_API_KEY="from-env", OPENAI_BASE_URL="http://me:env-pass@127.0.0.1/v1")
    entry = {
        "api_key": "literal",
        "base_url": "http://me:pass@127.0.0.1",
        "default_headers": {"X-Token": "Bearer t"},
    }
    model = models.get({"fallbacks": [entry, {"api_key": "sly_data", "max_tokens": 5}]})
    assert models.secrets() == {"from-env", "env-pass", "literal", "pass", "t"}
    assert "literal" not in repr(model) + str(model.model_dump()) + str(model.to_json())
