import asyncio
import signal

import pytest
from counter import asked, until

from neuro_net import TurnError
from neuro_net.errors import Code
from neuro_net.service import leases
from neuro_net.service.sessions import holding

OUTCOMES = {
    "queue": ["ok", "ok", "ok"],
    "reject": ["ok", Code.BUSY, Code.BUSY],
    "replace": [Code.CANCELLED, Code.CANCELLED, "ok"],
}


async def outcome(call):
    try:
        await call
    except TurnError as error:
        return error.code
    return "ok"


@pytest.mark.parametrize("policy", OUTCOMES)
@pytest.mark.parametrize("through", ["python", "grpc", "two servers"])
async def test_the_policy_holds(shop, serve, store_url, ledger, policy, through):
    if through == "two servers" and store_url == "memory://":
        pytest.skip("a memory store belongs to one server")
    network = await shop(store_url, f"overlap = {policy}")
    ends = [network] if through == "python" else [(await serve(store_url))[1] for _ in through.split()]
    named = () if through == "python" else ("main",)
    turns = []
    for number in range(3):
        call = ends[number % len(ends)].chat(*named, f"do slow:{number}", session_id="s")
        turns.append(asyncio.create_task(outcome(call)))
        await (
            ledger.reached(f"began {number}") if policy == "replace" or not number else asyncio.sleep(0.25)
        )
    ledger.release()
    assert await asyncio.gather(*turns) == OUTCOMES[policy]
    ran = [0] if policy == "reject" else [0, 1, 2]
    assert ledger.lines == [f"{step} {number}" for number in ran for step in ("began", "ended")]
    kept = [f"do slow:{number}" for number, end in enumerate(OUTCOMES[policy]) if end == "ok"]
    assert asked(await ends[0].session("s")) == kept


async def test_a_burst_is_stored_in_order_up_to_the_limit(shop, store_url, ledger, monkeypatch):
    monkeypatch.setattr(holding, "MAX_QUEUED", 12)
    network = await shop(store_url, "overlap = reject")
    texts = ["do slow:0", *(f"m{number}" for number in range(13))]
    turns = [asyncio.create_task(network.chat(text, session_id="s", overlap="queue")) for text in texts]
    assert await outcome(turns.pop()) is Code.OVERLOADED
    turns.pop(3).cancel()
    ledger.release()
    await asyncio.gather(*turns)
    assert asked(await network.session("s")) == texts[:3] + texts[4:-1]


async def test_a_heartbeat_keeps_a_long_turn_alive(shop, durable_store_url, ledger, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1.5)
    monkeypatch.setattr(leases, "_machine", lambda: "")
    one, other = await shop(durable_store_url), await shop(durable_store_url)
    turn = asyncio.create_task(one.chat("do slow:1", session_id="s"))
    await ledger.reached("began 1")
    with monkeypatch.context() as another_machine:
        another_machine.setattr(leases, "_running_here", set())
        await asyncio.sleep(2)
        assert await outcome(other.chat("two", session_id="s", overlap="reject")) is Code.BUSY
    ledger.release()
    await turn


async def test_a_stale_holder_cannot_overwrite_a_newer_turn(
    shop, spawn, durable_store_url, ledger, monkeypatch
):
    stale, network = await spawn(durable_store_url), await shop(durable_store_url)
    turn = asyncio.create_task(stale.client.chat("main", "do slow:1", session_id="s"))
    await ledger.reached("began 1")
    stale.child.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(leases, "LEASE_SECONDS", 0.1)

    async def is_given_up():
        return (await network.session("s")).status == "interrupted"

    await until(is_given_up)
    await network.chat("newer", session_id="s")
    ledger.release()
    stale.child.send_signal(signal.SIGCONT)
    assert await outcome(turn) in (Code.INTERRUPTED, Code.CANCELLED)
    assert asked(await network.session("s")) == ["newer"]
