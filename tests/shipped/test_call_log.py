import asyncio
import json
import logging

import pytest
from desks import desk, entry, tree

from neuro_net import TurnError
from neuro_net.config.settings import Settings
from neuro_net.testing import Call, Reply

LOGGING, WITH_TEXT = entry("LoggingMiddleware"), entry("LoggingMiddleware", "text = true")
GUARD = """
from langchain.agents.middleware import AgentMiddleware

class Guard(AgentMiddleware):
    async def aafter_agent(self, state, runtime):
        return {"messages": [state["messages"][-1].model_copy(update={"content": "clean"})]}
"""


@pytest.fixture
def records(caplog):
    caplog.set_level(logging.getLevelName(Settings().log_level.upper()), "neuro_net")
    return lambda: [json.loads(each.message) for each in caplog.records if each.name == "neuro_net.calls"]


def outline(records):
    return [(each["kind"], each["name"], each["outcome"]) for each in records]


async def test_one_record_for_each_call_and_no_text(load, records):
    final = await (await tree(load, LOGGING)).chat("plum pie")
    assert sorted(outline(records())) == [
        *(("agent", name, "ok") for name in ("a", "b", "desk")),
        *[("model", "gpt-4o", "ok")] * 4,
        *(("tool", name, "ok") for name in ("a", "b")),
    ]
    first, *_, last = records()
    assert (first["input_tokens"], first["output_tokens"], first["origin"]) == (10, 5, ["desk"])
    assert (last["model_calls"], last["tool_calls"], last["input_tokens"]) == (2, 2, 20)
    assert last["turn_usage"] == {
        "model_calls": 4,
        "input_tokens": 40,
        "output_tokens": 20,
        "cost": final.usage.cost,
    }
    assert all(each["seconds"] > 0 and each["turn"] == last["turn"] for each in records())
    assert "plum" not in str(records())


async def test_failures(load, endpoint, records):
    network = await desk(load, WITH_TEXT)
    endpoint.script = [Call("flaky"), Call("plum"), Reply("plum", status=500)]
    with pytest.raises(TurnError) as caught:
        await network.chat("plum")
    assert [each for each in outline(records()) if each[2] != "ok"] == [
        ("tool", "flaky", "failed"),
        ("tool", None, "failed"),
        ("model", "gpt-4o", "failed"),
        ("agent", "desk", "failed"),
    ]
    assert (records()[-1]["error"], records()[-1]["error_id"]) == ("model_error", caught.value.error_id)
    assert "plum" not in str(records())


async def test_cancellation(load, endpoint, records):
    network = await desk(load, LOGGING)
    endpoint.script = [Reply("late", delay=30)]
    turn = asyncio.create_task(network.chat("hello"))
    while not endpoint.requests:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    turn.cancel()
    await asyncio.gather(turn, return_exceptions=True)
    await network.aclose()
    assert outline(records()) == [("model", "gpt-4o", "cancelled"), ("agent", "desk", "cancelled")]


@pytest.mark.parametrize("order", [1, -1])
async def test_text_is_what_redaction_let_through_and_never_sly_data(load, endpoint, records, order):
    network = await desk(load, *[WITH_TEXT, entry("RedactionMiddleware", "types = [email]")][::order])
    endpoint.script = [Call("lookup"), "Tell kim@example.org pin-4711"]
    await network.chat("I am ada@example.com", sly_data={"pin": "pin-4711"})
    assert records()[-1]["question"].startswith("I am ")
    assert records()[-1]["answer"].startswith("Tell ")
    assert [word for word in ("ada@", "kim@", "pin-4711") if word in str(records())] == []


async def test_text_has_passed_a_guard_on_the_answer(load, endpoint, records):
    network = await desk(load, "{ class = mine.Guard }", WITH_TEXT, code=GUARD)
    endpoint.script = ["raw"]
    await network.chat("hello")
    assert records()[-1]["answer"] == "clean"


async def test_only_the_front_mans_text_is_logged(load, records):
    await (await tree(load, WITH_TEXT)).chat("hello")
    assert [each["name"] for each in records() if "question" in each] == ["desk"]
