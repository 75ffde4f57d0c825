from contextlib import AsyncExitStack, aclosing

import pytest
from store_servers import *  # noqa: F403

from neuro_net.stores import open_store


@pytest.fixture
async def connect(tmp_path):
    """`await connect(url)` opens a store that is closed after the test."""
    async with AsyncExitStack() as stack:
        yield lambda url: stack.enter_async_context(aclosing(open_store(url, tmp_path)))


@pytest.fixture
async def store(store_url, connect):
    return await connect(store_url)
