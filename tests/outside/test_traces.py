"""A turn's trace goes on in the servers that it calls."""

import json

import a2a.client  # noqa: F401  # Now, since a fixture removes the variable that keeps it from warning.
import pytest
import tiny
from aiohttp import web
from mcp.shared import _otel
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from neuro_net.testing import Call


@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


def desk(url):
    return f"agents = [{{ name = desk, instructions = desk, tools = [{json.dumps(url)}] }}]"


def parent_named(spans, tool):
    (found,) = (each.context for each in spans() if each.name == f"execute_tool {tool}")
    return f"00-{found.trace_id:032x}-{found.span_id:016x}-"


@pytest.mark.parametrize("path", ["stock", "stock/agent-card.json"])
async def test_a_network_and_an_a2a_agent_get_the_tools_span(spans, site, load, use, path):
    sent = []

    async def answer(request):
        if request.method == "POST":
            sent.append(request.headers["traceparent"])
            return web.Response(status=500)
        way = {"url": f"{url}/a2a", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        return web.json_response({"function": {}, "name": "stock", "supportedInterfaces": [way]})

    url = await site(answer)
    await use(await load(desk(f"{url}/{path}")), Call("__stock", {"inquiry": "go"}))
    assert [each[:-2] for each in sent] == [parent_named(spans, "__stock")]


async def test_an_mcp_server_gets_it_and_the_package_makes_no_span(spans, site, load, use):
    sent = []

    async def answer(request):
        asked = await request.json() if request.method == "POST" else {}
        if asked.get("method") == "tools/call":
            sent.append(asked["params"]["_meta"]["traceparent"])
        return web.json_response(tiny.reply(asked)) if "id" in asked else web.Response(status=202)

    await use(await load(desk(f"{await site(answer)}/mcp")), Call("pid"))
    assert [each[:-2] for each in sent] == [parent_named(spans, "pid")]
    assert isinstance(_otel._tracer, trace.NoOpTracer)  # Its spans would hold error texts.
