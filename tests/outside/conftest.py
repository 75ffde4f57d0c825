import json
import socket
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

import neuro_net.runtime.outside.extras  # noqa: F401  # Without it, importing a2a's client warns.
from neuro_net.testing import Call


@pytest.fixture
async def site():
    """`await site(handler)` serves every path on loopback, and gives the URL."""
    async with AsyncExitStack() as stack:

        async def site(handler):
            runner = web.ServerRunner(web.Server(handler, handler_cancellation=True), shutdown_timeout=0.1)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            return f"http://127.0.0.1:{runner.addresses[0][1]}"

        yield site


@pytest.fixture
def use(endpoint):
    """`await use(network, Call(...), ...)` has the model make the calls in order, and gives their results."""

    async def use(network, *calls, **options):
        endpoint.script = [*calls, "done"]
        await network.chat("go", **options)
        return [request.results[0] for request in endpoint.requests[-len(calls) :]]

    return use


@pytest.fixture
def entry(load, use):
    """`await entry(name, **args)` loads one toolbox entry, and gives a function that calls it."""

    async def entry(name, **args):
        network = await load(f"""agents = [
            {{ name = desk, instructions = desk, tools = [it] }}
            {{ name = it, toolbox = {name}, args = {json.dumps(args)} }}]""")

        async def call(**arguments):
            return (await use(network, Call("it", arguments)))[0]

        return call

    return entry


@pytest.fixture
def notices(endpoint):
    """`await notices(network)` takes a turn that calls no tool, and gives what the client was told."""

    async def notices(network, **options):
        endpoint.script = ["done"]
        events = [event async for event in network.stream("go", **options)]
        assert events[-1].text == "done"
        return [event.text for event in events if event.type == "progress"]

    return notices


@pytest.fixture
def dead_url():
    """A port that is held for the test, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
