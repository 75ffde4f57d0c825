"""Many open streams, and clients that stop reading."""

import asyncio
import gc
import logging
import resource
import time
from contextlib import aclosing

import aiohttp
import grpc
import pytest
import soak_project
from soak_server import Served, serving

from neuro_net.config.settings import Settings
from neuro_net.events import Progress
from neuro_net.server import Server
from neuro_net.service import stalls
from neuro_net.testing import Call
from neuro_net.v1.agents_pb2_grpc import AgentsStub

STREAMS = 2000


@pytest.fixture
def many_files():
    """Room for this process's own connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < hard < 4 * STREAMS:
        pytest.skip("the hard limit on open files is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4 * STREAMS), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.parametrize("port", ["grpc", "http"])
async def test_open_streams_are_held_up_to_the_limit(project, endpoint, many_files, port):
    waiting, everyone, release = [], asyncio.Event(), asyncio.Event()
    loop = asyncio.get_running_loop()

    async def model(request):
        waiting.append(request)
        if len(waiting) == STREAMS:
            loop.call_soon_threadsafe(everyone.set)
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(release.wait(), loop))
        return request.last

    async def last_event(text):
        return [each async for each in getattr(server, port)("plain", text=text)][-1]

    endpoint.script = model
    project.write(soak_project.files())
    async with serving(project, "--max-turns", str(STREAMS), open_files=1024) as server:
        idle = server.usage()
        turns = [asyncio.create_task(last_event(f"turn {number}")) for number in range(STREAMS)]
        arrived = asyncio.create_task(everyone.wait())
        await asyncio.wait([arrived, *turns], timeout=120, return_when=asyncio.FIRST_COMPLETED)
        assert arrived.done(), [each.result() for each in turns if each.done()][:1]
        held, began = server.usage(), time.monotonic()
        refusal = await last_event("one more")
        print(f"{port}: idle {idle}, holding {held}, refused in {time.monotonic() - began:.3f} s")
        release.set()
        answers = await asyncio.gather(*turns)
    assert refusal["code"] == "overloaded"
    assert f"{STREAMS} turns are running, the limit of --max-turns" in str(refusal)
    assert [each.get("text") for each in answers] == [f"turn {number}" for number in range(STREAMS)]


FLOOD = '''
    from neuro_net import tool

    @tool
    async def lookup(progress_reporter) -> str:
        """Say more than the sockets hold."""
        for _ in range(200):
            progress_reporter.report("flood" * 40_000)
        return "done"
'''


@pytest.mark.parametrize("port", ["grpc", "http"])
async def test_a_client_that_stops_reading_is_let_go(project, endpoint, monkeypatch, caplog, port):
    def held():
        gc.collect()
        return sum(type(each) is Progress and each.text.startswith("flood") for each in gc.get_objects())

    monkeypatch.setattr(stalls, "STALL_SECONDS", 0.5)
    caplog.set_level(logging.WARNING)
    project.write(soak_project.files() | {"coded_tools/counter.py": FLOOD})
    settings = Settings.load(registry=str(project.registries / "tool.hocon"), grpc_port=0)
    async with (
        Server.start(settings) as server,
        grpc.aio.insecure_channel(server.grpc_address) as channel,
        aiohttp.ClientSession(server.http_url, read_bufsize=2**18) as web,
        aclosing(getattr(Served(None, None, AgentsStub(channel), web), port)("tool", text="Hi")) as events,
        asyncio.timeout(30),
    ):
        await anext(events)
        while "left an event unread for 0.5 s" not in caplog.text:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        assert held() <= 1
        # It can tell that it has missed the end.
        with pytest.raises((grpc.aio.AioRpcError, aiohttp.ClientPayloadError), match=r"unread|not completed"):
            [each async for each in events]


MEETING = '''
import asyncio
import threading

from neuro_net import tool

everyone = threading.Barrier(40)


@tool
async def meet() -> str:
    """Wait in a thread for the others."""
    await asyncio.to_thread(everyone.wait, 20)
    return "met"
'''


async def test_slow_work_in_asyncios_own_threads_does_not_queue(project, endpoint):
    nodes = "agents = [{ name = a, instructions = a, tools = [meet] }, { name = meet, class = hall.meet }]"
    project.write({"registries/main.hocon": nodes, "hall.py": MEETING})
    endpoint.script = lambda request: request.results[0] if request.results else Call("meet")

    async def answer():
        return [each async for each in server.grpc("main", text="hi")][-1]["text"]

    async with serving(project) as server:
        assert await asyncio.gather(*(answer() for _ in range(40))) == ["met"] * 40
