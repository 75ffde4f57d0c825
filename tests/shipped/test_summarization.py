import json

import pytest
from desks import conversation, desk, entry, streamed

from neuro_net import ConfigError, TurnError
from neuro_net.errors import Code
from neuro_net.testing import Call, Reply

EARLIER = conversation("My locker is 417.", "Noted.", "Mail ada@example.com.", "Will do.")
SHORT = "trigger { messages = 5 }, keep { messages = 1 }"
REDACTOR = """
from langchain.agents.middleware import AgentMiddleware

class Inward(AgentMiddleware):
    async def awrap_model_call(self, request, handler):
        clean = [m.model_copy(update={"content": m.text.replace("ada@", "")}) for m in request.messages]
        return await handler(request.override(messages=clean))
"""


def summarization(args=SHORT):
    return entry("SummarizationMiddleware", args)


def texts(final):
    return [each["text"] for each in final.chat_context["messages"]]


async def test_the_next_turn_starts_from_the_summary_which_is_not_streamed(load, endpoint):
    network = await desk(load, summarization())
    endpoint.script = ["MARKER 417", "done", "again"]
    tokens, first = await streamed(network, "Which?", chat_context=EARLIER)
    await network.chat("Sure?", chat_context=first.chat_context)
    summary, answer, following = endpoint.requests
    assert "".join(tokens) == "done"
    assert (summary.model, first.usage.model_calls) == ("gpt-4o", 2)
    assert "locker is 417" in summary.last
    assert texts(first)[0].endswith("MARKER 417")
    assert texts(first)[1:] == ["Which?", "done"]
    for request in (answer, following):
        assert "MARKER 417" in str(request.messages)
        assert "locker" not in str(request.messages)


@pytest.mark.parametrize(
    ("args", "calls"),
    [
        ("", 1),
        ("trigger = [messages, 6], keep = [messages, 1]", 1),
        ("trigger = [tokens, 10], keep = [tokens, 8]", 2),
        ("trigger = [[messages, 99], [fraction, 0.0001]]", 2),
        ("trigger { messages = 99, tokens = 10 }", 1),
    ],
)
async def test_triggers(load, endpoint, args, calls):
    network = await desk(load, summarization(args))
    endpoint.script = lambda _: "done"
    assert (await network.chat("Which?", chat_context=EARLIER)).usage.model_calls == calls


async def test_neuro_sans_arguments_and_a_history_that_stays_whole(load, endpoint):
    args = """model = "openai:o3", chat_history = true, trigger = [["messages", 5]], keep = ["messages", 1]
        keep_summary_in_context = false, summary_prompt = "Shorten {messages}"
        trim_tokens_to_summarize = 3000"""
    network = await desk(load, summarization(args))
    endpoint.script = ["gist", Call("lookup"), "done"]
    final = await network.chat("Which?", chat_context=EARLIER)
    assert [each.model for each in endpoint.requests] == ["o3", "gpt-4o", "gpt-4o"]
    assert endpoint.requests[0].last.startswith("Shorten ")
    assert "gist" in str(endpoint.requests[2].messages)
    assert "locker" not in str(endpoint.requests[2].messages)
    assert final.chat_context["messages"][:4] == EARLIER["messages"]


@pytest.mark.parametrize("failure", [Reply("slow down", status=429), Reply(" ")])
async def test_a_failed_summary_loses_nothing(load, endpoint, caplog, failure):
    network = await desk(load, summarization())
    endpoint.script = [failure, Call("lookup"), "done", "gist", "again"]
    first = await network.chat("Which?", chat_context=EARLIER)
    assert "417" in str(endpoint.requests[1].messages)
    assert first.chat_context["messages"][:4] == EARLIER["messages"]
    assert "slow down" not in str(first.chat_context)
    assert "the summary failed" in caplog.text
    await network.chat("Sure?", chat_context=first.chat_context)
    assert "417" in endpoint.requests[3].last


async def test_a_budget_still_ends_the_turn(load, endpoint):
    network = await desk(load, entry("BudgetMiddleware", "max_tokens = 5"), summarization())
    with pytest.raises(TurnError) as caught:
        await network.chat("Which?", chat_context=EARLIER)
    assert (caught.value.code, len(endpoint.requests)) == (Code.BUDGET_EXCEEDED, 1)


@pytest.mark.parametrize("extra", ["", "trim_tokens_to_summarize = 1000"])
async def test_a_history_too_long_for_one_call_is_read_in_portions(load, endpoint, extra):
    read = []

    def script(request):
        if request.tools:
            return "done"
        if len(request.last) > 6000:
            return Reply("This model's maximum context length is 1500 tokens.", status=400)
        read.append(request.last.rpartition("</earlier_summary>\n")[2].removeprefix("S:").removesuffix(":E"))
        return f"gist{len(read)}"

    network = await desk(load, summarization(f'{SHORT}, summary_prompt = "S:{{messages}}:E"\n{extra}'))
    endpoint.script = script
    facts = " ".join(f"fact{index}" for index in range(2000))
    final = await network.chat("Which?", chat_context=conversation(facts, "Noted.", "And?", "No."))
    assert facts in "".join(read)
    assert f"gist{len(read) - 1}" in endpoint.requests[-2].last
    assert texts(final)[0].endswith(f"gist{len(read)}")


@pytest.mark.parametrize(
    "guard", [entry("RedactionMiddleware", "types = [email]"), "{ class = mine.Inward }"]
)
async def test_the_summariser_gets_nothing_that_an_outer_guard_removes(load, endpoint, guard):
    network = await desk(load, guard, own=summarization(), code=REDACTOR)
    endpoint.script = ["gist", "done"]
    final = await network.chat("Which?", chat_context=EARLIER)
    assert "417" in endpoint.requests[0].last
    assert "ada@" not in str([each.body for each in endpoint.requests])
    assert texts(final)[0].endswith("gist")


async def test_a_summary_of_this_turns_tool_results_stays_out_of_the_context(load, endpoint):
    network = await desk(load, summarization())
    endpoint.script = ["old", Call("lookup"), Call("erase"), "newer", "done"]
    final = await network.chat("Which?", chat_context=EARLIER)
    assert all(word in endpoint.requests[3].last for word in ("old", "shipped"))
    assert "newer" in str(endpoint.requests[4].messages)
    assert endpoint.requests[4].results == ["erased"]
    assert "newer" not in json.dumps(final.chat_context)
    assert texts(final)[1:] == ["Which?", "", "shipped", "", "erased", "done"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("trigger = [mesages, 3]", "did you mean 'messages'"),
        ("trigger = [messages, 0]", "greater than 0"),
        ("trigger = {}", "trigger needs"),
        ("keep { messages = 1, tokens = 2 }", "keep takes one"),
        ("summary_prompt = Shorten", "must hold"),
        ('summary_prompt = "{messages} as {json}"', "must be doubled"),
    ],
)
async def test_wrong_arguments(load, args, message):
    with pytest.raises(ConfigError, match=message):
        await desk(load, summarization(args))
