"""Processes that die, freeze and restart."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from mesh_kit import answers, events_of, network, until

from neuro_net import Client
from neuro_net.transports.nats import line

BOOKING = Path(__file__).parents[2] / "examples/booking"
NEURO_NET = [sys.executable, "-m", "neuro_net"]


@pytest.fixture
def spawn(project, nats, serve):
    """Starts a server in a process of its own."""
    started = []

    def spawn(file, **environment):
        flags = ["--nats", nats.url, "--grpc-port=0", "--store=memory://"]
        options = {"stdout": subprocess.PIPE, "env": os.environ | environment}
        started.append(subprocess.Popen([*NEURO_NET, "serve", file, *flags], **options))
        return started[-1]

    yield spawn
    for process in started:
        process.kill()
        process.communicate()


async def ready(*processes):
    for process in processes:
        assert (await asyncio.to_thread(process.stdout.readline)).startswith(b"Serving")


@pytest.mark.parametrize(("blow", "said"), [(signal.SIGKILL, "went away"), (signal.SIGSTOP, "silent")])
async def test_a_peer_that_dies_is_an_error_and_no_second_run(
    serve, spawn, project, ran, monkeypatch, blow, said
):
    monkeypatch.setattr(line, "MAX_SILENT_BEATS", 3)
    project.write({"registries/stock.hocon": network("linger")})
    mark = project.root / "lingered"
    await ready(peer := spawn(project.registries, LINGERED=str(mark)))
    front = await serve(desk=network("mesh:shop.stock"))
    turn = asyncio.create_task(front.client.chat("desk", "go", timeout=30))
    await until(mark.exists)
    await serve(stock=network("charge"))  # A replica that could take the call over, and must not.
    peer.send_signal(blow)
    text = (await turn).text
    assert said in text
    assert "may have run" in text
    assert (mark.read_text(), ran()) == ("x", [])
    peer.kill()
    await answers(front.client, "desk", "[[charged 5]]")


async def test_a_caller_that_dies_stops_the_peers_turn(serve, spawn, project, nats, ran):
    project.write({"registries/desk.hocon": network("mesh:shop.stock")})
    await serve(stock=network("linger"))
    await ready(caller := spawn(project.registries))
    async with Client(nats.url) as client:
        turn = asyncio.create_task(events_of(client, "shop.desk"))
        await until(lambda: "began" in ran())
        caller.kill()
        assert (await turn)[-1].code == "unavailable"
    await until(lambda: "stopped" in ran())


async def test_a_restart_of_nats_fails_running_calls_and_heals(serve, nats, ran):
    await serve(stock=network("charge"), slow=network("linger"))
    front = await serve(desk=network("mesh:shop.stock"), waits=network("mesh:shop.slow"))
    async with Client(nats.url) as client:
        assert (await client.chat("shop.desk", "go")).text == "[[charged 5]]"
        turn = asyncio.create_task(front.client.chat("waits", "go"))
        await until(lambda: "began" in ran())
        nats.kill()
        assert "was lost" in (await turn).text
        await until(lambda: "stopped" in ran())
        assert "no connection to NATS" in (await events_of(front.client, "desk"))[0].text
        assert (await events_of(client, "shop.desk"))[-1].code == "unavailable"
        nats.start()
        await answers(client, "shop.desk", "[[charged 5]]")
    assert ran().count("began") == 1


async def test_servers_may_start_before_nats(serve, nats):
    nats.stop()
    await serve(stock=network("charge"))
    front = await serve(desk=network("mesh:shop.stock"))
    nats.start()
    await answers(front.client, "desk", "[[charged 5]]")


async def test_a_draining_replica_finishes_its_calls_and_takes_no_more(serve, ran):
    leaving = await serve(stock=network("linger", agent="max_execution_seconds = 2"), grace_seconds=10)
    front = await serve(desk=network("mesh:shop.stock"))
    turn = asyncio.create_task(front.client.chat("desk", "go"))
    await until(lambda: "began" in ran())
    await serve(stock=network("charge"))
    stopping = asyncio.create_task(leaving.stop())
    await asyncio.sleep(0.3)
    for _ in range(5):
        assert (await front.client.chat("desk", "go")).text == "[[charged 5]]"
    assert "max_execution_seconds" in (await turn).text
    await stopping


async def test_the_booking_example_from_the_console(spawn, nats):
    await ready(*map(spawn, BOOKING.glob("registries/*.hocon")))

    def chat(*words):
        return subprocess.run(words, capture_output=True, text=True, timeout=60)

    command = [*NEURO_NET, "chat", "hotel.desk", "--server", nats.url]
    paused = await asyncio.to_thread(chat, *command, "-m", "Book a suite for 2 nights")
    assert paused.returncode == 3
    advice = next(each for each in paused.stderr.splitlines() if each.startswith("To approve: neuro-net "))
    done = await asyncio.to_thread(chat, *NEURO_NET, *advice.split()[3:])
    assert (done.returncode, done.stdout.strip()) == (0, "Charged 520 euros for room 301.")


def test_one_command_starts_the_booking_example_and_leaves_nothing_running(nats):
    command = [sys.executable, BOOKING / "run.py", "--json", "-m", "Book a double"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as example:
        first = example.stdout.readline()
        family = psutil.Process(example.pid).children()
        final = json.loads([first, *example.stdout][-1])
    assert (example.returncode, final["variables"]) == (3, {"room": 204})
    assert [each["args"] for each in final["approvals"]] == [{"euros": 120}]
    assert len(family) >= 4
    assert not any(each.is_running() for each in family)
