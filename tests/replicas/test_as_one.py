"""Servers on one store, with no further setting."""

import asyncio
import json
import re
import time
from collections import Counter

import pytest
from fleet import LIMIT, outcome, until
from sessions.counter import asked, collect

from neuro_net import ConfigError, Network
from neuro_net.config.registry import Registry
from neuro_net.errors import Code
from neuro_net.events import Decision
from neuro_net.middleware.counters import StoredCounters
from neuro_net.service import key_check
from neuro_net.stores import open_store
from neuro_net.stores.scoped import ScopedStore


def scheduled(text, cron="* * * * * *"):
    entry = {"serve": True, "periodic": {"cron_schedule": cron, "text": text}}
    return {"registries/manifest.hocon": json.dumps({"main.hocon": entry})}


async def test_what_begins_on_one_goes_on_on_another(replicas, store_server, ledger):
    first, second = await replicas(2, store=store_server.new_url())
    one, other = first.client, second.client

    for number, client in enumerate([one, other, one]):
        await client.chat("main", f"hello {number}", session_id="kim")
    assert asked(await other.session("kim")) == ["hello 0", "hello 1", "hello 2"]

    detached = await one.start("main", "do slow:1")
    await ledger.reached("began 1")
    following = asyncio.create_task(collect(other.rejoin(detached)))
    ledger.release()
    assert (await following)[-1].text == "done: slow output"

    turns = [outcome(client, "limited", "hi") for client in (one, other) * LIMIT]
    assert Counter(await asyncio.gather(*turns)) == {"heard hi": LIMIT, Code.RATE_LIMITED: LIMIT}

    paused = await one.chat("main", "do refund:2", sly_data={"card": "4242"})
    reservation = (await one.chat("extra", "do reserve:3")).text.removeprefix("done: ")
    placeholder = re.search(r"\[EMAIL_\w+]", (await one.chat("private", "I am kim@example.org")).text)[0]
    await first.kill()

    await other.decide(Decision(paused.approvals[0].id))
    assert (await other.chat(reservation, "hi")).text == "heard hi"
    await other.chat("private", f"do mail:{placeholder}")
    assert ledger.lines == ["began 1", "ended 1", "refund 2 4242", "mail kim@example.org"]


async def test_a_job_fires_once_never_overlaps_and_outlives_its_server(
    replicas, store_server, project, ledger, endpoint
):
    project.write(scheduled("do slow:job"))
    url = store_server.new_url()
    servers = await replicas(2, store=url)
    await until(lambda: all("still running" in each.log for each in servers))
    assert ledger.lines == ["began job"]

    began, before = time.time(), len(endpoint.requests)
    ledger.release()
    await until(lambda: ledger.lines.count("ended job") >= 4)
    firings = [each for each in endpoint.requests[before:] if not each.results]
    assert len(firings) <= time.time() - began + 1
    times = [due for each in servers for due in re.findall(r"due at (\S+) finished", each.log)]
    assert len(times) == len(set(times)) >= 3

    (project.root / "go").unlink()
    await until(lambda: ledger.lines[-1] == "began job")
    logs = [each.log for each in servers]
    await until(
        lambda: all("still running" in each.log[len(old) :] for each, old in zip(servers, logs, strict=True))
    )
    begun = ledger.lines.count("began job")
    for each in servers:
        await each.kill()
    await replicas(1, store=url)
    await until(lambda: ledger.lines.count("began job") == begun + 1)


@pytest.mark.parametrize("cron", ["0 0 31 2 *", "61 * * * *", "0 0 * * funday", "@sometimes", "*/0 * * * *"])
def test_a_schedule_that_would_never_run_does_not_validate(project, ledger, cron):
    project.write(scheduled("hi", cron))
    (problem,) = Registry.locate(str(project.registries)).read().problems
    assert (problem.warning, f"'{cron}' would never run" in problem.message) == (False, True)


async def test_a_replica_with_another_key_does_not_start(launch, project, store_server):
    url = store_server.new_url()
    async with Network.load(project.registries, store=url, secret_key="old"):
        stranger = await launch(store=url, secret_key=None)
        assert await stranger.ended() == (2, "")
        assert "give every replica the same --secret-key" in stranger.log
        for keys in ("old,new", "new,old"):  # A rolling rotation.
            async with Network.load(project.registries, store=url, secret_key=keys):
                pass
        with pytest.raises(ConfigError, match="secret key"):
            await Network.load(project.registries, store=url, secret_key="new").__aenter__()


async def test_a_lost_key_stops_counting_once_its_servers_are_gone(
    project, ledger, store_server, monkeypatch
):
    monkeypatch.setattr(key_check, "PROOF_SECONDS", 1)
    url = store_server.new_url()
    async with Network.load(project.registries, store=url, secret_key="lost"):
        await asyncio.sleep(1.2)
        with pytest.raises(ConfigError, match="secret key"):
            await Network.load(project.registries, store=url, secret_key="new").__aenter__()
    await asyncio.sleep(1.1)
    async with Network.load(project.registries, network="main", store=url, secret_key="new") as network:
        assert (await network.chat("hi", session_id="kim")).text == "heard hi"


async def test_a_count_is_exact_when_a_hundred_servers_write_to_it(store_url, tmp_path):
    store = open_store(store_url, tmp_path)
    servers = [StoredCounters(ScopedStore(store, "", "main")) for _ in range(100)]
    try:
        waits = await asyncio.gather(*(each.add("key", 3600, 1, 250) for each in servers * 3))
    finally:
        await store.aclose()
    assert waits.count(0) == 250
