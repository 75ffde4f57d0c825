import asyncio
import sys
from contextlib import aclosing

import pytest
from counter import until

from neuro_net import TurnError
from neuro_net.service.sessions import checkpointers
from neuro_net.stores import open_store
from neuro_net.testing import Call

KIT = """
import asyncio

from langchain.agents.middleware import AgentMiddleware
from langgraph.checkpoint.memory import InMemorySaver

savers, faults = [], []


class Saver(InMemorySaver):
    def __init__(self):
        super().__init__()
        savers.append(self)

    async def adelete_thread(self, thread_id):
        if faults:
            raise faults[0]
        await super().adelete_thread(thread_id)


class Keep(AgentMiddleware):
    async def aafter_agent(self, state, runtime):
        if state["messages"][0].text == "fail":
            raise ValueError
        if state["messages"][0].text == "hang":
            await asyncio.sleep(60)
"""
KEPT = "middleware = [{ class = kit.Keep, checkpointer.class = kit.Saver }]\n"
DESK = """agents = [
  { name = desk, instructions = desk, tools = [clerk, "/stock"] }
  { name = clerk, description = Clerk, instructions = clerk }
]"""
STOCK = "agents = [{ name = keeper, instructions = keeper }]"


def script(request):
    return "Done." if request.results else [Call(name, {"inquiry": "x"}) for name in request.tools] or "Here."


def threads():
    return {
        id for saver in sys.modules["kit"].savers for id, kept in saver.storage.items() if any(kept.values())
    }


async def come_to(count):
    async def is_reached():
        return len(threads()) == count

    await until(is_reached)


@pytest.fixture
def desk(load, endpoint, monkeypatch):
    monkeypatch.setattr(checkpointers, "SWEEP_SECONDS", 0.05)
    endpoint.script = script
    return lambda **settings: load(
        KEPT + DESK, {"kit.py": KIT, "registries/stock.hocon": KEPT + STOCK}, **settings
    )


async def test_deleting_a_session_deletes_its_threads_alone(desk, project):
    network = await desk(session_days=1)
    await network.chat("hi", session_id="kept")
    kept = threads()
    await network.chat("hi", session_id="gone")
    assert (len(kept), len(threads())) == (3, 6)
    await network.delete_session("gone")
    assert threads() == kept
    assert await network.expire_sessions(0) == 1
    assert not threads()
    async with aclosing(open_store(None, project.root)) as store:
        assert await store.list("", "threads-due") == ([], None)


async def test_a_session_that_expires_takes_its_threads_along(desk):
    network = await desk(session_days=2 / 86400)
    await network.chat("hi", session_id="s")
    assert threads()
    await come_to(0)


async def test_a_turn_without_a_session_and_a_failed_first_turn_leave_none(desk, endpoint):
    network = await desk()
    await network.chat("hi")
    await come_to(0)
    with pytest.raises(TurnError, match="ValueError"):
        await network.chat("fail", session_id="s")
    assert len(endpoint.requests) == 8
    assert not threads()


async def test_a_workflows_tool_step_is_cleared_too(load):
    steps = """architecture = workflow
        agents = [{ name = first, instructions = first }]
        tools = [{ name = clock, toolbox = get_current_date_time }]
        edges = [{ from = START, to = first }, { from = first, to = clock }, { from = clock, to = END }]"""
    network = await load(KEPT + steps, {"kit.py": KIT})
    await network.chat("hi", session_id="s")
    assert any(id.endswith("/clock") for id in threads())
    await network.delete_session("s")
    assert not threads()


async def test_a_failed_later_turn_keeps_the_sessions_threads(desk, endpoint):
    network = await desk()
    await network.chat("hi", session_id="s")
    endpoint.script = []
    with pytest.raises(TurnError):
        await network.chat("hi", session_id="s")
    assert len(threads()) == 3


async def test_a_session_can_be_deleted_under_its_turn(desk):
    network = await desk()
    turn = asyncio.create_task(network.chat("hang", session_id="s"))
    await come_to(2)
    await network.delete_session("s")
    with pytest.raises(TurnError, match="deleted"):
        await turn
    assert not threads()


async def test_a_deletion_that_fails_is_tried_again(desk, caplog):
    network = await desk()
    await network.chat("hi", session_id="s")
    sys.modules["kit"].faults.append(ConnectionError("postgresql://kim:secret@db"))
    await network.delete_session("s")
    assert threads()
    assert "Saver.adelete_thread raised ConnectionError" in caplog.text
    assert "secret" not in caplog.text
    sys.modules["kit"].faults.clear()
    await come_to(0)
