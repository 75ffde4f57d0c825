import asyncio
import signal
import socket
import subprocess
import sys

import grpc
import pytest

from neuro_net import Client, ConfigError, SyncClient, TurnError
from neuro_net.errors import Code
from neuro_net.events import Final, Progress, Token
from neuro_net.v1 import agents_pb2 as pb

ANSWER = "Answer: all done here"


async def collect(events):
    return [event async for event in events]


@pytest.fixture
def dead():
    """A socket of our own that refuses connections, until it is told to listen."""
    with socket.socket() as sock:
        sock.bind(("127.0.0.1", 0))
        yield sock


def address_of(sock):
    return f"127.0.0.1:{sock.getsockname()[1]}"


async def test_descriptions_are_those_of_the_service(server, client):
    assert await client.list() == await server.service.list() == [await client.describe("main")]
    assert (await client.describe("main")).tags == ("home",)
    assert await client.connectivity("main") == await server.service.connectivity("main")


@pytest.mark.parametrize("method", ["describe", "connectivity"])
async def test_an_unknown_network_raises_the_error_of_the_service(client, method):
    with pytest.raises(TurnError, match="did you mean 'main'") as caught:
        await getattr(client, method)("mian")
    assert caught.value.code is Code.NOT_FOUND


async def test_a_stream_has_tokens_and_then_the_answer(client):
    *tokens, final = await collect(client.stream("main", "Hi"))
    assert {type(each) for each in tokens} == {Token}
    assert "".join(each.text for each in tokens) == final.text == ANSWER
    assert final.usage.agents["desk"].model_calls == 2


async def test_a_conversation_continues(client, endpoint):
    first = await client.chat("main", "I am Ada")
    await client.chat("main", "Who am I?", chat_context=first.chat_context)
    assert "I am Ada" in str(endpoint.requests[-1].messages)


async def test_numbers_stay_exact_in_the_tool_and_back(client):
    value = {"n": 3, "x": 3.0, "id": 9007199254740993, "big": 2**70}
    final = await client.chat("main", "Hi", sly_data={"do": "echo", "value": value})
    assert final.sly_data["seen"] == repr(final.sly_data["value"]) == repr(value)


async def test_six_megabytes_go_both_ways_by_default(client):
    sly_data = {"blob": "x" * 6_000_000}
    assert (await client.chat("main", "Hi", sly_data=sly_data)).sly_data == sly_data


@pytest.mark.parametrize(
    "sly_data", [{"blob": "x" * 60_000}, {"do": "grow", "size": 60_000}], ids=["in", "out"]
)
async def test_a_message_past_the_limit_is_refused_and_the_server_goes_on(start, sly_data):
    server = await start(max_message_bytes=50_000)
    async with Client(server.grpc_address) as client:
        *_, error = await collect(client.stream("main", "Hi", sly_data=sly_data))
        assert error.code is Code.TOO_LARGE
        assert "50000 bytes, set by --max-message-bytes" in error.message
        assert (await client.chat("main", "Hi")).text == ANSWER


async def test_sly_data_that_contains_itself_is_an_error_event(client):
    sly_data = {}
    sly_data["me"] = sly_data
    [error] = await collect(client.stream("main", "Hi", sly_data=sly_data))
    assert error.code is Code.INVALID_REQUEST


async def test_an_event_that_cannot_be_encoded_is_an_error_that_does_not_quote_it(
    server, client, monkeypatch
):
    async def stream(turn, caller):
        yield Progress(text={"pin": "hunter2"})

    monkeypatch.setattr(server.service, "stream", stream)
    [error] = await collect(client.stream("main", "Hi"))
    assert error.code is Code.INTERNAL
    assert error.message == "the progress event cannot be sent: a field has the wrong type"


async def test_breaking_out_of_a_stream_cancels_the_turn(client, chore):
    chore = chore()
    async for event in client.stream("main", "Hi", sly_data=chore.sly_data, trace=True):
        if event.type == "tool_call":
            await chore.reached("started")
            break
    await chore.reached("cleaned")


async def test_cancelling_a_chat_cancels_the_turn(client, chore):
    chore = chore()
    chat = asyncio.create_task(client.chat("main", "Hi", sly_data=chore.sly_data))
    await chore.reached("started")
    chat.cancel()
    with pytest.raises(asyncio.CancelledError):
        await chat
    await chore.reached("cleaned")


async def test_closing_the_client_ends_its_streams_with_an_error(client, chore):
    chore = chore()
    events = asyncio.create_task(collect(client.stream("main", "Hi", sly_data=chore.sly_data)))
    await chore.reached("started")
    await client.aclose()
    assert [event.code for event in await events] == [Code.UNAVAILABLE]
    await chore.reached("cleaned")


@pytest.mark.parametrize("timeout", [0, 0.3])
async def test_a_timeout_is_one_error_event(client, chore, timeout):
    events = await collect(client.stream("main", "Hi", sly_data=chore().sly_data, timeout=timeout))
    assert [event.code for event in events] == [Code.TIMEOUT]


async def test_an_endless_timeout_is_none(client):
    assert (await client.chat("main", "Hi", timeout=float("inf"))).text == ANSWER


