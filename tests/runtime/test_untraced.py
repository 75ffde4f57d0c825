import asyncio
import os
import sys

from aiohttp import web
from aiohttp.test_utils import TestServer as Server

NETWORK = """
llm_config.model_name = gpt-4o
middleware = [{ class = neuro_net.middleware.RedactionMiddleware }]
agents = [{ name = desk, description = d, instructions = i, tools = [clerk] }
          { name = clerk, description = d, instructions = i }]
"""
PROGRAM = """
import asyncio
import langsmith
from neuro_net import Network

async def ask():
    async with Network.load("registries") as network:
        await network.chat("I am kim@example.org")

asyncio.run(ask())
asyncio.run(langsmith.traceable(name="the program's own span")(ask)())
"""


async def test_langsmith_gets_nothing_of_a_turn(project, endpoint):
    received = bytearray()

    async def collect(request):
        received.extend(await request.read())
        return web.json_response({})

    project.write({"registries/main.hocon": NETWORK})
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", collect)
    async with Server(app) as langsmith:
        variables = {"TRACING": "true", "API_KEY": "key", "ENDPOINT": str(langsmith.make_url(""))}
        environment = os.environ | {f"LANGSMITH_{name}": value for name, value in variables.items()}
        program = await asyncio.create_subprocess_exec(
            sys.executable, "-c", PROGRAM, cwd=project.root, env=environment
        )
        assert await program.wait() == 0
    assert b"the program's own span" in received
    assert b"I am" not in received
