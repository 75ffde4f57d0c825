"""The server as a process."""

import asyncio
import os
import signal
import sys
from asyncio.subprocess import PIPE

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from neuro_net import Client, TurnError
from neuro_net.errors import Code


@pytest.fixture
async def spawn(registries):
    processes = []

    async def spawn(*options):
        command = (sys.executable, "-m", "neuro_net", "serve", registries, *options)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GRPC_")}
        processes.append(
            await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=PIPE, env=environment)
        )
        return processes[-1]

    yield spawn
    for process in processes:
        if process.returncode is None:
            process.kill()
        await process.communicate()


@pytest.fixture
def serve(spawn):
    async def serve(*options):
        process = await spawn("--grpc-port", "0", *options)
        line = (await process.stdout.readline()).decode()
        assert line.startswith("Serving 1 network over gRPC on 127.0.0.1:"), line or await ended(process)
        return process, line.split()[6]

    return serve


async def ended(process):
    async with asyncio.timeout(30):
        _, log = await process.communicate()
    return process.returncode, log.decode()


async def begin(client, chore):
    chat = asyncio.create_task(client.chat("main", "Hi", sly_data=chore.sly_data))
    await chore.reached("started")
    return chat


async def until_draining(address):
    async with grpc.aio.insecure_channel(address) as channel:
        async for reply in HealthStub(channel).Watch(HealthCheckRequest(), timeout=30):
            if reply.status == HealthCheckResponse.NOT_SERVING:
                return


async def test_sigterm_lets_a_short_turn_finish_and_cleans_up_after_a_long_one(serve, chore):
    process, address = await serve("--grace-seconds", "3")
    short, long = chore("short"), chore("long")
    async with Client(address) as client:
        short_chat, long_chat = await begin(client, short), await begin(client, long)
        process.terminate()
        await until_draining(address)
        short.release()
        assert (await short_chat).text
        for chat in (client.chat("main", "Too late"), long_chat):
            with pytest.raises(TurnError, match="shutting down") as caught:
                await chat
            assert caught.value.code is Code.UNAVAILABLE
    assert (long.folder / "cleaned").exists()
    code, log = await ended(process)
    assert code == 0
    assert "without waiting" not in log
    assert "Traceback" not in log


@pytest.mark.parametrize("do", ["stick", "block"])
async def test_a_stuck_tool_does_not_keep_the_process(serve, chore, do):
    process, address = await serve("--grace-seconds", "0")
    async with Client(address) as client:
        chat = await begin(client, chore(do=do))
        process.terminate()
        with pytest.raises(TurnError) as caught:
            await chat
    assert caught.value.code is Code.UNAVAILABLE
    code, log = await ended(process)
    assert code == 0
    assert "without waiting" in log


async def test_a_second_signal_ends_it_at_once(serve, chore):
    process, address = await serve("--grace-seconds", "600")
    async with Client(address) as client:
        chat = await begin(client, chore())
        process.send_signal(signal.SIGINT)
        await until_draining(address)
        process.send_signal(signal.SIGINT)
        with pytest.raises(TurnError, match="lost the connection"):
            await chat
    assert (await ended(process))[0] == -signal.SIGINT


async def test_a_second_server_on_the_port_exits_and_names_it(serve, spawn):
    _, address = await serve()
    code, log = await ended(await spawn("--grpc-port", address.rpartition(":")[2]))
    assert code == 2
    assert address in log


async def test_rough_use_leaves_no_noise_in_the_log(serve, chore):
    process, address = await serve("--log-level", "warning", "--max-message-bytes", "50000")
    async with Client(address) as client, Client(address, tls=True) as confused:
        assert (await client.chat("main", "Hi", sly_data={"do": "spawn"})).sly_data["exit"] == 0
        for refused in (client.chat("main", "x" * 60_000), client.describe("x" * 60_000), confused.list()):
            with pytest.raises(TurnError):
                await refused
        for _ in range(20):
            async for _ in client.stream("main", "Hi", trace=True):
                break
        (await begin(client, chore())).cancel()
    process.terminate()
    assert await ended(process) == (0, "")