@pytest.mark.parametrize(("mute", "reason"), [(False, "nothing listens there"), (True, "it does not answer")])
async def test_a_dead_address_is_an_error_that_names_it(dead, mute, reason):
    if mute:
        dead.listen()
    async with Client(address_of(dead)) as client:
        [error] = await collect(client.stream("main", "Hi"))
        assert error.code is Code.UNAVAILABLE
        assert error.message == f"cannot reach a server at {address_of(dead)}: {reason}"
        with pytest.raises(TurnError, match=address_of(dead)):
            await client.list()


@pytest.fixture
async def stand_in():
    """`await stand_in(chat)` serves that function as Chat, and gives the server and its address."""
    server = grpc.aio.server()

    async def start(chat):
        handler = grpc.unary_stream_rpc_method_handler(
            chat, response_serializer=pb.ChatEvent.SerializeToString
        )
        server.add_registered_method_handlers("neuro_net.v1.Agents", {"Chat": handler})
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        return server, f"127.0.0.1:{port}"

    yield start
    await server.stop(None)


async def test_a_lost_connection_is_the_last_event(stand_in):
    async def chat(request, context):
        await context.write(pb.ChatEvent(token=pb.Token(text="Hel")))
        await asyncio.Event().wait()

    server, address = await stand_in(chat)
    async with Client(address) as client:
        events = client.stream("main", "Hi")
        assert await anext(events) == Token(text="Hel")
        await server.stop(None)
        [error] = await collect(events)
    assert error.code is Code.UNAVAILABLE
    assert f"lost the connection to {address}" in error.message


async def test_the_key_is_sent_and_silence_is_no_answer(stand_in):
    metadata = {}

    async def chat(request, context):
        metadata.update(context.invocation_metadata())

    _, address = await stand_in(chat)
    async with Client(address, api_key="k-1\n") as client:
        with pytest.raises(TurnError, match="gave no answer"):
            await client.chat("main", "Hi")
        with pytest.raises(TurnError, match=r"does not serve neuro_net\.v1"):
            await client.list()
    assert metadata["authorization"] == "Bearer k-1"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_loopback_goes_through_no_proxy(start, dead, host, monkeypatch):
    server = await start(host=host)
    for name in ("grpc_proxy", "https_proxy", "http_proxy"):
        monkeypatch.setenv(name, f"http://{address_of(dead)}")
    async with Client(server.grpc_address) as client:
        assert len(await client.list()) == 1


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("localhost", "localhost:30011"), (" [::1]:7\n", "[::1]:7"), ("LocalHost:7", "localhost:7")],
)
def test_addresses_as_people_type_them(typed, meant):
    assert Client(typed).address == meant


@pytest.mark.parametrize(
    "address", ["", ":7", "http://localhost:7", "localhost:port", "localhost:70000", "::1"]
)
def test_a_malformed_address_is_refused(address):
    with pytest.raises(ConfigError, match="HOST:PORT"):
        Client(address)


def test_a_key_that_cannot_be_a_header_is_refused_and_not_echoed():
    with pytest.raises(ConfigError, match="API key") as caught:
        Client(api_key="hunter2\nx: y")
    assert "hunter2" not in str(caught.value)


def test_the_client_imports_neither_langchain_nor_pydantic():
    code = "import sys; from neuro_net import Client, SyncClient; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"langchain", "langchain_core", "langgraph", "openai", "pydantic"} & set(modules)


async def in_a_notebook(function):
    """Call it inside a running loop, but not the server's."""

    async def cell():
        return function()

    return await asyncio.to_thread(asyncio.run, cell())


async def test_the_sync_client_has_the_same_methods(server, client):
    def use():
        with SyncClient(server.grpc_address) as sync:
            with pytest.raises(TurnError, match="mian"):
                sync.chat("mian", "Hi")
            described = sync.list(), sync.describe("main"), sync.connectivity("main")
            return described, sync.chat("main", "Hi"), list(sync.stream("main", "Hi"))

    described, final, events = await in_a_notebook(use)
    assert described == (
        await client.list(),
        await client.describe("main"),
        await client.connectivity("main"),
    )
    assert (type(events[0]), type(events[-1])) == (Token, Final)
    assert final.text == events[-1].text == ANSWER


def test_the_sync_client_reports_a_dead_address(dead):
    with SyncClient(address_of(dead)) as client:
        assert [event.code for event in client.stream("main", "Hi")] == [Code.UNAVAILABLE]


async def test_dropping_a_sync_stream_cancels_the_turn(server, chore):
    chore = chore()
    with SyncClient(server.grpc_address) as client:
        events = client.stream("main", "Hi", sly_data=chore.sly_data, activity=True)
        await asyncio.to_thread(next, events)
        await chore.reached("started")
        del events
        await chore.reached("cleaned")


async def test_ctrl_c_cancels_a_sync_turn_and_the_client_goes_on(server, chore):
    chore = chore()
    code = f"""
import signal
from neuro_net import SyncClient
signal.signal(signal.SIGINT, signal.default_int_handler)
client = SyncClient({server.grpc_address!r})
try:
    client.chat("main", "Hi", sly_data={chore.sly_data})
except KeyboardInterrupt:
    input()
    print(client.chat("main", "Hi").text)
"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", code, **pipes)
    try:
        await chore.reached("started")
        process.send_signal(signal.SIGINT)
        await chore.reached("cleaned")
    finally:
        output = await process.communicate(b"\n")
    assert output == (f"{ANSWER}\n".encode(), b"")
