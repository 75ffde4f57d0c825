"""One contract, for the in-process model and for ChatOpenAI on each of the endpoint's APIs."""

import asyncio
from typing import Literal

import openai
import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI
from pydantic import BaseModel, Field

from neuro_net import TurnError
from neuro_net.testing import Call, Reply, ScriptedEndpoint, ScriptedModel, ScriptError

REFUSED = (ScriptError, openai.APIStatusError)


@pytest.fixture(params=["in-process", "completions", "responses"])
async def scripted(request):
    """Give a function from a script to a chat model and the object that records its requests."""
    if request.param == "in-process":
        yield lambda script: (ScriptedModel(script=script),) * 2
        return
    async with openai.DefaultAsyncHttpxClient() as http:
        with ScriptedEndpoint() as endpoint:

            def make(script):
                endpoint.script = script
                model = ChatOpenAI(
                    model="scripted",
                    base_url=endpoint.url,
                    api_key="key",
                    max_retries=0,
                    stream_usage=True,
                    http_async_client=http,
                    use_responses_api=request.param == "responses",
                )
                return model, endpoint

            yield make


async def whole(model, messages):
    return await model.ainvoke(messages)


async def streamed(model, messages):
    first, *rest = [chunk async for chunk in model.astream(messages)]
    return sum(rest, first)


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@pytest.mark.parametrize("ask", [whole, streamed])
async def test_a_reply_has_its_text_calls_and_usage(scripted, ask):
    model, _ = scripted([Reply(" Two  sums\n", [Call("add", {"a": 1}), Call("add", "{]"), Call("now")])])
    answer = await ask(model, "hi")
    assert answer.text == " Two  sums\n"
    assert [(call["name"], call["args"]) for call in answer.tool_calls] == [("add", {"a": 1}), ("now", {})]
    assert [call["args"] for call in answer.invalid_tool_calls] == ["{]"]
    assert (answer.usage_metadata["input_tokens"], answer.usage_metadata["output_tokens"]) == (10, 5)


async def test_an_agent_makes_a_round_trip(scripted):
    model, seen = scripted(
        [[Call("add", {"a": 1, "b": 2}), Call("add", {"a": 3, "b": 4})], "Done.", "Spare."]
    )
    state = await create_agent(model, [add], system_prompt="Count.").ainvoke({"messages": "Add."})
    first, second = seen.requests
    assert (first.model, first.system, first.last, first.tools) == ("scripted", "Count.", "Add.", ["add"])
    assert (first.results, second.results) == ([], ["3", "7"])
    assert [message["role"] for message in second.messages] == ["system", "user", "assistant", "tool", "tool"]
    assert state["messages"][-1].text == "Done."
    assert seen.unused == [Reply("Spare.")]


async def test_a_stream_is_split_by_words_or_as_told(scripted):
    model, _ = scripted(["one two", Reply(chunks=["on", "e two"])])
    for expected in (["one ", "two"], ["on", "e two"]):
        assert [chunk.text async for chunk in model.astream("hi") if chunk.text] == expected


async def test_a_surplus_call_fails(scripted):
    model, _ = scripted([])
    with pytest.raises(REFUSED, match="no reply left"):
        await model.ainvoke("hi")


async def test_a_status_fails_the_call(scripted):
    model, _ = scripted([Reply("Slow down.", status=429)])
    with pytest.raises(REFUSED, match="Slow down") as caught:
        await model.ainvoke("hi")
    assert caught.value.status_code == 429


async def test_a_cut_reply_never_finishes(scripted):
    model, _ = scripted([Reply("half a", cut=True)] * 2)
    answer = await streamed(model.model_copy(update={"require_finish_signal": False}), "hi")
    assert answer.text == "half a"
    assert not answer.response_metadata.keys() & {"finish_reason", "status"}
    with pytest.raises((ConnectionError, openai.APIConnectionError)):
        await model.ainvoke("hi")


CALL = AIMessage("", tool_calls=[{"name": "add", "args": {}, "id": "c1"}])
BROKEN_CALL = AIMessage("", invalid_tool_calls=[{"name": "add", "args": "{]", "id": "c1"}])
RESULT = ToolMessage("3", tool_call_id="c1")


@pytest.mark.parametrize(
    "history",
    [[CALL], [BROKEN_CALL], [RESULT], [CALL, HumanMessage("and?"), RESULT], [CALL, RESULT, RESULT]],
    ids=["no result", "no result for a broken call", "no call", "interrupted", "two results"],
)
async def test_unpaired_calls_and_results_are_refused(scripted, history):
    model, _ = scripted(None)
    with pytest.raises(REFUSED, match="c1") as caught:
        await model.ainvoke([HumanMessage("hi"), *history])
    assert caught.value.status_code == 400


async def test_an_async_script_serves_calls_at_once(scripted):
    both = asyncio.Barrier(2)

    async def script(request):
        await both.wait()
        return request.last.upper()

    model, _ = scripted(script)
    assert [answer.text for answer in await model.abatch(["a", "b"])] == ["A", "B"]


class Seat(BaseModel):
    row: int = Field(ge=7)
    window: bool


def book(name: str, cabin: Literal["first", "second"], seats: list[Seat], tip: float | None) -> str:
    """Book seats."""
    return f"{name} {cabin} {seats[0].row} {tip}"


async def test_without_a_script_every_tool_is_called_with_arguments_that_fit(scripted):
    model, seen = scripted(None)
    state = await create_agent(model, [add, book]).ainvoke({"messages": "Ada"})
    assert seen.requests[-1].results == ["2", "Ada first 7 1.0"]
    assert state["messages"][-1].text == "Answer: Ada first 7 1.0"


def test_a_script_can_be_data_or_a_dotted_path():
    model = ScriptedModel(script=[{"calls": [{"name": "add", "args": {"a": 1}}]}, {"chunks": ["a", "b"]}])
    assert model.invoke("hi").tool_calls[0]["args"] == {"a": 1}
    assert [chunk.text for chunk in model.stream("hi") if chunk.text] == ["a", "b"]
    assert "messages=" in ScriptedModel(script="builtins.repr").invoke("hi").text


def test_a_misspelt_reply_is_refused_at_once():
    with pytest.raises(TypeError, match="txt"):
        ScriptedModel(script=[{"txt": "hi"}])


async def test_a_script_in_a_network_file_plays_across_turns(load):
    network = await load("""
        llm_config {
          class = neuro_net.testing.ScriptedModel
          script = ["First.", { chunks = [Sec, ond] }, { status = 429, retry_after = 3600 }]
        }
        agents = [{ name = desk, description = "Answers.", instructions = "Be brief." }]
    """)
    assert [(await network.chat("hi")).text for _ in range(2)] == ["First.", "Second"]
    with pytest.raises(TurnError) as caught:
        await network.chat("hi")
    assert caught.value.retry_after == 3600
