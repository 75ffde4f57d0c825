import asyncio
import json
from contextlib import AsyncExitStack

import aiohttp
import pytest

from neuro_net.config.settings import Settings
from neuro_net.server import Server

NETWORK = """
    llm_config { model_name = gpt-4o, max_retries = 0 }
    tools = [
      { name = desk, description = "Ask away.", instructions = "Help.", tools = [chore]
        allow.to_upstream.sly_data = true }
      { name = chore, class = coded_tools.chores.chore }
    ]
"""

# The request's sly_data tells the tool what to do. It leaves marker files for the test to wait on.
TOOL = '''
    import asyncio
    import json
    from pathlib import Path

    from neuro_net import tool

    @tool
    async def chore(sly_data: dict, caller) -> str:
        """Do a chore."""
        marks = sly_data.get("marks")
        match sly_data.get("do"):
            case "wait":
                with Path(marks, "started").open("a") as calls:
                    print(json.dumps(dict(caller.headers)), file=calls)
                try:
                    while not Path(marks, "go").exists():
                        await asyncio.sleep(0.01)
                    Path(marks, "finished").touch()
                finally:
                    Path(marks, "cleaned").touch()
            case "grow":
                sly_data["grown"] = "x" * sly_data["size"]
            case "spoil":
                sly_data["loop"] = loop = ([],)
                loop[0].append(loop)
            case "echo":
                sly_data["seen"] = repr(sly_data["value"])
                sly_data["not_json"] = object()
            case "who":
                sly_data["who"] = {"address": caller.address, "headers": dict(caller.headers)}
        return "all done here"
'''


class Api:
    """A running server, and a client of its HTTP port."""

    def __init__(self, server, session, stop):
        self.server, self.url, self.stop = server, server.http_url, stop
        self.port = int(self.url.rpartition(":")[2])
        self._session = session

    async def request(self, method, path, **options):
        async with self._session.request(method, self.url + path, **options) as response:
            response.lines = [
                json.loads(line) for line in (await response.read()).splitlines() if b"{" in line
            ]
            return response

    async def get(self, path, **options):
        response = await self.request("GET", path, **options)
        return response.status, response.lines[0]

    async def post(self, text="Hi", network="main", headers=None, maximal=False, **fields):
        body = {"user_message": {"type": "HUMAN", "text": text}, **fields}
        if maximal:
            body["chat_filter"] = {"chat_filter_type": "MAXIMAL"}
        return await self.request("POST", f"/api/v1/{network}/streaming_chat", json=body, headers=headers)

    async def chat(self, *args, **options):
        """The messages of a turn."""
        response = await self.post(*args, **options)
        assert response.status == 200, response.lines
        return [line["response"] for line in response.lines]

    def open_chat(self, **fields):
        body = {"user_message": {"text": "Hi"}, **fields}
        return self._session.post(f"{self.url}/api/v1/main/streaming_chat", json=body)


@pytest.fixture
def network():
    return NETWORK


@pytest.fixture
async def start(project, endpoint):
    """`await start(files, **settings)` gives an Api. The files are written over a network named `main`."""
    project.write({"registries/main.hocon": NETWORK, "coded_tools/chores.py": TOOL})
    async with aiohttp.ClientSession() as session, AsyncExitStack() as stack:

        async def start(files=None, private=False, **settings):
            project.write(files or {})
            defaults = {
                "registry": str(project.registries),
                "grpc_port": 0,
                "reload": False,
                "grace_seconds": 0,
            }
            own = await stack.enter_async_context(AsyncExitStack())
            starting = Server.start(Settings.load(**defaults | settings), private=private)
            server = await own.enter_async_context(starting)
            return server if private else Api(server, session, own.aclose)

        yield start


@pytest.fixture
async def api(start):
    return await start()


class Chore:
    """A call of the tool that a test can watch and release."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        self.sly_data = {"do": "wait", "marks": str(folder)}

    def has(self, mark):
        return (self.folder / mark).exists()

    async def reached(self, mark):
        await wait_until(lambda: self.has(mark))

    def release(self):
        (self.folder / "go").touch()

    @property
    def callers(self):
        """The forwarded headers of each call."""
        return [json.loads(line) for line in (self.folder / "started").read_text().splitlines()]


async def wait_until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@pytest.fixture
def until():
    return wait_until


@pytest.fixture
def chore(tmp_path):
    return lambda name="chore": Chore(tmp_path / name)
