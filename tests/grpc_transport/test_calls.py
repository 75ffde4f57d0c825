"""What any gRPC client sees."""

import asyncio
import json

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from neuro_net.v1 import agents_pb2 as pb
from neuro_net.v1.agents_pb2_grpc import AgentsStub


async def failed_chat(channel, **request):
    call = AgentsStub(channel).Chat(pb.ChatRequest(**{"network": "main", "text": "Hi"} | request))
    event = await anext(aiter(call))
    return event.error, await call.code(), await call.details(), await call.trailing_metadata()


async def test_a_failed_turn_sends_its_error_and_ends_with_the_matching_status(channel):
    error, status, details, trailers = await failed_chat(channel, network="mian")
    assert (error.code, status) == ("not_found", grpc.StatusCode.NOT_FOUND)
    assert details == error.message
    assert (trailers["neuro-net-code"], trailers["neuro-net-error-id"]) == (error.code, error.error_id)


async def test_a_long_message_does_not_cost_the_status(channel):
    _, status, _, _ = await failed_chat(channel, network="字" * 20_000)
    assert status == grpc.StatusCode.NOT_FOUND


@pytest.mark.parametrize("field", ["sly_data_json", "chat_context_json"])
@pytest.mark.parametrize(
    "text", ['{"pin": hunter2}', '["hunter2"]', '"hunter2"', "null", '{"hunter2": NaN}', '{"hunter2":' * 9999]
)
async def test_bad_json_is_refused_by_field_name_and_not_echoed(channel, field, text, caplog):
    caplog.set_level("DEBUG", "neuro_net")
    error, status, details, _ = await failed_chat(channel, **{field: text})
    assert status == grpc.StatusCode.INVALID_ARGUMENT
    assert field in details
    assert error.error_id in caplog.text
    assert "hunter2" not in f"{error}{details}{caplog.text}"


async def test_the_deadline_becomes_the_timeout_of_the_turn(server, channel, monkeypatch):
    turns, stream = [], server.service.stream
    monkeypatch.setattr(
        server.service, "stream", lambda turn, caller: turns.append(turn) or stream(turn, caller)
    )
    for timeout in (500, None):
        async for _ in AgentsStub(channel).Chat(pb.ChatRequest(network="main", text="Hi"), timeout=timeout):
            pass
    assert [turn.timeout for turn in turns] == [pytest.approx(500, abs=60), None]


@pytest.mark.parametrize("service", ["", "neuro_net.v1.Agents"])
async def test_health(channel, service):
    reply = await HealthStub(channel).Check(HealthCheckRequest(service=service))
    assert reply.status == HealthCheckResponse.SERVING


async def test_grpcurl_needs_only_reflection(server, require):
    async def grpcurl(*options, then):
        command = (require("grpcurl"), "-plaintext", *options, server.grpc_address, then)
        process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        output, _ = await process.communicate()
        assert process.returncode == 0
        return output.decode()

    assert "neuro_net.v1.Agents" in await grpcurl(then="list")
    assert "SERVING" in await grpcurl(then="grpc.health.v1.Health/Check")
    request = {"network": "main", "text": "Hi", "sly_data_json": '{"id": 9007199254740993}'}
    output = await grpcurl("-d", json.dumps(request), then="neuro_net.v1.Agents/Chat")
    *tokens, last = json.loads("[" + output.replace("}\n{", "},{") + "]")
    assert "".join(each["token"]["text"] for each in tokens) == last["final"]["text"]
    assert json.loads(last["final"]["sly_data_json"]) == {"id": 9007199254740993}


async def test_the_caller_has_the_peers_address_and_the_forwarded_metadata(server, channel, monkeypatch):
    callers = []

    async def listing(caller):
        callers.append(caller)
        return []

    monkeypatch.setattr(server.service, "list", listing)
    await AgentsStub(channel).List(pb.ListRequest(), metadata=[("user_id", "kim"), ("other", "x")])
    (caller,) = callers
    assert (caller.address, caller.subject, caller.headers["user_id"]) == ("127.0.0.1", "anonymous", "kim")
    assert caller.headers.keys() == {"user_id", "request_id"}


async def test_an_empty_request_expires_no_session(channel):
    with pytest.raises(grpc.RpcError, match="older_than: it must be set"):
        await AgentsStub(channel).ExpireSessions(pb.ExpireSessionsRequest())
