import os
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest
from aiohttp import web
from langchain_core.tools import StructuredTool

from neuro_net.runtime.models import Models, route
from neuro_net.runtime.models.host import current_host


@dataclass
class Host:
    sly_data: dict = field(default_factory=dict)
    calls: int = 0
    usage: list = field(default_factory=list)

    def start_model_call(self):
        self.calls += 1

    def record_usage(self, model, usage, seconds):
        self.usage.append((model, usage))


@pytest.fixture(autouse=True)
def local_only(clean_environment, monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("OPENROUTER_", "NVIDIA_", "OLLAMA_")):
            del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull
    )
    monkeypatch.setattr(route, "FIRST_DELAY", 0.001)


@pytest.fixture
async def models():
    models = Models()
    yield models
    await models.aclose()


@pytest.fixture
def enter():
    """`enter(**sly_data)` makes the running task work for a new host."""

    def enter(**sly_data):
        current_host.set(host := Host(sly_data))
        return host

    return enter


@pytest.fixture
def weather():
    schema = {
        "type": "object",
        "properties": {
            "town": {"type": "string", "description": "Where."},
            "unit": {"type": "string", "enum": ["C", "F"], "default": "C"},
        },
        "required": ["town"],
    }
    return StructuredTool(
        name="weather", description="Tells it.", args_schema=schema, func=lambda **_: "rain"
    )


@pytest.fixture
async def serve():
    """`await serve(handler)` starts a server that records requests, for replies that no script can give."""
    async with AsyncExitStack() as stack:

        async def serve(handler, tls=None):
            seen = []

            async def answer(request):
                body = await request.json()
                seen.append(SimpleNamespace(url=request.url, headers=request.headers, body=body))
                return await handler(request, body)

            app = web.Application()
            app.router.add_post("/{path:.*}", answer)
            runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
            return SimpleNamespace(
                url=f"http{'s' if tls else ''}://127.0.0.1:{runner.addresses[0][1]}", requests=seen
            )

        yield serve
