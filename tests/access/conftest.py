from contextlib import AsyncExitStack

import aiohttp
import pytest

from neuro_net import Client
from neuro_net.config.settings import Settings
from neuro_net.server import Server
from neuro_net.service.access.keys import Keys
from neuro_net.stores import open_store


class Served:
    """A running server, and ways to reach it with a credential."""

    def __init__(self, server, keys, http, stack):
        self.server, self.keys, self._http, self._stack = server, keys, http, stack

    async def client(self, credential):
        return await self._stack.enter_async_context(Client(self.server.grpc_address, api_key=credential))

    async def user(self, *scopes, tenant="acme", **options):
        return await self.client(await self.keys.create(tenant, scopes, **options))

    async def get(self, path, credential=None):
        headers = {"Authorization": f"Bearer {credential}"} if credential else {}
        async with self._http.get(self.server.http_url + path, headers=headers) as response:
            await response.read()
            return response


@pytest.fixture
async def serve(project, endpoint):
    async with AsyncExitStack() as stack:

        async def serve(files, auth="keys", **settings):
            project.write(files)
            loaded = Settings.load(registry=str(project.registries), grpc_port=0, auth=auth, **settings)
            server = await stack.enter_async_context(Server.start(loaded))
            store = open_store(None, project.root)
            stack.push_async_callback(store.aclose)
            return Served(
                server, Keys(store), await stack.enter_async_context(aiohttp.ClientSession()), stack
            )

        yield serve
