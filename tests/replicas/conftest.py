import itertools
from contextlib import AsyncExitStack

import pytest
from fleet import FILES, Served
from sessions.counter import Ledger, clerk
from store_servers import *  # noqa: F403


@pytest.fixture
def ledger(project, endpoint):
    project.write(FILES)
    endpoint.script = clerk
    return Ledger(project.root)


@pytest.fixture
async def launch(project, ledger, tmp_path):
    """`await launch(**flags)` starts a server, and does not wait for it."""
    numbers = itertools.count()
    async with AsyncExitStack() as stack:

        async def launch(**flags):
            served = await Served.launch(project.root, tmp_path / f"log-{next(numbers)}", flags)
            stack.push_async_callback(served.kill)
            return served

        yield launch


@pytest.fixture
async def replicas(launch):
    """`await replicas(count, **flags)` gives that many servers, ready."""
    async with AsyncExitStack() as stack:

        async def replicas(count, **flags):
            launched = [await launch(**flags) for _ in range(count)]
            for each in launched:
                await each.ready()
                await stack.enter_async_context(each.client)
            return launched

        yield replicas
