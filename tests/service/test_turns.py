import asyncio
import sys
from contextlib import aclosing

import pytest

from neuro_net import ConfigError, TurnError
from neuro_net.config.settings import Settings
from neuro_net.errors import Code
from neuro_net.testing import Call

KIT = '''
import asyncio
from neuro_net import tool

log, stopped = [], asyncio.Event()

@tool
async def act(how: str, progress_reporter):
    """Misbehave."""
    progress_reporter.report("begun")
    if how == "flood":
        for _ in range(100):
            progress_reporter.report("more")
    if how == "cancel":
        raise asyncio.CancelledError
    try:
        await asyncio.sleep(30)
    except asyncio.CancelledError:
        log.append("cancelled")
        stopped.set()
        if how != "swallow":
            raise
'''
NETWORK = "agents = [{ name = desk, instructions = x, tools = [act] }, { name = act, class = kit.act }]"


@pytest.fixture
def acting(load, endpoint):
    endpoint.script = lambda request: "done" if request.results else Call("act", {"how": request.last})
    return lambda **settings: load(NETWORK, {"kit.py": KIT}, **settings)


async def code_of(chat):
    with pytest.raises(TurnError) as failure:
        await chat
    return failure.value.code, failure.value.message


@pytest.mark.parametrize("how", ["wait", "swallow"])
async def test_hanging_up_stops_the_work(acting, endpoint, how):
    network = await acting()
    async with aclosing(network.stream(how)) as events:
        assert (await anext(events)).text == "begun"
    await asyncio.wait_for(sys.modules["kit"].stopped.wait(), 5)
    await network.aclose()
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize("how", ["wait", "swallow"])
async def test_a_turn_has_a_time_limit(acting, how):
    code, message = await code_of((await acting(max_turn_seconds=1)).chat(how))
    assert (code, "--max-turn-seconds" in message) == (Code.TIMEOUT, True)


async def test_a_tool_that_cancels_itself_does_not_hang_the_turn(acting):
    assert (await code_of((await acting()).chat("cancel", timeout=10)))[0] == Code.INTERNAL


@pytest.mark.parametrize("name", ["max_turn_seconds", "session_days", "grace_seconds"])
def test_a_time_in_the_settings_is_finite(name):
    with pytest.raises(ConfigError, match=f"{name.upper()}.*finite"):
        Settings.load(**{name: "inf"})


async def test_turns_past_the_limit_are_refused_until_one_ends(acting):
    network = await acting(max_turns=1)
    async with aclosing(network.stream("wait")) as first:
        await anext(first)
        code, message = await code_of(network.chat("wait"))
    assert (code, "--max-turns" in message) == (Code.OVERLOADED, True)
    await sys.modules["kit"].stopped.wait()
    await asyncio.sleep(0.2)
    assert (await code_of(network.chat("wait", timeout=0.1)))[0] == Code.TIMEOUT


async def test_events_for_a_slow_client_are_bounded(acting):
    code, message = await code_of((await acting(max_buffered_events=10)).chat("flood"))
    assert (code, "--max-buffered-events" in message) == (Code.OVERLOADED, True)


async def test_bad_requests_are_refused_before_any_model_call(acting, endpoint):
    network, deep = await acting(), {}
    for _ in range(200):
        deep = {"a": deep}
    assert (await code_of(network.chat("  ")))[0] == Code.INVALID_REQUEST
    assert (await code_of(network.chat("hi", sly_data=[1])))[0] == Code.INVALID_REQUEST
    assert (await code_of(network.chat("hi", sly_data=deep)))[0] == Code.TOO_LARGE
    assert await code_of(network.chat("hi", network="mian")) == (
        Code.NOT_FOUND,
        "there is no network 'mian'; did you mean 'main'?",
    )
    assert not endpoint.requests
