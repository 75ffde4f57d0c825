"""A managed model does all that LangChain's agents and middleware ask of a chat model."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    LLMToolSelectorMiddleware,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    SummarizationMiddleware,
)
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.tools import tool
from pydantic import BaseModel

from neuro_net.runtime.models import Models
from neuro_net.testing import Call, Reply, ScriptedModel


async def answer(agent, *messages):
    return (await agent.ainvoke({"messages": list(messages or ["hi"])}))["messages"]


@pytest.mark.parametrize(
    "config", [{}, {"use_responses_api": True}, {"class": "neuro_net.testing.ScriptedModel"}], ids=str
)
async def test_an_agent_calls_a_tool(models, endpoint, weather, config):
    model = models.get(config)
    await model.warm()
    assert (await answer(create_agent(model, [weather])))[-1].text == "Answer: rain"


async def test_retry_and_fallback_middleware_see_failures(models, endpoint):
    endpoint.script = [Reply(status=500), Reply(status=500), "third"]
    middleware = [
        ModelFallbackMiddleware(models.get({"model_name": "gpt-4o"})),
        ModelRetryMiddleware(max_retries=1, initial_delay=0, on_failure="error"),
    ]
    assert (await answer(create_agent(models.get({"max_retries": 0}), middleware=middleware)))[
        -1
    ].text == "third"
    assert [request.model for request in endpoint.requests] == ["gpt-5.2", "gpt-5.2", "gpt-4o"]


async def test_summarization_uses_the_profile(models, endpoint, enter):
    host, model = enter(), models.get({})
    endpoint.script = ["the summary", "done"]
    summarise = SummarizationMiddleware(model, trigger=("fraction", 0.0001), keep=("messages", 1))
    await answer(create_agent(model, middleware=[summarise]), "long " * 99, ("ai", "yes"), "and?")
    assert "the summary" in str(endpoint.requests[1].messages)
    assert host.calls == 2


async def test_the_tool_selector(models, endpoint, enter, weather):
    @tool
    def erase() -> str:
        """Erases."""

    host = enter()
    endpoint.script = ['{"tools": ["weather"]}', "done"]
    await answer(create_agent(models.get({}), [weather, erase], middleware=[LLMToolSelectorMiddleware()]))
    assert (endpoint.requests[1].tools, len(host.usage)) == (["weather"], 2)


class Town(BaseModel):
    name: str


async def test_structured_output_is_not_streamed(models, endpoint):
    seen = []
    endpoint.script = lambda _: '{"name": "Oslo"}'
    model = models.get({}).streaming_to(seen.append)
    assert await model.with_structured_output(Town).ainvoke("hi") == Town(name="Oslo")
    both = await asyncio.to_thread(model.with_structured_output(Town, include_raw=True).invoke, "hi")
    assert (both["parsed"].name, both["raw"].text, seen) == ("Oslo", '{"name": "Oslo"}', [])


async def test_astream(models, endpoint, weather):
    calls = [Call("weather", {"town": "Rome"}), Call("weather", '{"town": "Os')]
    endpoint.script = [Reply("a b", calls)]
    first, *rest = [chunk async for chunk in models.get({}).bind_tools([weather]).astream("hi")]
    whole = first + rest
    assert (bool(first.text), whole.text, whole.usage_metadata["total_tokens"]) == (True, "a b", 15)
    assert ([call["args"] for call in whole.tool_calls], len(whole.invalid_tool_calls)) == (
        [{"town": "Rome"}],
        1,
    )


async def test_callbacks_that_are_asked_for_run(models, endpoint):
    counter = UsageMetadataCallbackHandler()
    await models.get({}).ainvoke("hi", {"callbacks": [counter]})
    assert counter.usage_metadata["gpt-5.2"]["total_tokens"] == 15


async def test_synchronous_calls_from_a_thread_the_loop_and_another_loop(models, endpoint, enter):
    host, model = enter(), models.get({})
    assert (await asyncio.to_thread(model.invoke, "a")).text == "Answer: a"
    assert model.invoke("b").text == "Answer: b"
    assert (await asyncio.to_thread(asyncio.run, model.ainvoke("c"))).text == "Answer: c"
    assert len(host.usage) == 3


def test_a_program_without_a_loop(endpoint):
    model = Models().get({})
    assert [model.invoke("a").text, *(chunk.text for chunk in model.stream("b"))] == [
        "Answer: a",
        "Answer: b",
    ]


async def test_an_adopted_model_streams_and_is_counted(models, enter):
    host, seen = enter(), []
    model = models.adopt(ScriptedModel(["a b"]))
    assert models.adopt(model) is model
    await model.streaming_to(seen.append).bind().ainvoke("hi")
    assert (seen, host.usage[0][0]) == (["a ", "b"], "ScriptedModel:scripted")


async def test_a_class_that_never_gives_a_finish_reason_is_not_taken_for_cut(models):
    model = models.adopt(GenericFakeChatModel(messages=iter(["a b"])))
    assert (await model.streaming_to(print).ainvoke("hi")).text == "a b"
