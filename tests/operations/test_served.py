"""A real server's exported spans and its log."""

import asyncio
import json
import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager

import aiohttp
import grpc
import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc

from neuro_net import ConfigError
from neuro_net.testing import Call, Reply
from neuro_net.v1 import agents_pb2, agents_pb2_grpc

DESK = """
    protocols = [mcp, a2a]
    llm_config { model_name = gpt-4o, max_retries = 0 }
    agents = [{ name = desk, instructions = Help, tools = [chatter] }]
    tools = [{ name = chatter, class = kit.chatter }]
"""
PARENT = "00f067aa0ba902b7"


class Receiver:
    def __init__(self):
        self.spans, self.services = [], set()

    async def Export(self, request, context=None):  # noqa: N802
        for each in request.resource_spans:
            self.services |= {
                a.value.string_value for a in each.resource.attributes if a.key == "service.name"
            }
            self.spans += [span for scope in each.scope_spans for span in scope.spans]
        return otlp.ExportTraceServiceResponse()

    async def post(self, request):
        await self.Export(otlp.ExportTraceServiceRequest.FromString(await request.read()))
        return web.Response(content_type="application/x-protobuf")


@pytest.fixture(params=["http", "grpc"])
async def receiver(request):
    receiver = Receiver()
    if request.param == "http":
        app = web.Application()
        app.router.add_post("/v1/traces", receiver.post)
        await (runner := web.AppRunner(app)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        port = runner.addresses[0][1]
    else:
        otlp_grpc.add_TraceServiceServicer_to_server(receiver, server := grpc.aio.server())
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        os.environ["OTEL_EXPORTER_OTLP_PROTOCOL"] = "grpc"
    os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{port}"
    yield receiver
    await (runner.cleanup() if request.param == "http" else server.stop(None))


@asynccontextmanager
async def serving(project, *flags):
    project.write({"registries/desk.hocon": DESK})
    command = [sys.executable, "-m", "neuro_net", "serve", "--grpc-port", "0", *flags]
    with (project.root / "log").open("w") as log:
        process = await asyncio.create_subprocess_exec(
            *command, cwd=project.root, stdout=subprocess.PIPE, stderr=log
        )
    try:
        address, url = re.findall(r" on (\S+)", (await process.stdout.readline()).decode())
        async with aiohttp.ClientSession(url) as http:
            yield address, http
    finally:
        if process.returncode is None:
            process.terminate()
        await process.communicate()


async def post(http, path, body, headers):
    async with http.post(path, json=body, headers=headers) as response:
        return await response.text()


def traceparent(number):
    return {"traceparent": f"00-{number:032x}-{PARENT}-01"}


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


async def test_spans_reach_a_collector_and_continue_the_callers_trace(project, endpoint, receiver):
    endpoint.script = lambda request: "Hello."
    call = {"name": "desk", "arguments": {"user_message": {"text": "Hi"}}}
    accept = {"accept": "application/json, text/event-stream"}
    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "Hi"}]}
    requests = [
        ("/v1/agents/desk/run", {"text": "Hi"}, traceparent(1)),
        ("/mcp", rpc("tools/call", **call), accept | traceparent(2)),
        ("/mcp", rpc("tools/call", **call, _meta=traceparent(3)), accept),
        ("/v1/agents/desk/a2a", rpc("SendMessage", message=message), {"a2a-version": "1.0"} | traceparent(4)),
        ("/v1/agents/desk/stream", {"text": "Hi"}, {"traceparent": "nonsense"}),
    ]
    async with serving(project) as (address, http), grpc.aio.insecure_channel(address) as channel:
        for request in requests:
            assert "Hello." in await post(http, *request)
        turn = agents_pb2.ChatRequest(network="desk", text="Hi")
        async for _ in agents_pb2_grpc.AgentsStub(channel).Chat(turn, metadata=tuple(traceparent(5).items())):
            pass
    assert receiver.services == {"neuro-net"}
    assert [each.name for each in receiver.spans] == [
        "chat gpt-4o",
        "invoke_agent desk",
        "invoke_workflow desk",
    ] * 6
    turns = receiver.spans[2::3]
    assert turns.pop(4).parent_span_id == b""
    assert [(int.from_bytes(each.trace_id), each.parent_span_id.hex()) for each in turns] == [
        (number, PARENT) for number in range(1, 6)
    ]


async def test_each_json_line_of_a_turn_names_it(project, endpoint):
    endpoint.script = [Call("chatter"), "Done.", Call("chatter"), Reply("down", status=500)]
    async with serving(project, "--log-format", "json") as (_, http):
        for id in ("one", "two"):
            reply = await post(http, "/v1/agents/desk/run", {"text": "Quince"}, {"request_id": id})
    text = (project.root / "log").read_text()
    assert text.replace("\n", "").isprintable()
    assert "Quince" not in text
    *lines, failure, stopping = map(json.loads, text.splitlines())
    assert [(each["request_id"], each["message"]) for each in lines] == [
        (id, "tool \x1b[2J\nnext line") for id in ("one", "two")
    ]
    assert {(each["network"], each["tenant"]) for each in (*lines, failure)} == {("desk", "default")}
    assert lines[0]["extra"] == {"order": 7}
    assert (failure["request_id"], failure["level"]) == ("two", "warning")
    assert json.loads(reply)["error_id"] in failure["message"]
    assert "request_id" not in stopping


def test_without_spans_nothing_is_imported_for_them(project, endpoint):
    project.write({"registries/desk.hocon": DESK})
    program = """if True:
        import asyncio, sys
        from neuro_net import Network

        async def main():
            async with Network.load("registries") as network:
                await network.chat("Hi")

        asyncio.run(main())
        # LangSmith imports OpenTelemetry's SDK wherever that is installed.
        print([name for name in sys.modules if ".exporter" in name or name.endswith("telemetry.spans")])
    """
    done = subprocess.run([sys.executable, "-c", program], cwd=project.root, capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


async def test_a_missing_extra_or_a_wrong_protocol_is_named(load, monkeypatch, caplog):
    os.environ["OTEL_EXPORTER_OTLP_PROTOCOL"] = "smoke"
    with pytest.raises(ConfigError, match="'smoke' is not one of"):
        await load(DESK, otel=True, store="memory://")
    monkeypatch.setitem(sys.modules, "neuro_net.telemetry.export", None)
    with pytest.raises(ConfigError, match=r"neuro-net\[otel\]"):
        await load(DESK, otel=True, store="memory://")
    os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = "http://127.0.0.1:1"
    await load(DESK)
    assert "neuro-net[otel]" in caplog.text
