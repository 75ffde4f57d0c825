import asyncio
import os
import re
import signal
import socket
import sys
from collections import Counter
from contextlib import suppress

import aiohttp
import psutil
import pytest
from fleet import LIMIT, until
from sessions.counter import asked

from neuro_net import Client
from neuro_net.errors import Code
from neuro_net.transports import ports

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers need Linux")


def workers_of(served):
    return psutil.Process(served.process.pid).children()


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


async def answering(served):
    """The workers that 30 new connections reach."""
    answers = await asyncio.gather(*(served.once("extra", "do pid:1") for _ in range(30)))
    return {int(each.removeprefix("done: ")) for each in answers}


async def answering_over_http(served):
    async def ask():
        async with aiohttp.request(
            "POST", f"{served.url}/api/v1/extra/streaming_chat", json={"user_message": {"text": "do pid:1"}}
        ) as reply:
            return int((await reply.text()).rpartition("done: ")[2].partition('"')[0])

    return set(await asyncio.gather(*(ask() for _ in range(30))))


async def test_workers_share_the_ports_and_the_default_store(replicas, launch):
    (served,) = await replicas(1, workers=2, secret_key=None)
    pids = {each.pid for each in workers_of(served)}
    assert await answering(served) == await answering_over_http(served) == pids
    assert len(pids) == 2
    async with aiohttp.request("GET", f"{served.url}/metrics") as reply:
        assert re.search(
            r'^neuro_net_turns_total\{network="extra",.* 60\.0$', await reply.text(), re.MULTILINE
        )

    for number in range(10):
        async with Client(served.address) as client:
            await client.chat("main", f"do remember:{number}", session_id="kim")
    assert asked(await served.client.session("kim")) == [f"do remember:{number}" for number in range(10)]
    turns = [served.once("limited", "hi") for _ in range(2 * LIMIT)]
    assert Counter(await asyncio.gather(*turns)) == {"heard hi": LIMIT, Code.RATE_LIMITED: LIMIT}

    for flags in (
        {"workers": 2, "grpc_port": served.address.rpartition(":")[2]},
        {"workers": 2, "http_port": served.url.rpartition(":")[2]},
        {"workers": 1, "grpc_port": served.address.rpartition(":")[2]},
    ):
        rival = await launch(**flags)
        assert (await rival.ended(), "Address already in use" in rival.log) == ((2, ""), True)


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["the supervisor", "every process"])
async def test_a_signal_drains_every_worker(replicas, ledger, send):
    (served,) = await replicas(1, workers=2)
    workers = workers_of(served)
    turns = asyncio.gather(*(served.once("main", f"do slow:{number}") for number in range(20)))
    await until(lambda: len(ledger.lines) == 20)
    send(served.process.pid, signal.SIGTERM)
    await until(lambda: served.log.count("stopping") == 2)
    await asyncio.sleep(0.3)  # For the supervisor's own signal.
    assert await served.once("main", "hi") is Code.UNAVAILABLE
    ledger.release()
    assert await turns == ["done: slow output"] * 20
    assert await served.ended() == (0, "")
    assert all(map(is_gone, workers))


async def test_a_second_signal_ends_them_at_once(replicas, ledger):
    (served,) = await replicas(1, workers=2, grace_seconds=600)
    turn = asyncio.create_task(served.once("main", "do slow:1"))
    await ledger.reached("began 1")
    served.process.terminate()
    await until(lambda: "stopping" in served.log)
    served.process.terminate()
    assert (await served.ended(), await turn) == ((128 + signal.SIGTERM, ""), Code.UNAVAILABLE)


async def test_a_dead_worker_is_replaced_and_none_outlives_the_supervisor(replicas, project):
    (served,) = await replicas(1, workers=2)
    victim, survivor = workers_of(served)
    project.write({"access.hocon": "tenants = ["})  # Which keeps a server from starting.
    victim.kill()
    await until(lambda: "another starts in 0.5 s" in served.log)
    assert f"the worker {victim.pid} ended with signal 9; another starts in 0.25 s" in served.log
    assert await answering(served) == {survivor.pid}

    (project.root / "access.hocon").unlink()
    async with asyncio.timeout(60):
        while len(await answering(served)) < 2:  # noqa: ASYNC110
            await asyncio.sleep(0.3)
    workers = workers_of(served)
    served.process.kill()
    assert await served.ended() == (-signal.SIGKILL, "")
    await until(lambda: all(map(is_gone, workers)))


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ({"store": "memory://"}, 2, "cannot share a store in memory"),
        ({"tls_cert": "only.pem"}, 2, "TLS needs both"),
        ({"store": "sqlite:///registries/main.hocon"}, 1, "no database"),
    ],
)
async def test_what_stops_the_start_is_said_once(launch, flags, code, words):
    served = await launch(workers=2, **flags)
    assert await served.ended() == (code, "")
    assert (served.log.count(words), "Traceback" in served.log) == (1, False)


def test_a_held_port_is_taken_while_no_worker_listens():
    with ports.hold(["127.0.0.1"], 0) as port, pytest.raises(OSError, match="in use"):
        socket.create_server(("127.0.0.1", port)).close()


def test_a_port_that_offers_to_be_shared_is_in_use():
    with (
        socket.create_server(("127.0.0.1", 0), reuse_port=True) as other,
        pytest.raises(OSError, match="in use"),
    ):
        ports.hold(["127.0.0.1"], other.getsockname()[1]).__enter__()


def test_a_port_can_be_held_right_after_its_last_server():
    with socket.create_server(("127.0.0.1", 0)) as old, socket.create_connection(old.getsockname()):
        port = old.getsockname()[1]
        old.accept()[0].close()
    with ports.hold(["127.0.0.1"], port) as held:
        assert held == port
